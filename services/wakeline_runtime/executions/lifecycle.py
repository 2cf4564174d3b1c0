"""The status transitions of an execution and its turns. The caller must hold the lock on the execution's row."""

import copy
import uuid
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any, Unpack

from wakeline.history.v1.entry_pb2 import Entry, Media, Part
from wakeline.runtime.v1 import execution_pb2 as pb
from wakeline.runtime.v1.events_pb2 import RunEnded, RunRecorded
from wakeline.runtime.v1.execution_pb2 import ExecutionError, ExecutionEvent, ExecutionStatus
from wakeline.trajectory.v1.run_pb2 import RunRecord
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.protobuf_conversion import digest, timestamp
from wakeline_chassis.telemetry import traces
from wakeline_runtime import prompts
from wakeline_runtime.config.agents_schema import PinnedModel, Profile
from wakeline_runtime.executions import launch_settings, permissions
from wakeline_runtime.store import event_log, quotas, turns
from wakeline_runtime.store.event_text import input_preview, prompt_of, truncate
from wakeline_runtime.store.queries import executions, runs
from wakeline_runtime.store.records import PENDING, READY, STARTING, Execution, Run, TurnResult, child_run_id, stopped
from wakeline_runtime.transcript import entries
from wakeline_runtime.transcript.attachments import name_of

# The kinds of background work. All but the last have an execution id as their subject.
# Runs the execution's next turn, or ends the execution after its idle timeout.
TURN_WORK = "execution"
# The same for a replay's execution. It takes none of a replica's slots for other turns, and a replica of a release
# without replays, which would run its tools, never claims it.
REPLAY_TURN_WORK = "replay_execution"
# Ends the execution if it is still running after a stop's grace period.
FORCED_STOP_WORK = "forced_stop"
# Removes the execution's private folders.
CLEANUP_WORK = "tidying"
# Creates the execution's session, if the execution ended before its first turn did so.
SESSION_CREATION_WORK = "session_creation"
# Deletes a child execution's session, after its parent's was deleted.
SESSION_DELETION_WORK = "session_deletion"
# Drives a replay. Its subject is the replay's id.
REPLAY_WORK = "replay"

_RUN_IDENTITY = ("owner", "session_id", "execution_id", "replay_id")
_PARENT_ENDED = ExecutionError(reason="EXECUTION_ENDED", message="The parent run ended first.")
_NOT_REACHED = ExecutionError(reason="EXECUTION_ENDED", message="The execution ended before this turn began.")


def turn_work(execution: Execution) -> str:
    return REPLAY_TURN_WORK if execution.replay_id else TURN_WORK


def input_digest(prompt: str, attachments: Sequence[Media], result_schema: str = "") -> bytes:
    schema = [Part(json=result_schema)] if result_schema else []
    return digest(Entry(parts=[Part(text=prompt), *(Part(media=media) for media in attachments), *schema]))


async def add_turn(
    tx: Transaction,
    execution: Execution,
    input_id: str,
    prompt: str,
    attachments: Sequence[Media],
    result_schema: str = "",
    **model: Unpack[PinnedModel],
) -> Run:
    run = _next_run(execution, input_id, input_digest(prompt, attachments, result_schema), result_schema, model)
    message = entries.input_entry(run, prompt, attachments)
    message.written_by = tx.caller.user_other_than(execution.owner)
    return await _queue_turn(tx, execution, run, message, input_preview(message, map(name_of, attachments)))


async def add_repeated_turn(
    tx: Transaction, execution: Execution, prompt: Sequence[Part], result_schema: str, **model: Unpack[PinnedModel]
) -> Run:
    """Queues a replay's turn. Its prompt is the source's part for part, so it already asks for the result's schema."""
    run = _next_run(execution, uuid.uuid4().hex, b"", result_schema, model)
    message = entries.prompt_entry(run, prompt)
    return await _queue_turn(tx, execution, run, message, input_preview(message))


def _next_run(execution: Execution, input_id: str, of_input: bytes, result_schema: str, model: PinnedModel) -> Run:
    return Run(
        uuid.uuid4().hex,
        execution.execution_id,
        execution.turns + 1,
        input_id,
        input_digest=of_input,
        result_schema=result_schema,
        traceparent=traces.traceparent(),
        queued_after=execution.last_sequence,
        **model,
    )


async def _queue_turn(tx: Transaction, execution: Execution, run: Run, message: Entry, preview: pb.Input) -> Run:
    number = run.number
    await turns.add(tx, run, message, preview)
    if execution.status == READY or number == 1:
        await event_log.add(tx, execution, [_status_event(PENDING)], turns=number, status=PENDING, idle_deadline=None)
        tx.schedule(turn_work(execution), execution.execution_id)
    else:
        await event_log.add(tx, execution, [ExecutionEvent(run_id=run.run_id, input_queued=preview)], turns=number)
    return run


async def start_turn(tx: Transaction, execution: Execution, run: Run, profile: Profile | None) -> tuple[Execution, Run]:
    # Use this replica's clock, not the database's, because the turn's steps are timed by it.
    now = datetime.now(UTC)
    message = await turns.message(tx, run) or Entry()
    turn_started = pb.TurnStarted(input_id=run.input_id, prompt=prompt_of(message), sent_by=message.written_by)
    started = ExecutionEvent(run_id=run.run_id, turn_started=turn_started)
    execution = await event_log.add(
        tx,
        execution,
        [_status_event(STARTING), started],
        status=STARTING,
        awaits_slot=False,
        start_time=execution.start_time or now,
        error=None,
    )
    known = {"agent_version": prompts.agent_version(profile), "tier": profile.tier} if profile else {}
    _emit_run_started(tx, execution, run, start_time=now, **known)
    return execution, await runs.update(tx, run, start_time=now)


async def start_child(
    tx: Transaction, parent: Execution, parent_run: Run, name: str, prompt: str, profile: Profile
) -> tuple[Execution, Run]:
    """Creates a child execution with the parent's model, and starts its only turn. No worker is scheduled for it."""
    settings = copy.copy(parent.settings)
    settings.ClearField("workspace")
    settings.parent_run_id, settings.end_when_idle = parent_run.run_id, True
    execution = Execution(
        execution_id=uuid.uuid4().hex,
        owner=parent.owner,
        session_id=uuid.uuid4().hex,
        profile=parent.profile,
        settings=settings,
        mcp_mode=parent.mcp_mode,
        create_time=tx.now,
        pull_request=parent.pull_request,
        is_child=True,
        replay_id=parent.replay_id,
        source_run_id=parent.source_run_id,
        turns=1,
    )
    pinned = {column: getattr(parent_run, column) for column in PinnedModel.__annotations__}
    run = Run(child_run_id(parent_run, name), execution.execution_id, 1, name, input_digest(prompt, ()), **pinned)
    message = entries.input_entry(run, prompt, ())
    await executions.insert_new(tx, execution)
    await turns.add(tx, run, message, input_preview(message))
    return await start_turn(tx, execution, run, profile)


async def lock_descendants(tx: Transaction, execution: Execution) -> list[Execution]:
    """Locks the executions of the child runs that an execution's task needed, and those of their children."""
    if not (execution.task_id or execution.replay_id or execution.is_child):
        return []
    found = await turns.descendants(tx, await runs.get(tx, execution_id=execution.execution_id, number=1))
    return [await executions.get(tx, execution_id=run.execution_id, lock=True) for run in found]


async def finish_turn(tx: Transaction, execution: Execution, result: TurnResult, *, idle_seconds: float) -> Execution:
    run, *waiting = await turns.unfinished(tx, execution)
    status = result.next_status(execution, more_turns=bool(waiting))
    new_events = await _end_run(tx, execution, run, result)
    answer, is_truncated = truncate(result.answer)
    outcome: dict[str, Any] = {"last_answer": answer, "last_answer_truncated": is_truncated} if answer else {}
    if status not in (PENDING, READY):
        execution = await event_log.add(tx, execution, new_events, exit_code=result.exit_code, **outcome)
        return await end(tx, execution, status, execution.stop or result.error)
    due = tx.now + timedelta(seconds=idle_seconds) if status == READY else None
    new_events.append(_status_event(status, result.error))
    execution = await event_log.add(
        tx, execution, new_events, status=status, error=result.error, idle_deadline=due, **outcome
    )
    tx.schedule(turn_work(execution), execution.execution_id, due)
    await _wake_next(tx)
    return execution


async def end(
    tx: Transaction, execution: Execution, status: ExecutionStatus.ValueType, error: ExecutionError | None = None
) -> Execution:
    """Ends an execution permanently, and stops all its unfinished turns."""
    new_events = []
    for run in await turns.unfinished(tx, execution):
        uses_error = error and (run.start_time or status == pb.EXECUTION_STATUS_STOPPED)
        new_events += await _end_run(tx, execution, run, stopped(error if error and uses_error else _NOT_REACHED))
    execution = await event_log.add(
        tx,
        execution,
        [*new_events, _status_event(status, error)],
        status=status,
        error=error,
        end_time=datetime.now(UTC),
        awaits_slot=False,
        commands=execution.commands + 1,
    )
    if execution.settings.HasField("workspace"):
        tx.schedule(CLEANUP_WORK, execution.execution_id)
    if execution.replay_id and not execution.is_child:
        tx.schedule(REPLAY_WORK, execution.replay_id)
    await _wake_next(tx)
    return execution


def _status_event(status: ExecutionStatus.ValueType, error: ExecutionError | None = None) -> ExecutionEvent:
    return ExecutionEvent(status_changed=pb.StatusChanged(status=status, error=error))


def emit_trajectory(tx: Transaction, execution: Execution, run: Run, part: RunRecord) -> None:
    """Emits part of a run's trajectory. Each part names its owner: any may arrive first, even after an erasure."""
    identity: dict[str, Any] = {name: getattr(execution, name) for name in _RUN_IDENTITY}
    identity["source_run_id"] = "" if execution.is_child else execution.source_run_id
    root_run_id = run.run_id.partition(".")[0] if execution.is_child else ""
    event = RunRecorded(run=RunRecord(run_id=run.run_id, root_run_id=root_run_id, **identity))
    event.run.MergeFrom(part)
    tx.emit(event)


def emit_run_ended(tx: Transaction, execution: Execution, run: Run) -> None:
    tx.emit(
        RunEnded(
            run_id=run.run_id,
            execution_id=execution.execution_id,
            task_id=execution.task_id if run.number == 1 else "",
            termination=run.termination,
            owner=execution.owner,
        )
    )


def _emit_run_started(tx: Transaction, execution: Execution, run: Run, **part: Any) -> None:
    first_part = RunRecord(
        parent_run_id=execution.settings.parent_run_id,
        task_id=execution.task_id,
        pull_request=execution.pull_request,
        name=run.input_id if execution.is_child else "",
        agent_id=execution.profile,
        labels=launch_settings.labels(execution.settings),
        **part,
    )
    emit_trajectory(tx, execution, run, first_part)


async def _end_run(tx: Transaction, execution: Execution, run: Run, result: TurnResult) -> list[ExecutionEvent]:
    now = datetime.now(UTC)
    if not run.start_time:
        _emit_run_started(tx, execution, run, start_time=now)
    # The deepest go first, so that each is ended once.
    for child in reversed(await lock_descendants(tx, execution)):
        if not child.end_time:
            await end(tx, child, pb.EXECUTION_STATUS_STOPPED, _PARENT_ENDED)
    if _is_input_in_session(run) or execution.is_child or (execution.task_id and run.number == 1):
        # The publisher keeps a task's prompt, and a child's is made from its parent's session.
        await turns.drop_message(tx, run)
    elif await _lacks_session(tx, execution):
        tx.schedule(SESSION_CREATION_WORK, execution.execution_id)
    await runs.update(tx, run, termination=result.termination, pending=None, unsent_record=None)
    if run.unsent_record:
        emit_trajectory(tx, execution, run, run.unsent_record)
    last = RunRecord(end_time=timestamp(now), termination=result.termination, step_total=run.step_total)
    emit_trajectory(tx, execution, run, last)
    # A subscriber may act on the end of a run, which would be a side effect of a replay.
    if not execution.replay_id:
        emit_run_ended(tx, execution, replace(run, termination=result.termination))
    ended = pb.TurnEnded(termination=result.termination, answer=result.answer, error=result.error)
    unanswered = await permissions.cancel_waiting(tx, execution) if run.start_time else []
    # After a forced stop the replica cannot withdraw the text that it streamed, so that is done here.
    withdrawn = ExecutionEvent(run_id=run.run_id, text_withdrawn=pb.TextWithdrawn(message_id=run.open_message))
    return [
        *([withdrawn] if run.open_message else []),
        *unanswered,
        ExecutionEvent(run_id=run.run_id, turn_ended=ended),
    ]


def _is_input_in_session(run: Run) -> bool:
    unsent = run.pending.entries if run.pending else ()
    return bool(run.first_position) and all(entry.entry_id != entries.prompt_id(run) for entry in unsent)


async def _lacks_session(tx: Transaction, execution: Execution) -> bool:
    first = await runs.get(tx, execution_id=execution.execution_id, number=1)
    return execution.makes_session and not first.first_position


async def _wake_next(tx: Transaction) -> None:
    if woken := await quotas.wake_next_waiting(tx):
        tx.schedule(turn_work(woken), woken.execution_id)
