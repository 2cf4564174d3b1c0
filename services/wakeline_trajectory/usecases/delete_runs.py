"""Deletes and expires runs, with the runs that replay them. A run is unreadable at once, and purged soon after.

A transaction locks a run before its replays, and a replay's run before its subruns.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import datetime, timedelta

from wakeline.runtime.v1.events_pb2 import RunRecorded
from wakeline.trajectory.v1.events_pb2 import RunsDeleted
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.events import stored_event_edits
from wakeline_chassis.tenants import settings
from wakeline_chassis.tenants.settings import RETENTION, RETENTION_SUBJECT
from wakeline_chassis.work.lease import Lease
from wakeline_trajectory.domain.errors import RunNotFound
from wakeline_trajectory.domain.run import Run
from wakeline_trajectory.store import finding_outcomes, purge_queue, receipts, regression_sets, runs
from wakeline_trajectory.store.purge_queue import PurgeScope

_EXPIRED_PER_BATCH = 500
_IDS_PER_EVENT = 1000
# A run outlives its retention period by at most this, or by half of the period if that is less.
_SWEEP_EVERY = timedelta(minutes=10)


async def delete(tx: Transaction, run_id: str) -> None:
    last_owner = await runs.last_owner(tx, run_id)
    if last_owner is None:
        await runs.get_visible(tx, run_id)
        # Read again under the lock, because the run may have been created just after its id was looked for.
        if run := await runs.lock_with_root(tx, run_id):
            await remove_with_subruns(tx, run)
    elif not tx.caller.sees(last_owner):
        raise RunNotFound
    async for event_id, event in stored_event_edits.find_parked(tx, RunRecorded, containing=run_id):
        is_subrun = event.run.root_run_id and event.run.run_id.startswith(f"{run_id}.")
        is_own = (event.run.run_id == run_id or is_subrun) and tx.caller.sees(event.run.owner)
        if is_own or event.run.source_run_id == run_id:
            await stored_event_edits.replace_parked(tx, event_id, None)


async def remove_with_subruns(tx: Transaction, run: Run, extent: PurgeScope = PurgeScope.ALL_BUT_ID) -> None:
    while ids := [each.run_id for each in await runs.subruns(tx, run)]:
        await runs.lock(tx, ids)
        await remove_runs(tx, (await runs.find(tx, ids)).values(), extent)
    await remove_runs(tx, [run], extent)


async def _expire_batch(tx: Transaction, before: datetime) -> bool:
    """Removes a batch of the runs that have not changed since `before`. Returns False once none are left."""
    ids = await runs.ids_unchanged_since(tx, before, _EXPIRED_PER_BATCH, regression_sets.is_not_held(tx))
    if not ids:
        # The publisher keeps outcomes for a run that its agent never recorded, and they expire with its receipts.
        _announce(tx, sorted(await receipts.remove_orphans(tx, before)), text_only=False)
        await finding_outcomes.remove_orphans(tx, before)
        await stored_event_edits.delete_parked(tx, RunRecorded, before=before)
        return False
    # A run is added to a set under its root's lock.
    root_ids = {run.root_id for run in (await runs.find(tx, ids)).values()}
    await runs.lock(tx, {*ids, *root_ids})
    held = await regression_sets.held_among(tx, root_ids)
    unchanged = [run for run in (await runs.find(tx, ids)).values() if run.update_time < before]
    await remove_runs(tx, [run for run in unchanged if run.root_id not in held], PurgeScope.ALL)
    return True


async def reclaim(tx: Transaction, run_id: str) -> None:
    """Deletes a run that someone recorded under an execution's run id before the runtime did. The id must be locked."""
    await unlist(tx, (await runs.find(tx, [run_id])).values())
    await purge_queue.purge_now(tx, run_id)


async def remove_runs(
    tx: Transaction, removed: Collection[Run], extent: PurgeScope, *, source_owner: str | None = None
) -> None:
    await unlist(tx, removed, extent)
    await purge_queue.add(tx, [run.run_id for run in removed], extent, source_owner=source_owner)


async def unlist(tx: Transaction, removed: Collection[Run], extent: PurgeScope = PurgeScope.ALL_BUT_ID) -> None:
    """Takes locked runs out of the listings, the sums and the regression sets. The caller purges their other rows.

    Their replays are removed too, and purged to `extent`.
    """
    await runs.remove(tx, removed)
    await regression_sets.mark_lost(tx, [run.run_id for run in removed])
    await _remove_copies(tx, removed, extent, text_only=False)


async def follow_erased_text(tx: Transaction, erased: Collection[Run]) -> None:
    """Takes locked runs out of the regression sets, and removes their replays, once their text is erased."""
    await regression_sets.mark_lost(tx, [run.run_id for run in erased])
    await _remove_copies(tx, erased, PurgeScope.ALL_BUT_ID, text_only=True)


async def lock_with_replays(tx: Transaction, ids: Collection[str]) -> None:
    await runs.lock(tx, ids)
    await runs.lock(tx, await runs.replays_of(tx, ids))


def _announce(tx: Transaction, ids: Sequence[str], *, text_only: bool) -> None:
    for start in range(0, len(ids), _IDS_PER_EVENT):
        tx.emit(RunsDeleted(run_ids=ids[start : start + _IDS_PER_EVENT], text_only=text_only))


async def _remove_copies(tx: Transaction, sources: Collection[Run], extent: PurgeScope, *, text_only: bool) -> None:
    """Removes the runs' replays, and tells the services that hold the rest of those replays."""
    owners = {run.run_id: purge_queue.SHARED if run.shared else run.header.owner for run in sources}
    _announce(tx, list(owners), text_only=text_only)
    if replay_ids := await runs.replays_of(tx, owners):
        await runs.lock(tx, replay_ids)
        replays = (await runs.find(tx, replay_ids)).values()
        subruns = {replay.run_id: found async for replay, found in runs.with_subruns(tx, replays)}
        await runs.lock(tx, [each.run_id for found in subruns.values() for each in found])
        by_owner = defaultdict[str, list[Run]](list)
        for replay in replays:
            owner = owners.get(replay.header.source_run_id, purge_queue.SHARED)
            by_owner[owner] += [replay, *subruns.get(replay.run_id, ())]
        for owner, copies in by_owner.items():
            await remove_runs(tx, copies, extent, source_owner=owner)


async def expire(lease: Lease) -> None:
    async with lease.transaction() as tx:
        if retention := await settings.retention(tx):
            more = await _expire_batch(tx, tx.now - retention)
            tx.schedule(RETENTION, RETENTION_SUBJECT, tx.now if more else tx.now + min(_SWEEP_EVERY, retention / 2))


async def purge(lease: Lease) -> None:
    """Removes a batch of the rows of a tenant's deleted, expired and erased runs."""
    async with lease.transaction() as tx:
        if await purge_queue.purge_batch(tx):
            # Reschedule instead of looping, so that a tenant with millions of rows does not starve the others.
            tx.schedule(purge_queue.PURGE, purge_queue.PURGE_SUBJECT)
