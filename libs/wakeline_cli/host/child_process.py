"""Starts a child process, waits until it is ready, and stops it."""

import asyncio
import signal
import subprocess
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from wakeline_cli.errors import CliError
from wakeline_cli.host.log_file import Log
from wakeline_cli.host.processes import Process, terminate
from wakeline_cli.host.server_os_user import CURRENT_USER, Account

START_SECONDS = 120
STOP_SECONDS = 20

_POLL_SECONDS = 0.1
# A program that is still starting has no work to finish, and RabbitMQ ignores signals until it has booted.
_EARLY_STOP_SECONDS = 2

Probe = Callable[[], Awaitable[bool]]


@dataclass(frozen=True)
class Program:
    name: str
    command: Sequence[str | Path]
    environment: Mapping[str, str]
    folder: Path
    account: Account = CURRENT_USER
    stop_signal: int = signal.SIGTERM
    before_start: Callable[[], None] = lambda: None


@dataclass(frozen=True)
class ProcessRecords:
    """The folders for child processes' logs, and for the pid files used to clean up after a crash."""

    logs: Path
    processes: Path

    def log(self, name: str) -> Log:
        return Log(self.logs / f"{name}.log")

    def process_file(self, name: str) -> Path:
        return self.processes / f"{name}.json"

    def live_processes(self) -> dict[str, Process]:
        recorded = {path.stem: Process.load(path) for path in self.processes.glob("*.json")}
        return {name: process for name, process in recorded.items() if process and process.alive}


class ChildProcess:
    def __init__(self, program: Program, records: ProcessRecords) -> None:
        self.name = program.name
        self.log = records.log(program.name)
        self._program = program
        self._process_file = records.process_file(program.name)
        self._popen: subprocess.Popen[bytes] | None = None
        self._grace = _EARLY_STOP_SECONDS

    @property
    def pid(self) -> int | None:
        """Returns the process id, or None if the process is not running."""
        return self._popen.pid if self._popen and self._popen.poll() is None else None

    async def start(self, ready: Probe) -> None:
        self._spawn()
        deadline = time.monotonic() + START_SECONDS
        while not await ready():
            if self.pid is None:
                raise self._failure(self.log.cause())
            if time.monotonic() > deadline:
                raise self._failure(f"it was not ready after {START_SECONDS} seconds")
            await asyncio.sleep(_POLL_SECONDS)
        self._grace = STOP_SECONDS

    async def run(self) -> None:
        """Runs the program to completion. Raises `CliError` if it fails."""

        async def succeeded() -> bool:
            return self._popen is not None and self._popen.poll() == 0

        try:
            await self.start(succeeded)
        except CliError:
            if not await succeeded():
                raise
        finally:
            await self.stop()

    async def stop(self) -> None:
        if self._popen is None:
            return
        if pid := self.pid:
            await asyncio.to_thread(terminate, [Process.of(pid, self._program.stop_signal)], grace=self._grace)
        if self.pid is None:
            self._process_file.unlink(missing_ok=True)

    def _spawn(self) -> None:
        program = self._program
        program.before_start()
        with self.log.open() as log:
            self._popen = subprocess.Popen(
                program.command,
                env=program.environment,
                cwd=program.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                umask=0o077,
                start_new_session=True,  # Ctrl-C must not reach it: children stop in a set order.
                **program.account.user_arguments,
            )
        self._grace = _EARLY_STOP_SECONDS
        Process.of(self._popen.pid, program.stop_signal).save(self._process_file)

    def _failure(self, cause: str) -> CliError:
        return CliError(f"{self.name} did not start: {cause}. See {self.log.path}")
