"""The queue of deleted or erased runs whose rows are still to be purged, and the queries that purge them."""

from collections.abc import Collection, Iterable
from enum import IntEnum

import sqlalchemy as sa

from wakeline_chassis.database.columns import is_one_of
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.erasure import batches
from wakeline_trajectory.store import bulk, feedback, tables
from wakeline_trajectory.store.tables import blocks, purges, receipts, run_ids

# The kind of background work, and its only subject in each tenant.
PURGE, PURGE_SUBJECT = "purge", "tenant"
# The `source_owner` of the replays of a trace that has several users.
SHARED = ""
_RUNS_PER_BATCH = 200
_ROWS_PER_BATCH = 5000


class PurgeScope(IntEnum):
    """How much of a run to purge. Each scope includes the one before it."""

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
    tables.feedback,
    tables.run_sessions,
    tables.run_users,
)
_FROM_PUBLISHER = (receipts, tables.finding_outcomes)
_TABLES = {
    blocks: PurgeScope.TEXT,
    **dict.fromkeys((*_PARTS, *_FROM_PUBLISHER), PurgeScope.ALL_BUT_ID),
    # The id goes last, so that it cannot start a new run while rows of the old run remain.
    run_ids: PurgeScope.ALL,
}


async def add(tx: Transaction, ids: Iterable[str], extent: PurgeScope, *, source_owner: str | None = None) -> None:
    if rows := [{"run_id": run_id, "extent": int(extent), "source_owner": source_owner} for run_id in sorted(ids)]:
        await bulk.insert(tx, purges, rows, bulk.upsert_clause(purges, "greatest(purges.{name}, excluded.{name})"))
        tx.schedule(PURGE, PURGE_SUBJECT)


async def purge_now(tx: Transaction, run_id: str) -> None:
    """Purges a removed run and frees its id for a new run. Its receipts stay, because they belong to the new run."""
    await bulk.disable_plan_cache(tx)
    for table in (purges, blocks, *_PARTS):
        await tx.execute(table.delete().where(tx.in_tenant(table, run_id=run_id)))
    await tx.execute(
        run_ids.update().where(tx.in_tenant(run_ids, run_id=run_id)).values(last_owner=None, reclaimable=None)
    )


async def purge_batch(tx: Transaction, *, replays_of: str | None = None) -> bool:
    """Deletes a bounded number of the queued runs' rows. Returns False if none was queued.

    Given `replays_of`, it takes only the replays that may hold a copy of that user's text.
    """
    await bulk.disable_plan_cache(tx)
    queued = purges.select().where(tx.in_tenant(purges))
    if replays_of is not None:
        queued = queued.where(purges.c.source_owner.in_([replays_of, SHARED]))
    due = await tx.all(queued.limit(_RUNS_PER_BATCH).with_for_update())
    row_id: sa.ColumnClause[object] = sa.literal_column("ctid")
    for table, needed in _TABLES.items():
        if ids := [row.run_id for row in due if row.extent >= needed]:
            in_runs = tx.in_tenant(table) & is_one_of(table.c.run_id, ids)
            batch = sa.select(row_id).where(in_runs).limit(_ROWS_PER_BATCH)
            found = sa.func.array(batch.correlate(None).scalar_subquery())
            if (await tx.execute(table.delete().where(in_runs, row_id == sa.any_(found)))).rowcount == _ROWS_PER_BATCH:
                return True
    if due and await feedback.erase_comments(tx, [row.run_id for row in due]):
        return True
    await bulk.delete(tx, purges, [(row.run_id,) for row in due])
    return bool(due)


async def delete_run_rows(tx: Transaction, ids: Collection[str]) -> int:
    """Deletes a batch of these runs' rows. `run_ids` goes last, because it leads from a user to the other rows."""
    # The refresh of the columnar tables needs its own two to find what to remove, and then empties them.
    apart = run_ids, tables.changed_runs, tables.run_slots
    by_run = [table for table in tables.metadata.sorted_tables if "run_id" in table.c and table not in apart]
    return await batches.delete_in_order(tx, [*by_run, run_ids], lambda table: is_one_of(table.c.run_id, ids))


async def delete_owned_rows(tx: Transaction, user: str) -> int:
    """Deletes a batch of a user's receipts, outcomes and deleted-session records, which can exist without a run."""
    return await batches.delete_in_order(
        tx, [*_FROM_PUBLISHER, tables.erased_sessions], lambda table: table.c.owner == user
    )
