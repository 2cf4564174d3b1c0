"""Prints the output of `list` commands as a table or as JSON."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice
from typing import Any, TypeVar

from wakeline_cli import terminal
from wakeline_cli.views import output
from wakeline_cli.views.table import table

T = TypeVar("T")
Columns = Mapping[str, Callable[[Any], object]]


def show(
    field: str, items: Iterable[Any], columns: Columns, *, empty: str, as_json: bool, limit: int | None = None
) -> None:
    def print_all(shown: Sequence[Any]) -> None:
        if as_json:
            output.print_json({field: [output.to_dict(item) for item in shown]})
        elif shown:
            rows(shown, columns)
        else:
            terminal.progress(empty)

    show_limited(limit, items, print_all)


def show_limited(limit: int | None, items: Iterable[T], print_all: Callable[[Sequence[T]], None]) -> None:
    with terminal.spinner("Reading the list"):
        found = list(items if limit is None else islice(items, limit + 1))
    print_all(found[:limit])
    if limit is not None and len(found) > limit:
        terminal.progress(f"There are more than {limit:,}. Raise --limit to see the rest.")


def rows(items: Iterable[Any], columns: Columns) -> None:
    table(list(columns), ([cell(item) for cell in columns.values()] for item in items))
