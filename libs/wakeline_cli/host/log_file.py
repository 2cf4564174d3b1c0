"""Opens, rotates and tails a child process's log file, and extracts the reason that the process exited."""

import os
import re
from pathlib import Path
from typing import BinaryIO

MAX_BYTES = 5 * 1024 * 1024

_TAIL_BYTES = 64 * 1024
_CAUSE_LENGTH = 300
_LAST_BYTES = 1024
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


class LogReader:
    """Tails a log for `wakeline logs`, without losing lines when the log is rotated."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._offset = 0
        # The last bytes read. If the file no longer has them just before the offset, it has been rotated.
        self._last_bytes = b""
        self._unfinished = b""

    def last(self, count: int, *, to_the_end: bool) -> list[str]:
        """Returns the last `count` lines. An unterminated last line is included only with `to_the_end`."""
        older = _read(self._log.older)
        lines = self._lines(older + self._take(0))
        if to_the_end and self._unfinished:
            lines.append(self._unfinished.decode(errors="replace"))
        return lines[max(0, len(lines) - count) :]

    def new(self) -> list[str]:
        if _read(self._log.path, self._offset - len(self._last_bytes), len(self._last_bytes)) == self._last_bytes:
            return self._lines(self._take(self._offset))
        _, found, missed = _read(self._log.older).rpartition(self._last_bytes)
        self._last_bytes = b""
        return self._lines((missed if found else b"") + self._take(0))

    def _take(self, offset: int) -> bytes:
        data = _read(self._log.path, offset)
        self._offset, self._last_bytes = offset + len(data), (self._last_bytes + data)[-_LAST_BYTES:]
        return data

    def _lines(self, data: bytes) -> list[str]:
        *whole, unfinished = (self._unfinished + data).split(b"\n")
        self._unfinished = unfinished[-MAX_BYTES:]
        return [line.decode(errors="replace").rstrip() for line in whole if line.strip()]


def _read(path: Path, offset: int = 0, size: int = -1) -> bytes:
    try:
        with path.open("rb") as file:
            file.seek(offset)
            return file.read(size)
    except FileNotFoundError:
        return b""
