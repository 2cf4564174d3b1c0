"""Identifies a process by pid and start time, which is safe against pid reuse, and terminates process trees."""

import json
import signal
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

import psutil

from wakeline_cli.host.files import write_private

_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
_POLL_SECONDS = 0.02
_KILL_SECONDS = 10


@dataclass(frozen=True)
class Process:
    pid: int
    started: str
    stop_signal: int = signal.SIGTERM

    @classmethod
    def of(cls, pid: int, stop_signal: int = signal.SIGTERM) -> "Process":
        return cls(pid, _start_time(pid) or "", stop_signal)

    @classmethod
    def load(cls, path: Path) -> "Process | None":
        try:
            return cls(**json.loads(path.read_bytes()))
        except (FileNotFoundError, ValueError):  # A power cut can leave the file empty.
            return None

    def save(self, path: Path) -> None:
        write_private(path, json.dumps(asdict(self)))

    @property
    def alive(self) -> bool:
        return _start_time(self.pid) == self.started

    def send(self, number: int) -> None:
        with suppress(psutil.NoSuchProcess):
            if self.alive:
                psutil.Process(self.pid).send_signal(number)

    def descendants(self) -> list["Process"]:
        with suppress(psutil.NoSuchProcess):
            if self.alive:
                return [Process.of(child.pid) for child in psutil.Process(self.pid).children(recursive=True)]
        return []


def terminate(processes: Iterable[Process], *, grace: float) -> None:
    """Sends each process its stop signal. After `grace` seconds, kills any that remain, and their descendants."""
    asked = list(processes)
    everyone = asked + [descendant for process in asked for descendant in process.descendants()]
    for process in asked:
        process.send(process.stop_signal)
        process.send(signal.SIGCONT)  # A suspended process would never see the request.
    wait_for_exit(asked, timeout=grace)
    for process in everyone:
        process.send(signal.SIGKILL)
    wait_for_exit(everyone, timeout=_KILL_SECONDS)


def wait_for_exit(processes: list[Process], *, timeout: float) -> None:
    deadline = time.monotonic() + timeout
    while any(process.alive for process in processes) and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)


def _start_time(pid: int) -> str | None:
    try:
        process = psutil.Process(pid)
        # A zombie's other threads may still hold its ports and files.
        if process.status() == psutil.STATUS_ZOMBIE and process.num_threads() <= 1:
            return None
        if not psutil.LINUX:
            return f"{process.create_time():.2f}"
        # Linux counts from boot. As a date, the same start would move whenever the clock is set.
        return f"{_BOOT_ID.read_text().strip()}+{process.create_time() - psutil.boot_time():.2f}"
    except psutil.Error:
        return None
