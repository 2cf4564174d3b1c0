"""Adds up usage."""

from collections import defaultdict
from datetime import datetime
from typing import NamedTuple

from wakeline._usage_tally import Tally
from wakeline.trajectory.v1 import service_pb2 as pb
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.errors import InvalidArgument
from wakeline_chassis.paging import Cursor, Page
from wakeline_trajectory.domain.errors import RunTooLarge
from wakeline_trajectory.domain.run import Cell, Run
from wakeline_trajectory.domain.usage_filter import Selection
from wakeline_trajectory.store import runs, usage

MAX_FAMILY = 10_000
_FIELDS = {
    pb.USAGE_GROUPING_DAY: "day",
    pb.USAGE_GROUPING_AGENT: "agent_id",
    pb.USAGE_GROUPING_MODEL: "model",
    pb.USAGE_GROUPING_USER: "owner",
}


class Summary(NamedTuple):
    total: Tally
    groups: Page[tuple[str, Tally]]


async def summarize(tx: Transaction, request: pb.SummarizeUsageRequest, silent_since: datetime) -> Summary:
    selection, by, cursor = Selection.of(request), _FIELDS.get(request.group_by), Cursor(request, tx.tenant)
    # A key may be empty, which a position cannot hold, so its length goes with it.
    position = cursor.position(int, str)
    after = position[1][: position[0]] if position else None

    if request.run_id:
        every = _grouped(await _runs(tx, request), selection, by, silent_since)
        total = Tally.total(every.values())
        groups = {key: every[key] for key in sorted(every) if by and (after is None or key > after)}
    elif request.include_descendants:
        raise InvalidArgument({"run_id": "is required with include_descendants"})
    else:
        groups = await usage.groups(tx, selection, by, after, cursor.size + 1) if by else {}
        # Where the groups are all here, the total is theirs, and so agrees with them while runs arrive.
        all_here = by and after is None and len(groups) <= cursor.size
        total = Tally.total(groups.values()) if all_here else await usage.total(tx, selection)
        if abandoned := list(filter(selection.holds, await runs.abandoned_cells(tx, selection, silent_since))):
            total += Tally.gap()
            for key in groups.keys() & {_key(cell, by) for cell in abandoned}:
                groups[key] += Tally.gap()

    listed = list(groups.items())[: cursor.size]
    token = cursor.token([len(listed[-1][0]), listed[-1][0] or "-"]) if len(groups) > len(listed) else ""
    return Summary(total, Page(listed, token))


async def _runs(tx: Transaction, request: pb.SummarizeUsageRequest) -> list[Run]:
    run = await runs.visible(tx, request.run_id)
    family = await runs.family(tx, run.run_id, MAX_FAMILY + 1) if request.include_descendants else [run]
    if len(family) > MAX_FAMILY:
        raise RunTooLarge(MAX_FAMILY - 1, "descendants in one summary")
    return family


def _key(cell: Cell, by: str | None) -> str:
    return str(getattr(cell, by)) if by else ""


def _grouped(family: list[Run], selection: Selection, by: str | None, silent_since: datetime) -> dict[str, Tally]:
    parts = defaultdict(list)
    for run in family:
        for cell, tally in run.reported_cells(silent_since).items():
            if selection.holds(cell):
                parts[_key(cell, by)].append(tally)
    return {key: Tally.total(tallies) for key, tallies in parts.items()}
