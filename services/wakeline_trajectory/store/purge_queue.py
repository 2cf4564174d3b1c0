"""Rows that nobody can read any more, and that are still to be removed."""

from collections.abc import Iterable
from enum import IntEnum

import sqlalchemy as sa

from wakeline_chassis.database.columns import is_one_of
from wakeline_chassis.database.transaction import Transaction
from wakeline_trajectory.domain import work
from wakeline_trajectory.store import bulk, tables
from wakeline_trajectory.store.tables import blocks, purges, receipts, run_ids

_RUNS_AT_ONCE = 200
_ROWS_AT_ONCE = 5000


class Extent(IntEnum):
    """How much of a run goes. Each takes in the one before."""

    TEXT = 1
    ALL_BUT_ID = 2
    ALL = 3


_PARTS = (
    tables.steps,
    tables.span_links,
    tables.span_logs,
    tables.missing_spans,
    tables.calls,
    tables.labels.table,
    tables.run_sessions,
    tables.run_users,
)
_TABLES = {
    blocks: Extent.TEXT,
    **dict.fromkeys((*_PARTS, receipts), Extent.ALL_BUT_ID),
    # Last, so that the id cannot begin a new run while rows of the old one remain.
    run_ids: Extent.ALL,
}


async def add(tx: Transaction, ids: Iterable[str], extent: Extent) -> None:
    if rows := [{"run_id": run_id, "extent": int(extent)} for run_id in sorted(ids)]:
        await bulk.insert(tx, purges, rows, bulk.replacing(purges, "greatest(purges.{name}, excluded.{name})"))
        tx.schedule(work.PURGE, work.TENANT)


async def at_once(tx: Transaction, run_id: str) -> None:
    """Frees a removed run's id for another run. Its receipts stay, since they are meant for that one."""
    await bulk.plan_afresh(tx)
    for table in (purges, blocks, *_PARTS):
        await tx.execute(table.delete().where(tx.in_tenant(table, run_id=run_id)))
    await tx.execute(
        run_ids.update().where(tx.in_tenant(run_ids, run_id=run_id)).values(last_owner=None, reclaimable=None)
    )


async def advance(tx: Transaction) -> bool:
    """Removes a bounded number of rows. False if there was nothing left to do."""
    await bulk.plan_afresh(tx)
    due = await tx.all(purges.select().where(tx.in_tenant(purges)).limit(_RUNS_AT_ONCE).with_for_update())
    place: sa.ColumnClause[object] = sa.literal_column("ctid")
    for table, needed in _TABLES.items():
        if ids := [row.run_id for row in due if row.extent >= needed]:
            theirs = tx.in_tenant(table) & is_one_of(table.c.run_id, ids)
            some = sa.select(place).where(theirs).limit(_ROWS_AT_ONCE)
            found = sa.func.array(some.correlate(None).scalar_subquery())
            if (await tx.execute(table.delete().where(theirs, place == sa.any_(found)))).rowcount == _ROWS_AT_ONCE:
                return True
    await bulk.delete(tx, purges, [(row.run_id,) for row in due])
    return bool(due)
