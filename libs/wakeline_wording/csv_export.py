"""Writes usage and other tables as CSV that is safe to open in a spreadsheet."""

import csv
from collections.abc import Iterable, Sequence
from typing import TextIO

from wakeline._usage_tally import COUNTS, TOKENS
from wakeline.trajectory.v1.service_pb2 import SummarizeUsageResponse, UsageGroup
from wakeline.type.v1.usage_pb2 import Cost, Usage
from wakeline_wording.control_characters import printable
from wakeline_wording.statistics import feedback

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
    word = by.partition(":")[0]
    groups = summed.groups if by else [UsageGroup(key="total", summary=summed.total, statistics=summed.statistics)]
    rows = [_usage_cells(group, word) for group in groups]
    write_csv(out, list(_usage_cells(UsageGroup(), word)), (list(row.values()) for row in rows))


def _usage_cells(group: UsageGroup, by: str) -> dict[str, object]:
    summary, statistics = group.summary, group.statistics
    cells: dict[str, object] = {by or "scope": group.key, **({"agent": group.agent_id} if by == "version" else {})}
    if by == "tool":
        cells |= {"runs": summary.runs, "calls": statistics.ended}
    else:
        cells |= {name: getattr(summary, name) for name in COUNTS}
        cells |= {**dict(zip(SPENDING, spending(summary.usage, summary.cost), strict=True)), "ended": statistics.ended}
    is_timed = statistics.HasField("median_duration")
    return cells | {
        "failed": statistics.failed,
        "failure_rate": statistics.failure_rate if statistics.ended else "",
        "median_seconds": statistics.median_duration.ToMicroseconds() / 1e6 if is_timed else "",
        "p95_seconds": statistics.p95_duration.ToMicroseconds() / 1e6 if is_timed else "",
        "feedback": "; ".join(map(feedback, statistics.feedback)),
    }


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
