"""Prints usage and statistics as a table or as CSV."""

import sys
from collections.abc import Callable

from wakeline.trajectory.v1.service_pb2 import SummarizeUsageResponse, UsageGroup
from wakeline_cli import terminal
from wakeline_cli.views import listing
from wakeline_wording import csv_export, figures, statistics

Columns = dict[str, Callable[[UsageGroup], str]]

_RUNS: Columns = {"RUNS": lambda each: f"{each.summary.runs:,}"}
_TOOL_CALLS: Columns = {"CALLS": lambda each: f"{each.statistics.ended:,}"}
_OUTCOMES: Columns = {
    "FAILED": lambda each: statistics.failure_rate(each.statistics),
    "MEDIAN": lambda each: statistics.median(each.statistics),
    "P95": lambda each: statistics.p95(each.statistics),
}
_SPENDING: Columns = {
    "CALLS": lambda each: f"{each.summary.model_calls:,}",
    "RETRIES": lambda each: f"{each.summary.transient_retries:,}",
    "REPAIRS": lambda each: f"{each.summary.structural_repairs:,}",
    "INPUT": lambda each: figures.tokens(each.summary.usage.input),
    "CACHED": lambda each: figures.tokens(each.summary.usage.cached),
    "OUTPUT": lambda each: figures.tokens(each.summary.usage.output),
    "COST": lambda each: figures.money(each.summary.cost),
}
_FEEDBACK: Columns = {"FEEDBACK": lambda each: "; ".join(map(statistics.feedback, each.statistics.feedback))}


def show(summed: SummarizeUsageResponse, by: str) -> None:
    """Prints a row for each group. Tools have no total, since a run can call several, and no cost of their own."""
    total = UsageGroup(key="Total", summary=summed.total, statistics=summed.statistics)
    name: Columns = {by.partition(":")[0].upper() or "SCOPE": lambda each: statistics.group_name(each) or "(none)"}
    if by == "tool":
        columns, rows = name | _RUNS | _TOOL_CALLS | _OUTCOMES | _FEEDBACK, list(summed.groups)
    else:
        columns, rows = name | _RUNS | _OUTCOMES | _SPENDING | _FEEDBACK, [*summed.groups, total]
    # These are usually empty, and a terminal is narrow.
    unused = {
        heading
        for heading in ("RETRIES", "REPAIRS", "FEEDBACK")
        if (_SPENDING | _FEEDBACK)[heading](total) in ("", "0")
    }
    if rows:
        listing.rows(rows, {heading: cell for heading, cell in columns.items() if heading not in unused})
    else:
        terminal.progress("No run that matches has called a tool.")


def csv(summed: SummarizeUsageResponse, by: str) -> None:
    csv_export.write_usage_csv(sys.stdout, summed, by)
