"""Takes away runs. They are unreadable at once, and their rows are purged soon after."""

from collections.abc import Collection
from datetime import datetime

from wakeline.runtime.v1.events_pb2 import RunRecorded
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.events import stored
from wakeline_trajectory.domain.errors import RunNotFound
from wakeline_trajectory.domain.run import Run
from wakeline_trajectory.store import purge_queue, receipts, runs, usage
from wakeline_trajectory.store.purge_queue import Extent

_EXPIRED_AT_ONCE = 500


async def delete(tx: Transaction, run_id: str) -> None:
    last_owner = await runs.last_owner(tx, run_id)
    if last_owner is None:
        await runs.visible(tx, run_id)
        # Read again under the lock, because the run may have been created just after its id was looked for.
        await runs.lock(tx, [run_id])
        await take_away(tx, (await runs.find(tx, [run_id])).values(), Extent.ALL_BUT_ID)
    elif not tx.caller.sees(last_owner):
        raise RunNotFound
    async for event_id, event in stored.find_parked(tx, RunRecorded, containing=run_id):
        if event.run.run_id == run_id and tx.caller.sees(event.run.owner):
            await stored.replace_parked(tx, event_id, None)


async def expire(tx: Transaction, before: datetime) -> bool:
    """Removes some of the runs that have not changed since that time. False once there are no more."""
    ids = await runs.quiet_since(tx, before, _EXPIRED_AT_ONCE)
    if not ids:
        await receipts.remove_strays(tx, before)
        await stored.delete_parked(tx, RunRecorded, before=before)
        return False
    await runs.lock(tx, ids)
    found = (await runs.find(tx, ids)).values()
    await take_away(tx, [run for run in found if run.update_time < before], Extent.ALL)
    return True


async def reclaim(tx: Transaction, run_id: str) -> None:
    """Frees the locked id of an execution's run, under which somebody wrote before the runtime's first part came."""
    found = (await runs.find(tx, [run_id])).values()
    await runs.remove(tx, found)
    await purge_queue.at_once(tx, run_id)
    await usage.exchange(tx, old=found, new=[])


async def take_away(tx: Transaction, removed: Collection[Run], extent: Extent) -> None:
    await runs.remove(tx, removed)
    await purge_queue.add(tx, [run.run_id for run in removed], extent)
    await usage.exchange(tx, old=removed, new=[])
