"""Starts a command under the `subreaper.py` helper process, and tracks its status through that helper's reports."""

import asyncio
import errno
import io
import marshal
import os
import signal
import socket
import subprocess
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from wakeline_runtime.cancellation_shield import run_to_completion
from wakeline_runtime.errors import TurnFailed
from wakeline_runtime.isolation.interface import Command, Process

_SUBREAPER = (sys.executable, "-I", "-S", str(Path(__file__).with_name("subreaper.py")))
_START_SECONDS = 60
# Only a process stuck in the kernel survives SIGKILL this long. The subreaper then keeps trying unattended.
_KILL_SECONDS = 10
_KILLED = 128 + signal.SIGKILL
_TAIL_BYTES = 4096
# The most that a pipe holds.
_READ_BYTES = 2**20


class Sandbox(NamedTuple):
    options: bytes
    workspace: int
    memory_bytes: int


@asynccontextmanager
async def run_under_subreaper(
    command: Command,
    argv: Sequence[str],
    env: Mapping[str, str],
    sandbox: Sandbox | None = None,
    *,
    adopts: bool = True,
) -> AsyncIterator[Process]:
    passed = [sandbox.workspace] if sandbox else []
    spec = {
        "argv": [str(argument) for argument in argv],
        "env": dict(env),
        "folder": str(command.workspace),
        "merges_stderr": command.merges_stderr,
        "sandbox": sandbox._asdict() if sandbox else None,
        "passed": passed,
        "adopts": adopts,
        "import_path": [str(folder) for folder in sys.path if folder],
    }
    with ExitStack() as stack:
        try:
            process = await _launch(command, passed, stack)
        except OSError as error:
            raise TurnFailed("EXECUTOR_UNAVAILABLE", f"No process can be started: {error.strerror}.") from None
        try:
            await process.start(marshal.dumps(spec))
            yield process
        finally:
            await run_to_completion(process.kill())


def validate_command(command: Command) -> None:
    texts = (*command.argv, *command.env, *command.env.values())
    if not (command.argv and command.argv[0]):
        raise TurnFailed("COMMAND_NOT_STARTED", "The command is empty.")
    # A NUL would also inject an extra bwrap option.
    if any("\0" in text for text in texts) or any(not name or "=" in name for name in command.env):
        raise TurnFailed("COMMAND_NOT_STARTED", "The command holds a NUL, or a variable has no valid name.")


async def _launch(command: Command, passed: Sequence[int], stack: ExitStack) -> "_SupervisedProcess":
    with ExitStack() as for_child:
        stdin, their_stdin = await _pipe_to_child(stack, for_child)
        stdout, their_stdout = await _pipe_from_child(stack, for_child, command.max_line_bytes)
        stderr = _OutputTail(stack, for_child)
        parent_end, child_end = socket.socketpair()
        for_child.enter_context(child_end)
        reports, control = await asyncio.open_unix_connection(sock=parent_end)
        stack.callback(control.close)
        # Avoid asyncio's subprocess API: uvloop would fork the whole service, including gRPC's threads.
        subreaper = subprocess.Popen(  # noqa: ASYNC220
            [*_SUBREAPER, str(child_end.fileno())],
            stdin=their_stdin,
            stdout=their_stdout,
            stderr=stderr.child_end,
            pass_fds=[child_end.fileno(), *passed],
            cwd="/",
            env={name: os.environ[name] for name in ("LD_LIBRARY_PATH", "LANG", "LC_ALL") if name in os.environ},
            start_new_session=True,
        )
    return _SupervisedProcess(command, subreaper, stdin, stdout, stderr, reports, control)


class _SupervisedProcess:
    def __init__(
        self,
        command: Command,
        subreaper: subprocess.Popen[bytes],
        stdin: asyncio.StreamWriter,
        stdout: asyncio.StreamReader,
        stderr: "_OutputTail",
        reports: asyncio.StreamReader,
        control: asyncio.StreamWriter,
    ) -> None:
        self.stdin = stdin
        self.stdout = stdout
        self._command = command
        self._subreaper = subreaper
        self._stderr = stderr
        self._control = control
        self._first_report: list[bytes] = []
        self._has_reported = asyncio.Event()
        self._exit_code = _KILLED
        self._has_exited = asyncio.Event()
        self._reading = asyncio.create_task(self._read_reports(reports))

    @property
    def stderr_tail(self) -> str:
        return self._stderr.text

    async def wait(self) -> int:
        await self._has_exited.wait()
        return self._exit_code

    async def end(self, grace_seconds: float) -> None:
        self._subreaper.terminate()
        await asyncio.wait([self._reading], timeout=grace_seconds)
        await self.kill()

    async def kill(self) -> None:
        if not self._control.is_closing():
            with suppress(OSError):
                self._control.write_eof()
        await asyncio.wait([self._reading], timeout=_KILL_SECONDS)
        self._reading.cancel()
        self._has_exited.set()

    async def start(self, spec: bytes) -> None:
        self._control.write(spec)
        with suppress(TimeoutError):
            await asyncio.wait_for(self._has_reported.wait(), _START_SECONDS)
        match self._first_report:
            case [b"started", *_]:
                return
            case [b"unstartable", number]:
                raise self._start_error(int(number))
            case [b"no-sandbox", number]:
                raise TurnFailed("EXECUTOR_UNAVAILABLE", f"bwrap cannot be started: {os.strerror(int(number))}.")
        cause = self.stderr_tail.strip().rpartition("\n")[2] or "it gave no cause"
        message = f"The executor could not prepare a place for the command: {cause}"
        raise TurnFailed("EXECUTOR_UNAVAILABLE", message, stderr_tail=self.stderr_tail)

    def _start_error(self, number: int) -> TurnFailed:
        program = self._command.argv[0]
        if number in (errno.ENOENT, errno.ENOTDIR):
            return TurnFailed("COMMAND_NOT_FOUND", f"The executor finds no program {program}.")
        return TurnFailed("COMMAND_NOT_STARTED", f"{program} cannot be started: {os.strerror(number)}.")

    async def _read_reports(self, reports: asyncio.StreamReader) -> None:
        try:
            with suppress(OSError, ValueError):
                async for report in reports:
                    self._handle_report(report.split())
            while self._subreaper.poll() is None:  # noqa: ASYNC110 - It has closed its socket, and is about to exit.
                await asyncio.sleep(0.002)
            if self._subreaper.returncode:
                self._kill_group()
        finally:
            self._has_reported.set()
            self._has_exited.set()

    def _handle_report(self, report: list[bytes]) -> None:
        """Handles a status report. Only the first is trusted, because a sandboxed command could forge later ones."""
        if not self._has_reported.is_set():
            self._first_report = report
            self._has_reported.set()
        match report:
            case [b"exited", code] if not self._has_exited.is_set():
                self._exit_code = int(code) % 256
                self._has_exited.set()
            case [b"outgrown"]:
                limit = self._command.confinement.memory_mib
                self._stderr.add(f"\nKilled for passing the memory limit of {limit:,} MiB.\n".encode())

    def _kill_group(self) -> None:
        """Kills the command's process group after its subreaper has died. A bubblewrap command dies with it anyway."""
        match self._first_report:
            case [b"started", pid]:
                with suppress(OSError):
                    os.killpg(int(pid), signal.SIGKILL)


class _PipeEnd(io.FileIO):
    """One end of a pipe, for a transport to own and close.

    uvloop closes a pipe's descriptor, and then its file. By then another thread may have been given the same number, so
    this file closes the descriptor only if that still belongs to the pipe.
    """

    def __init__(self, descriptor: int, mode: str) -> None:
        super().__init__(descriptor, mode, closefd=False)
        self._pipe = os.fstat(descriptor)

    def close(self) -> None:
        if not self.closed:
            with suppress(OSError):
                if os.path.samestat(os.fstat(self.fileno()), self._pipe):
                    os.close(self.fileno())
            super().close()


async def _pipe_to_child(stack: ExitStack, for_child: ExitStack) -> tuple[asyncio.StreamWriter, int]:
    """Creates the child's stdin as a real pipe. uvloop would use sockets, on which `> /dev/stderr` fails."""
    loop = asyncio.get_running_loop()
    child_end, parent_end = os.pipe()
    for_child.callback(os.close, child_end)
    transport, protocol = await loop.connect_write_pipe(
        lambda: asyncio.StreamReaderProtocol(asyncio.StreamReader()), _PipeEnd(parent_end, "wb")
    )
    stack.callback(_abort, transport)
    return asyncio.StreamWriter(transport, protocol, None, loop), child_end


def _abort(transport: asyncio.WriteTransport) -> None:
    if not transport.is_closing() or transport.get_write_buffer_size():
        transport.abort()


async def _pipe_from_child(
    stack: ExitStack, for_child: ExitStack, max_line_bytes: int
) -> tuple[asyncio.StreamReader, int]:
    parent_end, child_end = os.pipe()
    for_child.callback(os.close, child_end)
    stream = asyncio.StreamReader(max_line_bytes)
    transport, _ = await asyncio.get_running_loop().connect_read_pipe(
        lambda: asyncio.StreamReaderProtocol(stream), _PipeEnd(parent_end, "rb")
    )
    stack.callback(transport.close)
    return stream, child_end


class _OutputTail:
    """Continuously reads a pipe so that its writer never blocks, and keeps the last 4 KiB."""

    def __init__(self, stack: ExitStack, for_child: ExitStack) -> None:
        self._loop = asyncio.get_running_loop()
        self._kept = b""
        self._is_open = True
        self._parent_end, self.child_end = os.pipe()
        for_child.callback(os.close, self.child_end)
        stack.callback(self._close)
        os.set_blocking(self._parent_end, False)
        self._loop.add_reader(self._parent_end, self._drain)

    @property
    def text(self) -> str:
        # The exit report can arrive before the last output has been read.
        self._drain()
        return self._kept.decode(errors="ignore")

    def add(self, data: bytes) -> None:
        self._drain()
        self._kept = (self._kept + data)[-_TAIL_BYTES:]

    def _drain(self) -> None:
        if not self._is_open:
            return
        try:
            data = os.read(self._parent_end, _READ_BYTES)
        except BlockingIOError:
            return
        self._kept = (self._kept + data)[-_TAIL_BYTES:]
        if not data:
            self._loop.remove_reader(self._parent_end)

    def _close(self) -> None:
        self._drain()
        self._is_open = False
        self._loop.remove_reader(self._parent_end)
        os.close(self._parent_end)
