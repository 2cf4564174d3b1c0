"""Erases a user's runs, and subtracts their usage from the tenant's sums."""

from wakeline_chassis.database.transaction import Transaction
from wakeline_trajectory.store import bulk, purge_queue, runs, shared_runs, usage

_BATCH_SIZE = 200


async def erase_user(tx: Transaction, user: str) -> int:
    await bulk.disable_plan_cache(tx)
    if ids := await runs.ids_of_owner(tx, user, _BATCH_SIZE):
        await runs.lock(tx, ids)
        # Read under the lock, because a trace's owner can change as its spans arrive.
        owned = [run for run in (await runs.find(tx, ids)).values() if run.header.owner == user]
        await runs.remove(tx, owned)
        await usage.replace_runs(tx, old=owned, new=[])
        return len(ids)
    if ids := await runs.removed_ids_of_owner(tx, user, _BATCH_SIZE):
        return await purge_queue.delete_run_rows(tx, ids)
    if ids := await shared_runs.runs_of_user(tx, user, _BATCH_SIZE):
        # Any span of a trace may quote any other, so a trace that the user shares with others is deleted entirely.
        await runs.lock(tx, ids)
        shared_ids = [run_id for run_id, _ in await shared_runs.users_among(tx, [(run_id, user) for run_id in ids])]
        shared = (await runs.find(tx, shared_ids)).values()
        await runs.remove(tx, shared)
        await runs.set_last_owner(tx, shared_ids, user)
        await usage.replace_runs(tx, old=shared, new=[])
        return len(ids)
    return await purge_queue.delete_owned_rows(tx, user)
