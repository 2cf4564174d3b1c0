"""Sums token usage and cost, for one run and its descendants or for a period."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from wakeline._usage_tally import Tally
from wakeline.trajectory.v1 import service_pb2 as pb
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.errors import InvalidArgument
from wakeline_chassis.paging import Cursor, Page
from wakeline_trajectory.domain.errors import RunTooLarge
from wakeline_trajectory.domain.run import Run, UsageCell
from wakeline_trajectory.domain.usage_filter import UsageFilter
from wakeline_trajectory.store import runs, usage

MAX_SUMMARY_RUNS = 10_000
_FIELDS = {
    pb.USAGE_GROUPING_DAY: "day",
    pb.USAGE_GROUPING_AGENT: "agent_id",
    pb.USAGE_GROUPING_MODEL: "model",
    pb.USAGE_GROUPING_USER: "owner",
}


class Summary(NamedTuple):
    total: Tally
    groups: Page[tuple[str, Tally]]


async def summarize(tx: Transaction, request: pb.SummarizeUsageRequest, idle_cutoff: datetime) -> Summary:
    filters, by, cursor = UsageFilter.of(request), _FIELDS.get(request.group_by), Cursor(request, tx.tenant)
    # A page token cannot hold an empty key, so it holds the key's length too.
    position = cursor.position(int, str)
    after = position[1][: position[0]] if position else None

    if request.run_id:
        every = _grouped(await _runs(tx, request), filters, by, idle_cutoff)
        total = Tally.total(every.values())
        groups = {key: every[key] for key in sorted(every) if by and (after is None or key > after)}
    elif request.include_descendants:
        raise InvalidArgument({"run_id": "is required with include_descendants"})
    else:
        groups = await usage.groups(tx, filters, by, after, cursor.size + 1) if by else {}
        # If all groups fit on this page, sum them for the total, so that the two agree even while runs arrive.
        all_here = by and after is None and len(groups) <= cursor.size
        total = Tally.total(groups.values()) if all_here else await usage.total(tx, filters)
        if abandoned := list(filter(filters.matches, await runs.abandoned_cells(tx, filters, idle_cutoff))):
            total += Tally.gap()
            for key in groups.keys() & {_key(cell, by) for cell in abandoned}:
                groups[key] += Tally.gap()

    listed = list(groups.items())[: cursor.size]
    token = cursor.token([len(listed[-1][0]), listed[-1][0] or "-"]) if len(groups) > len(listed) else ""
    return Summary(total, Page(listed, token))


async def sums_of_subruns(tx: Transaction, listed: Iterable[Run]) -> defaultdict[str, Tally]:
    """Returns what each run's subruns used, by the run's id."""
    sums = {run.run_id: run.sums_of_subruns(found) async for run, found in runs.with_subruns(tx, listed)}
    return defaultdict(Tally, sums)


async def _runs(tx: Transaction, request: pb.SummarizeUsageRequest) -> list[Run]:
    run = await runs.get_visible(tx, request.run_id)
    others = await runs.with_descendants(tx, run.run_id, MAX_SUMMARY_RUNS + 1) if request.include_descendants else []
    found = list({each.run_id: each for each in (run, *await runs.subruns(tx, run), *others)}.values())
    if len(found) > MAX_SUMMARY_RUNS:
        raise RunTooLarge(MAX_SUMMARY_RUNS - 1, "descendants in one summary")
    return found


def _key(cell: UsageCell, by: str | None) -> str:
    return str(getattr(cell, by)) if by else ""


def _grouped(found: list[Run], filters: UsageFilter, by: str | None, idle_cutoff: datetime) -> dict[str, Tally]:
    parts = defaultdict(list)
    for run in found:
        for cell, tally in run.reported_cells(idle_cutoff).items():
            if filters.matches(cell):
                parts[_key(cell, by)].append(tally)
    return {key: Tally.total(tallies) for key, tallies in parts.items()}
