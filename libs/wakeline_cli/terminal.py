"""What the user sees. Data goes to stdout and everything else to stderr, so a pipe gets only data.

Whatever is printed here is made printable first, so no caller can let a user's escape sequence through.
"""

import io
import json
import os
import shutil
import stat
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import cycle
from typing import TextIO

from wakeline_wording.control_characters import printable as printable

# A piece of text, or one with its style: words from `_STYLES`, such as "bold red".
Piece = str | tuple[str, str]

_STYLES = {"bold": "1", "dim": "2", "red": "31", "green": "32", "yellow": "33", "cyan": "36"}
_QUICK_SECONDS = 0.5
_FRAME_SECONDS = 0.125


class _StatusLine:
    """The line that says what is going on. It is drawn over itself, and wiped before anything else is printed."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.tasks: list[str] = []
        self._drawn = 0

    def animate(self, done: threading.Event) -> None:
        began = time.monotonic()
        done.wait(_QUICK_SECONDS)
        for frame in cycle("-\\|/"):
            with self.lock, suppress(OSError):
                if done.is_set():
                    return
                # A line that wraps could not be drawn over.
                text = f"{frame} {self.tasks[-1]} ({time.monotonic() - began:.0f} s)"[: width() - 1]
                sys.stderr.write(f"\r{text:<{self._drawn}}")
                sys.stderr.flush()
                self._drawn = len(text)
            done.wait(_FRAME_SECONDS)

    def wipe(self) -> None:
        if self._drawn:
            drawn, self._drawn = self._drawn, 0
            with suppress(OSError):
                sys.stderr.write(f"\r{' ' * drawn}\r")
                sys.stderr.flush()


_status = _StatusLine()


class Stream:
    """Never wraps a line, because a wrapped command or token no longer works when pasted."""

    def __init__(self, name: str) -> None:
        self._name = name

    @property
    def file(self) -> TextIO:
        file: TextIO = getattr(sys, self._name)
        return file

    @property
    def is_terminal(self) -> bool:
        return self.file.isatty()

    @property
    def has_colour(self) -> bool:
        return self.is_terminal and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"

    def print(self, *pieces: Piece, style: str = "", end: str = "\n") -> None:
        styled = [piece if isinstance(piece, tuple) else (str(piece), style) for piece in pieces]
        colour = self.has_colour
        self.write("".join(_painted(printable(text), how if colour else "") for text, how in styled) + end)

    def write(self, escaped: str) -> None:
        """Only for a format, such as JSON, that has already escaped what a terminal would act on."""
        with _status.lock:
            _status.wipe()
            self.file.write(escaped)
            self.file.flush()


stdout, stderr = Stream("stdout"), Stream("stderr")


def prepare() -> None:
    """A closed stream, or one that cannot encode a user's text, must not crash a command whose work is done."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: PTH123, SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def abandon(stream: Stream) -> None:
    """For a pipe whose reader has gone. Otherwise Python would try it again on exit, and complain."""
    with open(os.devnull, "w") as nowhere:  # noqa: PTH123
        os.dup2(nowhere.fileno(), stream.file.fileno())


def width() -> int:
    return shutil.get_terminal_size().columns


def print_json(document: object, *, indent: int | None = 2) -> None:
    """In ASCII, which escapes every control. Without an indent, it is one line of a stream."""
    stdout.write(json.dumps(document, indent=indent) + "\n")


def progress(text: str) -> None:
    """A milestone or a remark, which is also worth a line in a log."""
    _remark((text, "dim"))


def warning(text: str) -> None:
    _remark(("warning: ", "bold yellow"), " ".join(text.splitlines()))


def error(text: str) -> None:
    _remark(("error: ", "bold red"), " ".join(text.splitlines()))


@contextmanager
def spinner(text: str) -> Iterator[None]:
    """Shows a person who is watching that slow work goes on. Within another, its text takes over."""
    done, animation = threading.Event(), None
    with _status.lock:
        _status.tasks.append(printable(" ".join(text.split())))
        if len(_status.tasks) == 1 and _is_watched():
            animation = threading.Thread(target=_status.animate, args=[done], daemon=True)
            animation.start()
    try:
        yield
    finally:
        with _status.lock:
            done.set()
            _status.tasks.pop()
            _status.wipe()
        if animation:
            animation.join()


def _is_watched() -> bool:
    """At the other end of a pipe there may be a pager, which owns the screen."""
    if not stderr.is_terminal or os.environ.get("TERM") == "dumb":
        return False
    return not stat.S_ISFIFO(os.fstat(sys.stdout.fileno()).st_mode)


def _remark(*pieces: Piece) -> None:
    try:
        stderr.print(*pieces)
    except BrokenPipeError:  # That nobody listens is no reason to give up the work.
        abandon(stderr)


def _painted(text: str, style: str) -> str:
    return f"\x1b[{';'.join(_STYLES[word] for word in style.split())}m{text}\x1b[0m" if text and style else text
