"""Maintains daily usage sums, so that summarizing a period costs the same however many runs it had."""

from collections import defaultdict
from collections.abc import Iterable

import sqlalchemy as sa

from wakeline._usage_tally import COUNTERS, Tally
from wakeline_chassis.database.transaction import Row, Transaction
from wakeline_trajectory.domain.run import Run
from wakeline_trajectory.domain.usage_filter import UsageFilter
from wakeline_trajectory.store import bulk
from wakeline_trajectory.store.tables import daily_usage

# The fields that each grain (aggregation level) groups by besides the day, coarsest first. The finest can have nearly a
# row for each run, so tenant-wide queries have coarser grains of their own.
_GRAINS = ({"agent_id", "model"}, {"owner"}, {"owner", "agent_id", "model"})
_KEY = ("grain", "owner", "day", "agent_id", "model")
_ADD = (
    f"{bulk.upsert_clause(daily_usage, 'daily_usage.{name} + excluded.{name}')}"
    f" RETURNING {', '.join(_KEY)}, {' AND '.join(f'{name} = 0' for name in COUNTERS)} AS is_empty"
)
_SUMS = [sa.func.sum(daily_usage.c[name]).label(name) for name in COUNTERS]


async def replace_runs(tx: Transaction, *, old: Iterable[Run], new: Iterable[Run]) -> None:
    """Subtracts `old` from the daily sums and adds `new`. Call it last, as all writers contend for these rows."""
    by_cell = defaultdict(list)
    for runs, is_new in ((old, False), (new, True)):
        for run in runs:
            for cell, tally in run.cells().items():
                by_cell[cell].append(tally if is_new else -tally)
    by_row = defaultdict(list)
    for cell, tallies in by_cell.items():
        change = Tally.total(tallies)
        for grain, kept in enumerate(_GRAINS):
            owner, agent_id, model = (getattr(cell, name) * (name in kept) for name in ("owner", "agent_id", "model"))
            by_row[grain, owner, cell.day, agent_id, model].append(change)
    rows = [
        {**dict(zip(_KEY, key, strict=True)), **{name: change[name] for name in COUNTERS}}
        for key in sorted(by_row)
        if (change := Tally.total(by_row[key]))
    ]
    sums = await bulk.insert(tx, daily_usage, rows, _ADD)
    await bulk.delete(tx, daily_usage, [tuple(row)[: len(_KEY)] for row in sums if row.is_empty])


async def total(tx: Transaction, filters: UsageFilter) -> Tally:
    return _tally((await tx.all(sa.select(*_SUMS).where(*_matching(tx, filters))))[0])


async def groups(tx: Transaction, filters: UsageFilter, by: str, after: str | None, limit: int) -> dict[str, Tally]:
    """Returns usage grouped by the `UsageCell` field `by`, in key order."""
    column = daily_usage.c[by]
    key = sa.func.to_char(column, sa.literal_column("'YYYY-MM-DD'")) if by == "day" else column
    query = sa.select(key.label("key"), *_SUMS).where(*_matching(tx, filters, by))
    if after is not None:
        query = query.where(key > after)
    return {row.key: _tally(row) for row in await tx.all(query.group_by(column).order_by(column).limit(limit))}


def _matching(tx: Transaction, filters: UsageFilter, *by: str) -> list[sa.ColumnElement[bool]]:
    needed = {*filters.equal, *by} - {"day"}
    if not tx.caller.sees_whole_tenant:
        needed.add("owner")
    grain = next(grain for grain, kept in enumerate(_GRAINS) if needed <= kept)
    return [
        tx.visible(daily_usage, grain=grain, **filters.equal),
        daily_usage.c.day.between(filters.first_day, filters.last_day),
    ]


def _tally(row: Row) -> Tally:
    return Tally.of({name: getattr(row, name) for name in COUNTERS})
