"""A child process, whatever confines it."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from wakeline_runtime.config.profiles import Confinement


@dataclass(frozen=True, slots=True)
class Command:
    """The child sees each folder at the path that it has here."""

    argv: Sequence[str]
    # Its working folder, which it may change.
    workspace: Path
    confinement: Confinement
    # With the executor's own few, such as PATH, this is its whole environment.
    env: Mapping[str, str] = field(default_factory=dict)
    # Its HOME, which it may change. None gives it an empty one that is thrown away.
    home: Path | None = None
    # Shown besides `confinement.read_only`.
    read_only: Sequence[Path] = ()
    # Standard error goes where standard output does, and `stderr_tail` holds only what the executor has to say.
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
        """The last 4 KiB. Standard error is always drained, so that the child never blocks on it."""

    async def wait(self) -> int:
        """The exit code, or 128 plus the signal, as soon as the command itself has ended."""

    async def end(self, grace_seconds: float) -> None:
        """Sends SIGTERM to every descendant, and SIGKILL to those that outlast the grace."""


class Executor(Protocol):
    def start(self, command: Command) -> AbstractAsyncContextManager[Process]:
        """However the block is left, no descendant survives it. Raises `TurnFailed` if it cannot start."""
