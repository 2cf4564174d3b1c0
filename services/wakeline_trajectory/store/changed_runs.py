"""The queue of runs whose rows in the columnar tables are out of date. Triggers on `runs` and `feedback` fill it."""

from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from wakeline_chassis.database.transaction import Statement, Transaction
from wakeline_trajectory.store.tables import INDEX_OPT_IN, changed_runs, runs

# The id of the row that marks how far the backfill of an earlier release's runs has come. It precedes every change.
BACKFILL = 0

_LOCK_KEY = "hashtextextended(current_schema() || ' statistics ' || :tenant, 0)"
_TRY_LOCK = Statement(f"SELECT pg_try_advisory_xact_lock({_LOCK_KEY})")
_LOCK = Statement(f"SELECT pg_advisory_xact_lock({_LOCK_KEY})")
_ID_RANGE = Statement("SELECT min(change_id), max(change_id) FROM changed_runs WHERE tenant_id = :tenant")
_OLDEST = Statement("""
    SELECT change_id, run_id, backfill_time FROM changed_runs WHERE tenant_id = :tenant ORDER BY change_id LIMIT :limit
""")
_FINISH = Statement("DELETE FROM changed_runs WHERE tenant_id = :tenant AND change_id = ANY(CAST(:ids AS bigint[]))")


class Change(NamedTuple):
    change_id: int
    # Empty for a change that only has the tenant's spend checked.
    run_id: str
    # Set only in the backfill's row, which holds the sort time and the id of the last run that it added.
    backfill_time: datetime | None


async def try_lock(tx: Transaction) -> bool:
    """Makes this transaction the only one that changes the tenant's columnar tables, unless another already is."""
    ((is_locked,),) = await tx.fetch(_TRY_LOCK)
    return bool(is_locked)


async def lock(tx: Transaction) -> None:
    await tx.fetch(_LOCK)


async def id_range(tx: Transaction) -> tuple[int, int] | None:
    """Returns the ids of the oldest and the newest change, or None if there is none."""
    ((oldest, newest),) = await tx.fetch(_ID_RANGE)
    return None if oldest is None else (oldest, newest)


async def oldest(tx: Transaction, limit: int) -> list[Change]:
    return [Change._make(row) for row in await tx.fetch(_OLDEST, limit=limit)]


async def request_spend_check(tx: Transaction) -> None:
    await tx.insert(changed_runs, {"run_id": ""})


async def finish(tx: Transaction, ids: Collection[int]) -> None:
    await tx.fetch(_FINISH, ids=list(ids))


async def advance_backfill(tx: Transaction, last: Change, limit: int) -> list[str]:
    """Returns the ids of the next runs to backfill, newest first, and moves the backfill past them or ends it."""
    order = runs.c.sort_time, runs.c.run_id
    older = sa.tuple_(*order) < (last.backfill_time, last.run_id)
    query = sa.select(*order).where(tx.in_tenant(runs), older, INDEX_OPT_IN).order_by(*(key.desc() for key in order))
    rows = await tx.all(query.limit(limit))
    if len(rows) < limit:
        await finish(tx, [BACKFILL])
    else:
        marker = changed_runs.update().where(tx.in_tenant(changed_runs, change_id=BACKFILL))
        await tx.execute(marker.values(backfill_time=rows[-1].sort_time, run_id=rows[-1].run_id))
    return [row.run_id for row in rows]
