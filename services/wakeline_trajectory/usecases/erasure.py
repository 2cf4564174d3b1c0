"""Erases an erased user's runs, and the text of a deleted session's runs."""

from wakeline.runtime.v1.events_pb2 import RunRecorded
from wakeline.trajectory.v1.events_pb2 import RunsDeleted
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.erasure.hooks import ErasureMustWait
from wakeline_chassis.events import stored_event_edits
from wakeline_chassis.identity.erasure_subject import ERASED_USER
from wakeline_trajectory.domain.run import DeletedSession
from wakeline_trajectory.store import bulk, deleted_sessions, feedback, purge_queue, runs, shared_runs
from wakeline_trajectory.store.purge_queue import PurgeScope
from wakeline_trajectory.usecases import manage_regression_sets
from wakeline_trajectory.usecases.delete_runs import follow_erased_text, lock_with_replays, unlist

_BATCH_SIZE = 200


async def erase_session(tx: Transaction, session: DeletedSession) -> None:
    """Makes the text of the session's runs unreadable at once. It is purged soon after."""
    # Runs are locked before the deletion is recorded, because writers take the two locks in that order.
    await lock_with_replays(tx, await _runs_naming(tx, session.session_id))
    # The deletion is not recorded for an erased user, because even a session's id must not remain.
    is_remembered = session.owner != ERASED_USER
    if is_remembered:
        session = await deleted_sessions.add(tx, session)
    ids = await _runs_naming(tx, session.session_id)
    found = (await runs.find(tx, ids)).values()
    shared = await shared_runs.users_among(tx, [(run.run_id, session.owner) for run in found if run.shared])
    erased = [run for run in found if session.erases(run, shares_run=(run.run_id, session.owner) in shared)]
    erased_ids = [run.run_id for run in erased]
    await runs.mark_erased(tx, erased_ids)
    await purge_queue.add(tx, erased_ids, PurgeScope.TEXT)
    await follow_erased_text(tx, erased)
    async for event_id, event in stored_event_edits.find_parked(tx, RunRecorded, containing=session.session_id):
        await redact(tx, event)
        await stored_event_edits.replace_parked(tx, event_id, event)


async def _runs_naming(tx: Transaction, session_id: str) -> set[str]:
    return {*await runs.of_session(tx, session_id), *await shared_runs.runs_of_session(tx, session_id)}


async def redact(tx: Transaction, event: RunRecorded) -> None:
    """Removes the step text from a `RunRecorded` event if its session was deleted. Its usage can still be replayed."""
    deleted = await deleted_sessions.find_for_runs(tx, [(event.run.run_id, event.run.session_id)])
    if any(session.owner == event.run.owner for _, session in deleted):
        for step in event.run.steps:
            for part in ("input", "output", "messages"):
                step.ClearField(part)


async def erase_user(tx: Transaction, user: str) -> int:
    """Erases a batch of the user's sets, runs or feedback. Their usage leaves the tenant's sums."""
    await bulk.disable_plan_cache(tx)
    if count := await manage_regression_sets.delete_one_of_owner(tx, user):
        return count
    if ids := await runs.ids_of_owner(tx, user, _BATCH_SIZE):
        await runs.lock(tx, ids)
        # Read under the lock, because a trace's owner can change as its spans arrive.
        owned = [run for run in (await runs.find(tx, ids)).values() if run.header.owner == user]
        await unlist(tx, owned)
        return len(ids)
    if ids := await runs.removed_ids_of_owner(tx, user, _BATCH_SIZE):
        return await purge_queue.delete_run_rows(tx, ids)
    if ids := await shared_runs.runs_of_user(tx, user, _BATCH_SIZE):
        # Any span of a trace may quote any other, so a trace that the user shares with others is deleted entirely.
        await runs.lock(tx, ids)
        shared_ids = [run_id for run_id, _ in await shared_runs.users_among(tx, [(run_id, user) for run_id in ids])]
        await unlist(tx, (await runs.find(tx, shared_ids)).values())
        await runs.set_last_owner(tx, shared_ids, user)
        return len(ids)
    if count := await feedback.delete_given_by(tx, user) or await purge_queue.delete_owned_rows(tx, user):
        return count
    if await purge_queue.purge_batch(tx, replays_of=user):
        return 1
    if await stored_event_edits.is_type_in_outbox(tx, RunsDeleted):
        raise ErasureMustWait("RabbitMQ to take the events about the user's runs")
    return 0
