"""Options that several commands take."""

from typing import Annotated

import typer

JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
RunArgument = Annotated[str, typer.Argument(metavar="RUN", help="A run's id.")]


def text(value: str) -> str:
    """A shell can pass what no request can hold, and an unset variable must not quietly mean "the default"."""
    if not value or any("\ud800" <= character <= "\udfff" for character in value):
        raise typer.BadParameter("expected UTF-8 text that is not empty")
    return value
