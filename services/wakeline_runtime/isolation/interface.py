"""The interfaces that every executor implements: the command to run, and the running process."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from wakeline_runtime.config.agents_schema import Confinement


@dataclass(frozen=True, slots=True)
class Command:
    """A command to run and the folders it may use. Each folder has the same path inside a sandbox as outside."""

    argv: Sequence[str]
    # The working directory, which is writable.
    workspace: Path
    confinement: Confinement
    # The child's entire environment, apart from a few variables that the executor sets, such as PATH.
    env: Mapping[str, str] = field(default_factory=dict)
    # The writable HOME directory. None gives an empty temporary one.
    home: Path | None = None
    # Paths to mount read-only, in addition to `confinement.read_only`.
    read_only: Sequence[Path] = ()
    # Redirects stderr to stdout. `stderr_tail` then holds only the executor's own messages.
    merges_stderr: bool = False
    # The longest line that `stdout.readline` takes.
    max_line_bytes: int = 2**16


class Process(Protocol):
    @property
    def stdin(self) -> asyncio.StreamWriter: ...

    @property
    def stdout(self) -> asyncio.StreamReader: ...

    @property
    def stderr_tail(self) -> str:
        """The last 4 KiB of the child's stderr. Stderr is always drained, so the child never blocks writing to it."""

    async def wait(self) -> int:
        """Waits for the command itself, not its descendants. Returns its exit code, or 128 plus the signal number."""

    async def end(self, grace_seconds: float) -> None:
        """Sends SIGTERM to all of the command's processes, then SIGKILL to any still running after the grace period."""


class Executor(Protocol):
    def start(self, command: Command) -> AbstractAsyncContextManager[Process]:
        """Starts a command, or raises `TurnFailed`. Leaving the context kills the command and all its descendants."""
