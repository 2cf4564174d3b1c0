"""Prints each reviewer's acceptance rate with the counts behind it, as a table or as CSV."""

import sys

from wakeline._outcomes import name_of
from wakeline.publisher.v1.outcome_pb2 import FindingGroup, SummarizeFindingsResponse
from wakeline_cli import terminal
from wakeline_cli.views.table import table
from wakeline_wording import csv_export, outcomes


def show(summed: SummarizeFindingsResponse, by: str | None) -> None:
    if not summed.groups:
        terminal.progress("No published finding matches.")
        return
    total = [FindingGroup(reviewer="Total", key=" ", summary=summed.total)] if summed.groups[1:] else []
    names = ["reviewer", *filter(None, [by]), "accepted", *map(outcomes.label, outcomes.COUNTED)]
    rows = (
        [
            each.reviewer,
            *([each.key or "(none)"] if by else []),
            _rate(each),
            *map("{:,}".format, outcomes.counts(each.summary)),
        ]
        for each in (*summed.groups, *total)
    )
    table([name.upper() for name in names], rows)


def csv(summed: SummarizeFindingsResponse, by: str | None) -> None:
    names = ["reviewer", *filter(None, [by]), "acceptance_rate", "published", *map(name_of, outcomes.COUNTED)]
    rows = (
        [
            each.reviewer,
            *([each.key] if by else []),
            round(each.summary.acceptance_rate, 4) if each.summary.HasField("acceptance_rate") else "",
            each.summary.published,
            *outcomes.counts(each.summary),
        ]
        for each in summed.groups
    )
    csv_export.write_csv(sys.stdout, names, rows)


def _rate(group: FindingGroup) -> str:
    decided = group.summary.accepted + group.summary.rejected
    return f"{outcomes.rate(group.summary)} of {decided:,}" if decided else "-"
