"""Output building blocks for stdout: headings, indented text, labelled fields and JSON."""

import textwrap
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from wakeline_cli import terminal
from wakeline_cli.views.table import one_line

if TYPE_CHECKING:
    from google.protobuf.message import Message

_LABEL_WIDTH = 10

M = TypeVar("M", bound="Message")


def heading(text: str) -> None:
    terminal.stdout.print("\n", (one_line(text), "bold"))


def line(text: str, *, indent: int = 2, style: str = "") -> None:
    """Prints text with every line indented, so that a model's text cannot look like a heading."""
    plain = terminal.printable(text.replace("\r\n", "\n").rstrip())
    terminal.stdout.print(textwrap.indent(plain, " " * indent), style=style)


def labelled(label: str, value: object, width: int = _LABEL_WIDTH) -> None:
    line(f"{label:<{width}}{one_line(value)}")


def fields(title: str, values: Mapping[str, object]) -> None:
    """Prints a title and its labelled values, omitting empty ones."""
    terminal.stdout.print(one_line(title), style="bold")
    known = {label: value for label, value in values.items() if value}
    width = max([_LABEL_WIDTH, *(len(label) + 2 for label in known)])
    for label, value in known.items():
        labelled(label, value, width)


def show(answer: M, view: Callable[[M], None], *, as_json: bool) -> None:
    """Prints a response with its view, or as JSON."""
    if as_json:
        print_json(answer)
    else:
        view(answer)


def result(sentence: str, answer: "Message", *, as_json: bool) -> None:
    """Prints the result of a change: a sentence, or the response as JSON."""
    if as_json:
        print_json(answer)
    else:
        terminal.stdout.print(sentence)


def to_dict(message: "Message") -> dict[str, Any]:
    from google.protobuf import json_format  # Imported here to keep `--help` quick.

    return json_format.MessageToDict(
        message, preserving_proto_field_name=True, always_print_fields_with_no_presence=True
    )


def print_json(value: "Message | dict[str, Any]") -> None:
    terminal.print_json(value if isinstance(value, dict) else to_dict(value))
