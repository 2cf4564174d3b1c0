"""What the user sees. Data goes to stdout and everything else to stderr, so a pipe gets only data."""

import io
import re
import sys

from rich.console import Console
from rich.text import Text

# Markup is off, because a path or a user's text may hold brackets: style with `Text`.
# Lines are not wrapped, because a wrapped command or token no longer works when pasted.
stdout = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
stderr = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)

_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def tolerate_any_encoding() -> None:
    """A terminal that cannot show a user's text gets escapes, instead of a crash after the work is done."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def printable(text: str) -> str:
    """Replaces what a terminal would act on instead of showing. Tabs and line feeds stay."""
    return _UNPRINTABLE.sub("\N{REPLACEMENT CHARACTER}", text)


def progress(text: str) -> None:
    stderr.print(printable(text), style="dim")


def error(text: str) -> None:
    stderr.print(Text.assemble(("error: ", "bold red"), printable(" ".join(text.splitlines()))))
