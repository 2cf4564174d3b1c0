"""Erases executions when their session is deleted or their owner is erased."""

import copy

from wakeline.history.v1.events_pb2 import SessionDeleted
from wakeline.publisher.v1.events_pb2 import TaskRequested
from wakeline.runtime.v1.execution_pb2 import ExecutionError
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.events import stored_event_edits
from wakeline_runtime.executions import launch_settings, lifecycle, resume_and_stop
from wakeline_runtime.store import event_log, queries, replays, request_snapshots, turns
from wakeline_runtime.store.queries import executions
from wakeline_runtime.store.records import SESSION_DELETED, Execution

# A placeholder, because a task request without a prompt is invalid.
_NO_PROMPT = "The prompt was deleted with its session."
_STOPPED_AT_ONCE = 20
_ERASED_AT_ONCE = 200
_ERASED = ExecutionError(reason="OWNER_ERASED", message="The execution's owner was erased.")


async def erase_session(tx: Transaction, deleted: SessionDeleted) -> None:
    for execution in await queries.lock_of_session(tx, deleted.session_id, deleted.owner):
        if not execution.end_time:
            execution = await resume_and_stop.force_stop(tx, execution, SESSION_DELETED)
        await erase_text(tx, execution)


async def erase_text(tx: Transaction, execution: Execution) -> None:
    """Erases the user text of an execution that has ended. Ending it has already scheduled its folders' removal."""
    await _erase_own_text(tx, execution)
    for child in await lifecycle.lock_descendants(tx, execution):
        if not child.erased:
            await _erase_own_text(tx, child)
            tx.schedule(lifecycle.SESSION_DELETION_WORK, child.execution_id)


async def _erase_own_text(tx: Transaction, execution: Execution) -> None:
    error = execution.error
    if error and error != SESSION_DELETED:
        error = ExecutionError(reason=error.reason)
    settings = copy.copy(execution.settings)
    for key in settings.metadata.keys() - launch_settings.labels(settings).keys():
        del settings.metadata[key]
    # The digests go too, because each would confirm a guess at a prompt.
    await executions.update(
        tx,
        execution,
        erased=True,
        settings=settings,
        last_answer="",
        last_answer_truncated=None,
        error=error,
        stop=None,
        launch_digest=b"",
    )
    await turns.erase_inputs(tx, execution)
    await event_log.erase_text(tx, execution)
    await request_snapshots.erase(tx, execution)
    if execution.replay_id:
        await replays.erase_arguments(tx, execution)
    if execution.task_id:
        async for event_id, event in stored_event_edits.find_parked(tx, TaskRequested, containing=execution.task_id):
            await redact(tx, event)
            await stored_event_edits.replace_parked(tx, event_id, event)


async def redact(tx: Transaction, task: TaskRequested) -> None:
    """Removes the prompt from a parked task request, if its execution was launched and the session is deleted."""
    if await queries.is_request_erased(tx, task.task_id, task.request_id, task.owner):
        task.prompt = _NO_PROMPT


async def erase_user(tx: Transaction, user: str) -> int:
    """Deletes one of a user's replays, or stops or deletes a batch of their executions. Returns 0 when none is left."""
    if replay_id := await replays.delete_one_owned_by(tx, user):
        await tx.unschedule(lifecycle.REPLAY_WORK, replay_id)
        return 1
    if unended := await queries.lock_unended_of_owner(tx, user, limit=_STOPPED_AT_ONCE):
        for execution in unended:
            await resume_and_stop.force_stop(tx, execution, _ERASED)
        return len(unended)

    return await queries.delete_owned_by(tx, user, limit=_ERASED_AT_ONCE)
