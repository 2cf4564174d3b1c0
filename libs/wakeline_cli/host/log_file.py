"""Opens and rotates a child process's log file, and extracts the reason that the process exited."""

import os
import re
from pathlib import Path
from typing import BinaryIO

MAX_BYTES = 5 * 1024 * 1024

_TAIL_BYTES = 64 * 1024
_CAUSE_LENGTH = 300
# How Wakeline's commands, PostgreSQL and RabbitMQ each introduce the reason that they are about to exit.
_CAUSE = re.compile(r"(?:^error:|^initdb: error:|FATAL:|^ERROR:|^E\w+ during startup:)\s*(.+)", re.M)


class Log:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.older = path.with_name(f"{path.name}.1")
        self._opened_at = 0

    def open(self) -> BinaryIO:
        self.trim()
        file = _open_private(self.path, os.O_APPEND)
        self._opened_at = os.fstat(file.fileno()).st_size
        return file

    def trim(self) -> None:
        """Rotates a full log by copying its end to the `.1` file and truncating it, since the writer keeps it open."""
        if self.path.exists() and self.path.stat().st_size > MAX_BYTES:
            with _open_private(self.older, os.O_TRUNC) as older:
                older.write(self._tail(MAX_BYTES, after=0))
            os.truncate(self.path, 0)
            self._opened_at = 0

    def cause(self) -> str:
        """Returns the line, written since `open`, that best explains why the process exited."""
        text = self._tail(_TAIL_BYTES, after=self._opened_at).decode(errors="replace").strip()
        lines = _CAUSE.findall(text) or text.splitlines() or ["it gave no reason"]
        return " ".join(lines[-1].split())[:_CAUSE_LENGTH].rstrip(".")

    def _tail(self, size: int, *, after: int) -> bytes:
        with self.path.open("rb") as file:
            file.seek(max(after, self.path.stat().st_size - size))
            return file.read(size)


def _open_private(path: Path, flag: int) -> BinaryIO:
    return os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | flag, 0o600), "wb")
