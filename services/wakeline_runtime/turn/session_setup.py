"""Begins a turn in its session: finds or makes that, settles what the turn runs with, and appends its input."""

import contextlib
import copy
from datetime import UTC, datetime

from google.protobuf.field_mask_pb2 import FieldMask

import wakeline
from wakeline.history.v1 import service_pb2 as history_pb2
from wakeline.history.v1.entry_pb2 import Entry
from wakeline.history.v1.rendering_pb2 import CONTEXT_FORMAT_CHAT_COMPLETIONS
from wakeline.history.v1.session_pb2 import Session, SessionSettings
from wakeline_chassis.errors import InvalidArgument
from wakeline_runtime import prompts
from wakeline_runtime.config.profiles import Agents, Profile
from wakeline_runtime.errors import TurnFailed
from wakeline_runtime.executions import launch_settings
from wakeline_runtime.store import turns
from wakeline_runtime.transcript import entries as transcript
from wakeline_runtime.transcript import trajectory_steps
from wakeline_runtime.turn.transcript_writer import Journal
from wakeline_runtime.workspaces.paths import check_path


async def open_turn(journal: Journal, agents: Agents, profile: Profile) -> None:
    ledger, execution = journal.ledger, journal.ledger.execution
    session = await ledger.retry_on_outage(lambda: _session(journal))
    if ledger.run.number > 1:
        _follow_settings(journal, agents, profile, session.settings)
    # What a new session must hold, not what it does: its owner can write to it as soon as it exists.
    if ledger.run.number == 1 and execution.makes_session:
        session.checkpoint_id = session.source_checkpoint_id
        session.head_position = session.head_position if session.checkpoint_id else 0

    entries = [await ledger.read(lambda tx: turns.message(tx, ledger.run)) or Entry()]
    if instructions := await _missing_instructions(journal, profile, session):
        entries.insert(0, transcript.of_instructions(ledger.run, instructions))
    ledger.record(
        model=ledger.run.model or profile.model,
        steps=[trajectory_steps.told(each, datetime.now(UTC)) for each in entries],
    )
    ledger.change(
        first_position=session.head_position + 1,
        head_position=session.head_position,
        head_checkpoint_id=session.checkpoint_id,
        settled_position=session.head_position,
        settled_checkpoint_id=session.checkpoint_id,
    )
    await journal.append(entries)


async def _session(journal: Journal) -> Session:
    execution, run, history = journal.ledger.execution, journal.ledger.run, journal.client.history
    settings = launch_settings.session_settings(execution.settings)
    if run.number == 1 and execution.makes_session:
        return await _new_session(journal, settings)
    session = (await history.GetSession(history_pb2.GetSessionRequest(session_id=execution.session_id))).session
    # So that later turns, and forks, go on with what the launch chose.
    paths = [
        f"settings.{field.name}"
        for field, value in settings.ListFields()
        if getattr(session.settings, field.name) != value
    ]
    if session.settings.effort and settings.model and not settings.effort:
        paths.append("settings.effort")
    if run.number == 1 and paths:
        update = history_pb2.UpdateSessionRequest(
            session_id=execution.session_id,
            request_id=run.run_id,
            update_mask=FieldMask(paths=paths),
            settings=settings,
        )
        # An earlier attempt made it, and its owner has changed the session since.
        with contextlib.suppress(wakeline.AlreadyExists):
            await history.UpdateSession(update)
    return session


async def _new_session(journal: Journal, settings: SessionSettings) -> Session:
    execution, history = journal.ledger.execution, journal.client.history
    name = f"Review of {execution.pull_request}"[:256] if execution.task_id else ""
    labels = {"task": execution.task_id} if execution.task_id else {"execution": execution.execution_id}
    if execution.source_session_id:
        fork = history_pb2.ForkSessionRequest(
            session_id=execution.session_id,
            source_session_id=execution.source_session_id,
            checkpoint_id=execution.source_checkpoint_id,
            name=name,
            settings=settings,
            labels=labels,
        )
        with contextlib.suppress(wakeline.NotFound):
            return (await history.ForkSession(fork)).session
    new = history_pb2.CreateSessionRequest(session_id=execution.session_id, name=name, settings=settings, labels=labels)
    return (await history.CreateSession(new)).session


def _follow_settings(journal: Journal, agents: Agents, profile: Profile, session: SessionSettings) -> None:
    """Its owner may have changed them since the last turn."""
    ledger, settings = journal.ledger, copy.copy(journal.ledger.execution.settings)
    if not profile.is_acp:
        model, effort = launch_settings.model_of(session, profile), session.effort or next(iter(profile.efforts), "")
        if model not in profile.models:
            raise TurnFailed("MODEL_NOT_ALLOWED", f"The session names the model {model}, and the profile does not.")
        if effort and effort not in profile.efforts:
            raise TurnFailed("EFFORT_NOT_ALLOWED", f"The session names the effort {effort}, and the profile does not.")
        ledger.change(**agents.pin(model, effort))
    if settings.HasField("workspace") and (path := launch_settings.workspace_of(session).path):
        try:
            path = check_path(path)
        except InvalidArgument as fault:
            raise TurnFailed("WORKSPACE_INVALID", f"In the session's settings, {fault.message}") from None
        if path != settings.workspace.path:
            settings.workspace.path = path
            ledger.change_execution(settings=settings, has_workspace=False)


async def _missing_instructions(journal: Journal, profile: Profile, session: Session) -> str | None:
    """A session keeps the instructions that it came with. Only a task's or a profile's own are added to them."""
    is_required = journal.has_task or bool(profile.instructions)
    wanted = prompts.instructions(profile, has_task=journal.has_task).text
    if profile.is_acp and not is_required:
        return None
    if not session.head_position:
        return wanted
    request = history_pb2.RenderContextRequest(
        session_id=session.session_id,
        checkpoint_id=session.checkpoint_id,
        format=CONTEXT_FORMAT_CHAT_COMPLETIONS,
        max_entries=1,
    )
    messages = (await journal.ledger.retry_on_outage(lambda: journal.client.render(request))).arguments()["messages"]
    present = [message["content"] for message in messages if message["role"] == "system"]
    return wanted if not present or (is_required and wanted not in present) else None
