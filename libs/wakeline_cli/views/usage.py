"""Prints token and cost totals as a table or as CSV."""

import sys

from wakeline.trajectory.v1.service_pb2 import SummarizeUsageResponse
from wakeline.type.v1.usage_pb2 import UsageSummary
from wakeline_cli.views.table import table
from wakeline_wording import csv_export, figures

_HEADINGS = ("RUNS", "CALLS", "RETRIES", "REPAIRS", "INPUT", "CACHED", "OUTPUT", "COST")


def show(summed: SummarizeUsageResponse, by: str) -> None:
    groups = [_row(group.key or "(none)", group.summary) for group in summed.groups]
    table((by.upper() or "SCOPE", *_HEADINGS), [*groups, _row("Total", summed.total)])


def csv(summed: SummarizeUsageResponse, by: str) -> None:
    csv_export.write_usage_csv(sys.stdout, summed, by)


def _row(key: str, of: UsageSummary) -> tuple[str, ...]:
    counts = (f"{count:,}" for count in (of.runs, of.model_calls, of.transient_retries, of.structural_repairs))
    tokens = map(figures.tokens, (of.usage.input, of.usage.cached, of.usage.output))
    return (key, *counts, *tokens, figures.money(of.cost))
