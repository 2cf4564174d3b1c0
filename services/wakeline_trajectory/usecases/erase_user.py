"""Erases a user's runs, and takes their usage out of the tenant's sums."""

import sqlalchemy as sa

from wakeline_chassis.database.columns import is_one_of
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.erasure import batches
from wakeline_trajectory.store import bulk, run_identities, runs, tables, usage

_AT_ONCE = 200

# The id goes last, because it is what leads from the user to the other rows.
_BY_RUN = [
    *(table for table in tables.metadata.sorted_tables if "run_id" in table.c and table is not tables.run_ids),
    tables.run_ids,
]


async def erase_user(tx: Transaction, user: str) -> int:
    await bulk.plan_afresh(tx)
    if ids := await _some(tx, tables.runs, owner=user):
        await runs.lock(tx, ids)
        # Read under the lock, because a trace's owner can change as its spans arrive.
        theirs = [run for run in (await runs.find(tx, ids)).values() if run.header.owner == user]
        await runs.remove(tx, theirs)
        await usage.exchange(tx, old=theirs, new=[])
        return len(ids)
    if ids := await _some(tx, tables.run_ids, last_owner=user):
        return await batches.delete_in_order(tx, _BY_RUN, lambda table: is_one_of(table.c.run_id, ids))
    if ids := await run_identities.runs_of_user(tx, user, _AT_ONCE):
        # Any span of a trace may quote any other, so a trace that they share with others goes whole.
        await runs.lock(tx, ids)
        theirs_too = [run_id for run_id, _ in await run_identities.users_among(tx, [(run_id, user) for run_id in ids])]
        shared = (await runs.find(tx, theirs_too)).values()
        await runs.remove(tx, shared)
        await runs.set_last_owner(tx, theirs_too, user)
        await usage.exchange(tx, old=shared, new=[])
        return len(ids)
    return await batches.delete_in_order(tx, [tables.receipts, tables.erased_sessions], lambda t: t.c.owner == user)


async def _some(tx: Transaction, table: sa.Table, **equal: str) -> list[str]:
    query = sa.select(table.c.run_id).where(tx.in_tenant(table, **equal)).limit(_AT_ONCE)
    return list((await tx.execute(query)).scalars())
