"""Shared and exclusive file locks. The kernel releases them when their holder dies, however it dies."""

import fcntl
import os
import time
from enum import IntEnum
from pathlib import Path
from typing import Self

from wakeline_cli.errors import CliError, ExitCode

_POLL_SECONDS = 0.05


class Mode(IntEnum):
    SHARED = fcntl.LOCK_SH
    EXCLUSIVE = fcntl.LOCK_EX


class Lock:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._descriptor)

    def try_acquire(self, mode: Mode) -> bool:
        try:
            fcntl.flock(self._descriptor, mode | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def acquire(self, mode: Mode, *, timeout: float) -> None:
        deadline = time.monotonic() + timeout
        while not self.try_acquire(mode):
            if time.monotonic() > deadline:
                raise CliError(
                    f"Another Wakeline command has held {self._path} for over {timeout:g} seconds.",
                    ExitCode.UNAVAILABLE,
                )
            time.sleep(_POLL_SECONDS)

    def release(self) -> None:
        fcntl.flock(self._descriptor, fcntl.LOCK_UN)
