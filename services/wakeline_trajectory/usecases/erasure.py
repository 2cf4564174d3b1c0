"""Erases an erased user's runs, and the text of a deleted session's runs."""

from wakeline.runtime.v1.events_pb2 import RunRecorded
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.events import stored_event_edits
from wakeline_chassis.identity.erasure_subject import ERASED_USER
from wakeline_trajectory.domain.run import DeletedSession
from wakeline_trajectory.store import bulk, deleted_sessions, feedback, purge_queue, runs, shared_runs, usage
from wakeline_trajectory.store.purge_queue import PurgeScope

_BATCH_SIZE = 200


async def erase_session(tx: Transaction, session: DeletedSession) -> None:
    """Makes the text of the session's runs unreadable at once. It is purged soon after."""
    # The deletion is not recorded for an erased user, because even a session's id must not remain.
    is_remembered = session.owner != ERASED_USER
    if is_remembered:
        session = await deleted_sessions.add(tx, session)
    ids = {*await runs.of_session(tx, session.session_id), *await shared_runs.runs_of_session(tx, session.session_id)}
    if not is_remembered:
        # Without that record a concurrent writer would miss this deletion, so wait for the writers.
        await runs.lock(tx, ids)
    found = (await runs.find(tx, ids)).values()
    shared = await shared_runs.users_among(tx, [(run.run_id, session.owner) for run in found if run.shared])
    erased = [run.run_id for run in found if session.erases(run, shares_run=(run.run_id, session.owner) in shared)]
    await runs.mark_erased(tx, erased)
    await purge_queue.add(tx, erased, PurgeScope.TEXT)
    async for event_id, event in stored_event_edits.find_parked(tx, RunRecorded, containing=session.session_id):
        await redact(tx, event)
        await stored_event_edits.replace_parked(tx, event_id, event)


async def redact(tx: Transaction, event: RunRecorded) -> None:
    """Removes the step text from a `RunRecorded` event if its session was deleted. Its usage can still be replayed."""
    deleted = await deleted_sessions.find_for_runs(tx, [(event.run.run_id, event.run.session_id)])
    if any(session.owner == event.run.owner for _, session in deleted):
        for step in event.run.steps:
            for part in ("input", "output", "messages"):
                step.ClearField(part)


async def erase_user(tx: Transaction, user: str) -> int:
    """Erases a batch of the user's runs or of the feedback that they gave. Their usage leaves the tenant's sums."""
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
    return await feedback.delete_given_by(tx, user) or await purge_queue.delete_owned_rows(tx, user)
