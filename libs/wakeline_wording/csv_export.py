"""Writes usage and other tables as CSV that is safe to open in a spreadsheet."""

import csv
from collections.abc import Iterable, Sequence
from typing import TextIO

from wakeline._usage_tally import COUNTS, TOKENS
from wakeline.trajectory.v1.service_pb2 import SummarizeUsageResponse
from wakeline.type.v1.usage_pb2 import Cost, Usage
from wakeline_wording.control_characters import printable

SPENDING = (
    *(f"{name}_{column}" for name in TOKENS for column in ("tokens", "complete")),
    *("cost_usd", "cost_minimum_usd", "cost_complete", "simulated"),
)
# The characters that start a spreadsheet formula, including the full-width forms that some locales accept.
_FORMULA = tuple("=+-@\uff1d\uff0b\uff0d\uff20")


def write_csv(out: TextIO, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    # Text is always quoted. Otherwise a locale whose separator is the semicolon would split a cell that has one.
    writer = csv.writer(out, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(header)
    writer.writerows([_escape_formula(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)


def write_usage_csv(out: TextIO, summed: SummarizeUsageResponse, by: str) -> None:
    """Writes usage as CSV, one row for each group. The total is omitted then, as it would double a column's sum."""
    parts = [(group.key, group.summary) for group in summed.groups] if by else [("total", summed.total)]
    rows = ([key, *(getattr(part, name) for name in COUNTS), *spending(part.usage, part.cost)] for key, part in parts)
    write_csv(out, [by or "scope", *COUNTS, *SPENDING], rows)


def spending(usage: Usage, cost: Cost) -> list[object]:
    """Returns the cells for the `SPENDING` columns. An unknown figure is an empty cell."""
    cells: list[object] = []
    for name in TOKENS:
        count = getattr(usage, name)
        cells += [count.value if count.known else "", count.complete]
    return [*cells, *((cost.amount, cost.minimum) if cost.known else ("", "")), cost.complete, cost.simulated]


def _escape_formula(text: str) -> str:
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(_FORMULA) else text
