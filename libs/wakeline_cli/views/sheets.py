"""Rows and columns, for a spreadsheet."""

import csv as csv_format
import sys
from collections.abc import Iterable, Sequence

from wakeline.type.v1.usage_pb2 import Cost, Usage
from wakeline_cli import terminal

_COUNTS = ("input", "output", "cached", "cache_write", "reasoning")
SPENDING = (
    *(f"{name}_{column}" for name in _COUNTS for column in ("tokens", "complete")),
    *("cost_usd", "cost_minimum_usd", "cost_complete", "simulated"),
)
# What a spreadsheet takes as the start of a formula, with the full-width forms that some locales accept.
_FORMULA = tuple("=+-@\uff1d\uff0b\uff0d\uff20")


def csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    # Text is always quoted, or a locale that separates with semicolons would begin a new cell inside it.
    writer = csv_format.writer(sys.stdout, lineterminator="\n", quoting=csv_format.QUOTE_NONNUMERIC)
    writer.writerow(header)
    writer.writerows([_inert(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)


def spending(usage: Usage, cost: Cost) -> list[object]:
    """The cells under `SPENDING`. An unknown figure is an empty cell."""
    cells: list[object] = []
    for name in _COUNTS:
        count = getattr(usage, name)
        cells += [count.value if count.known else "", count.complete]
    return [*cells, *((cost.amount, cost.minimum) if cost.known else ("", "")), cost.complete, cost.simulated]


def _inert(text: str) -> str:
    text = terminal.printable(text)
    return f"'{text}" if text.lstrip().startswith(_FORMULA) else text
