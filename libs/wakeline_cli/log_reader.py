"""Tails a log file for `wakeline logs`, without losing lines when the log is rotated."""

from pathlib import Path

from wakeline_cli.host.log_file import MAX_BYTES, Log

_LAST_BYTES = 1024


class LogReader:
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
