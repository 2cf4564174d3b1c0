"""The `run_command` tool: runs a shell command within time and output limits, and detects the files it changed."""

import asyncio
import re
import stat
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, suppress
from typing import NamedTuple

from wakeline_runtime.cancellation_shield import run_to_completion
from wakeline_runtime.config.agents_schema import Confinement
from wakeline_runtime.isolation.interface import Process
from wakeline_runtime.tools.workspace.arguments import RunCommand
from wakeline_runtime.tools.workspace.result_formatting import PAGE_CHARACTERS
from wakeline_runtime.tools.workspace.safe_paths import Tree
from wakeline_runtime.tools.workspace.walking import Walk

Run = Callable[[Sequence[str]], AbstractAsyncContextManager[Process]]

_GRACE_SECONDS = 2
# Models write for bash, which not every image has.
_SHELL = ("/bin/sh", "-c", 'command -v bash >/dev/null && exec bash -c "$1"; exec /bin/sh -c "$1"', "sh")
_COLOURS = re.compile(r"\x1b\[[0-9;?]{0,32}[A-Za-z]")


class Outcome(NamedTuple):
    output: str
    status: str
    failed: bool


class _Output:
    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._half = min(limit, PAGE_CHARACTERS) // 2
        self._head = self._tail = b""
        self._total = 0
        self.passed_limit = asyncio.Event()

    async def collect(self, stream: asyncio.StreamReader) -> None:
        while not self.passed_limit.is_set() and (data := await stream.read(2**16)):
            self._total += len(data)
            room = self._half - len(self._head)
            self._head += data[:room]
            self._tail = (self._tail + data[room:])[-self._half :]
            if self._total > self._limit:
                self.passed_limit.set()

    @property
    def text(self) -> str:
        left_out = self._total - len(self._head) - len(self._tail)
        gap = f"\n[… {left_out:,} bytes left out …]\n".encode() if left_out else b""
        return _COLOURS.sub("", (self._head + gap + self._tail).decode(errors="replace")).rstrip("\n")


async def run_command(run: Run, confinement: Confinement, call: RunCommand) -> Outcome:
    seconds = min(call.timeout_seconds or confinement.command_seconds, confinement.command_seconds)
    output = _Output(confinement.output_bytes)
    async with run([*_SHELL, call.command]) as process:
        process.stdin.close()
        collecting = asyncio.create_task(output.collect(process.stdout))
        exiting = asyncio.create_task(process.wait())
        overflowing = asyncio.create_task(output.passed_limit.wait())
        try:
            await asyncio.wait([exiting, overflowing], timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
            code = exiting.result() if exiting.done() else None
        finally:
            try:
                # Terminate gracefully even on cancellation, so that the program can remove its lock files.
                await run_to_completion(process.end(_GRACE_SECONDS))
                await asyncio.wait([collecting], timeout=_GRACE_SECONDS)
            finally:
                for task in (collecting, exiting, overflowing):
                    task.cancel()
    text = "\n".join(filter(None, [output.text, process.stderr_tail.strip()]))
    if output.passed_limit.is_set():
        return Outcome(text, f"Ended for passing the output limit of {confinement.output_bytes:,} bytes.", failed=True)
    if code is None:
        return Outcome(text, f"Ended for passing the time limit of {seconds:g} seconds.", failed=True)
    return Outcome(text, f"Exit code {code}.", failed=code != 0)


class Snapshot(NamedTuple):
    fingerprints: dict[str, int]
    is_partial: bool


def snapshot(tree: Tree) -> Snapshot:
    """Records the metadata of all workspace files. Includes ignored files, so .gitignore cannot hide a change."""
    walk = Walk(tree, include_ignored=True)
    # Ignore errors: a command that made the workspace unreadable has still run, and must get its result.
    with suppress(OSError), tree.locate(".") as top:
        fingerprints = {
            # A program can set a file's mtime back, but not its ctime.
            location.path: hash((status.st_ino, status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
            for location, status in walk.through(top)
            if not stat.S_ISDIR(status.st_mode)
        }
        return Snapshot(fingerprints, walk.is_partial)
    return Snapshot({}, is_partial=True)


def changed_paths(before: Snapshot, after: Snapshot) -> list[str]:
    """Returns the paths that differ between snapshots. Absence from a partial snapshot is not counted as a change."""
    paths = {
        path
        for path, fingerprint in after.fingerprints.items()
        if before.fingerprints.get(path, fingerprint) != fingerprint
    }
    if not before.is_partial:
        paths |= after.fingerprints.keys() - before.fingerprints.keys()
    if not after.is_partial:
        paths |= before.fingerprints.keys() - after.fingerprints.keys()
    # Shallow paths come first, so that truncating the list drops build output before source files.
    return sorted(paths, key=lambda path: (path.count("/"), path))
