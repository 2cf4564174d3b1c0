"""Counts a turn's time, less what the platform's own outages cost it."""

import time
from collections.abc import Iterator
from contextlib import contextmanager


class Stopwatch:
    def __init__(self, seconds: float) -> None:
        self._counted = seconds
        self._since = time.monotonic()
        self._pauses = 0

    @property
    def seconds(self) -> float:
        return self._counted + (0 if self._pauses else time.monotonic() - self._since)

    @contextmanager
    def paused(self) -> Iterator[None]:
        self._counted = self.seconds
        self._pauses += 1
        try:
            yield
        finally:
            self._pauses -= 1
            self._since = time.monotonic()
