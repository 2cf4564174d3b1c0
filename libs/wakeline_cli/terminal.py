"""Terminal output, the spinner and confirmation prompts. Data goes to stdout, and messages go to stderr.

Control characters are replaced here before printing, so that no caller can let a user's escape sequence through.
In a GitHub Actions job, text that the runner would take for a workflow command is broken up too.
`rich` is imported only for a terminal, because its import would slow every command in a script.
"""

import io
import json
import os
import re
import shutil
import stat
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, TextIO

from wakeline_cli.errors import BadInput, CliError
from wakeline_wording.control_characters import printable as printable

# Text, or text with a rich style such as "bold red".
Piece = str | tuple[str, str]

_SPINNER_DELAY_SECONDS = 0.5
# GitHub's runner takes a line for a command if it starts with `::`, or has `##[` anywhere.
_WORKFLOW_COMMAND = re.compile(r"^([^\S\n]*:)(?=:)|(##)(?=\[)", re.MULTILINE)


class _Spinner:
    """Shows the innermost task on stderr once work has lasted half a second. Callers hold `lock`."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.tasks: list[str] = []
        self._began = 0.0
        self._timer: threading.Timer | None = None
        self._display: ExitStack | None = None

    def start(self) -> None:
        self._began = time.monotonic()
        self._schedule()

    def stop(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self._display:
            with suppress(OSError):
                self._display.close()
        self._timer = self._display = None

    def pause(self) -> None:
        """Erases the spinner for half a second, so that other output can be printed."""
        if self._display:
            self.stop()
            self._schedule()

    def _schedule(self) -> None:
        self._timer = threading.Timer(_SPINNER_DELAY_SECONDS, self._show)
        self._timer.daemon = True
        self._timer.start()

    def _show(self) -> None:
        from rich.console import Console
        from rich.live import Live
        from rich.spinner import Spinner
        from rich.text import Text

        animation = Spinner("line")

        def frame() -> Spinner:
            animation.update(text=Text(f"{self.tasks[-1]} ({time.monotonic() - self._began:.0f} s)"))
            return animation

        with self.lock, suppress(OSError):
            if self._timer is threading.current_thread():
                self._display = ExitStack()
                # Redirection would send the data on stdout to stderr.
                console = Console(file=sys.stderr)
                self._display.enter_context(
                    Live(
                        console=console,
                        get_renderable=frame,
                        transient=True,
                        redirect_stdout=False,
                        redirect_stderr=False,
                    )
                )


_spinner = _Spinner()


class Stream:
    """Stdout or stderr. Lines are never wrapped, because a wrapped command or token cannot be pasted."""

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
        shown = "".join(_styled(printable(text), how if colour else "") for text, how in styled) + end
        self.write(_WORKFLOW_COMMAND.sub(r"\g<0> ", shown) if os.environ.get("GITHUB_ACTIONS") else shown)

    def write(self, escaped: str) -> None:
        """Writes text unfiltered. Use it only for a format, such as JSON, that escapes control characters."""
        with _spinner.lock:
            _spinner.pause()
            self.file.write(escaped)
            self.file.flush()


stdout, stderr = Stream("stdout"), Stream("stderr")


def prepare() -> None:
    """Sets up the standard streams, so that a closed stream or an encoding error cannot crash a command."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: PTH123, SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def abandon(stream: Stream) -> None:
    """Redirects a broken pipe to /dev/null, so that Python's flush at exit does not report an error."""
    with open(os.devnull, "w") as nowhere:  # noqa: PTH123
        os.dup2(nowhere.fileno(), stream.file.fileno())


def width() -> int:
    return shutil.get_terminal_size().columns


def print_json(document: object, *, indent: int | None = 2) -> None:
    """Prints JSON in ASCII, which escapes control characters. With `indent=None` it prints one line."""
    stdout.write(json_text(document, indent=indent) + "\n")


def json_text(document: object, **options: Any) -> str:
    """Returns JSON in ASCII in which GitHub's runner finds no workflow command."""
    return json.dumps(document, **options).replace("##[", "#\\u0023[")


def progress(text: str) -> None:
    """Prints a progress message on stderr, also when stderr is not a terminal."""
    _print_message((text, "dim"))


def warning(text: str) -> None:
    _print_message(("warning: ", "bold yellow"), " ".join(text.splitlines()))


def error(text: str) -> None:
    _print_message(("error: ", "bold red"), " ".join(text.splitlines()))


@contextmanager
def spinner(text: str) -> Iterator[Callable[[str], None]]:
    """Shows a spinner with `text` on a terminal while slow work runs. A nested call replaces the text.

    It yields a function that changes the text.
    """

    def describe(task: str) -> None:
        _spinner.tasks[-1] = printable(" ".join(task.split()))

    with _spinner.lock:
        _spinner.tasks.append("")
        describe(text)
        if len(_spinner.tasks) == 1 and _can_animate():
            _spinner.start()
    try:
        yield describe
    finally:
        with _spinner.lock:
            if len(_spinner.tasks) == 1:
                _spinner.stop()
            _spinner.tasks.pop()


def confirm(consequence: str, *, yes: bool) -> None:
    """Asks the user to confirm. Without a terminal it fails instead, so that a script never hangs."""
    if yes:
        return
    if not sys.stdin.isatty():
        raise BadInput(f"{consequence} Add --yes to go on.")
    stderr.print(f"{consequence} Go on? [y/N] ", end="")
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise CliError("Nothing was changed.")


def _can_animate() -> bool:
    """Returns whether a spinner may be shown. If stdout is a pipe, a pager may be using the screen."""
    if not stderr.is_terminal or os.environ.get("TERM") == "dumb":
        return False
    return not stat.S_ISFIFO(os.fstat(sys.stdout.fileno()).st_mode)


def _print_message(*pieces: Piece) -> None:
    try:
        stderr.print(*pieces)
    except BrokenPipeError:  # A closed stderr must not abort the command.
        abandon(stderr)


def _styled(text: str, style: str) -> str:
    if not style:
        return text
    from rich.style import Style

    return Style.parse(style).render(text)
