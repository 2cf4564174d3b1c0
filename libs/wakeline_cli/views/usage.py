"""Tokens and cost, added up."""

from wakeline.tally import COUNTS
from wakeline.trajectory.v1.service_pb2 import SummarizeUsageResponse
from wakeline.type.v1.usage_pb2 import UsageSummary
from wakeline_cli.views import figures, page, sheets

_HEADINGS = ("RUNS", "CALLS", "RETRIES", "REPAIRS", "INPUT", "CACHED", "OUTPUT", "COST")


def table(summed: SummarizeUsageResponse, by: str) -> None:
    groups = [_row(group.key or "(none)", group.summary) for group in summed.groups]
    page.table((by.upper(), *_HEADINGS), [*groups, _row("Total", summed.total)])


def csv(summed: SummarizeUsageResponse, by: str) -> None:
    """Groups come without their total, which would double the sum of a column."""
    parts = [(group.key, group.summary) for group in summed.groups] if by else [("total", summed.total)]
    rows = (
        [key, *(getattr(part, name) for name in COUNTS), *sheets.spending(part.usage, part.cost)] for key, part in parts
    )
    sheets.csv([by or "scope", *COUNTS, *sheets.SPENDING], rows)


def _row(key: str, of: UsageSummary) -> tuple[str, ...]:
    counts = (f"{count:,}" for count in (of.runs, of.model_calls, of.transient_retries, of.structural_repairs))
    tokens = map(figures.tokens, (of.usage.input, of.usage.cached, of.usage.output))
    return (key, *counts, *tokens, figures.money(of.cost))
