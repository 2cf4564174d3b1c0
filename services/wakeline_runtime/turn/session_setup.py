"""Starts a turn in its session: finds or creates the session, applies its settings, and appends the turn's input."""

import contextlib
import copy

from google.protobuf.field_mask_pb2 import FieldMask

import wakeline
from wakeline._replay_sessions import REPLAY_LABEL
from wakeline.history.v1 import service_pb2 as history_pb2
from wakeline.history.v1.entry_pb2 import Entry
from wakeline.history.v1.session_pb2 import Session, SessionSettings
from wakeline_chassis.errors import InvalidArgument
from wakeline_runtime import prompts
from wakeline_runtime.config.agents_schema import Agents, Profile
from wakeline_runtime.errors import TurnFailed
from wakeline_runtime.executions import launch_settings
from wakeline_runtime.store import turns
from wakeline_runtime.transcript import trajectory_steps
from wakeline_runtime.transcript.entries import Briefing, briefed_entry
from wakeline_runtime.turn.instructions import new_instructions
from wakeline_runtime.turn.state import TurnState
from wakeline_runtime.turn.transcript_writer import TranscriptWriter
from wakeline_runtime.workspaces.paths import check_path


async def open_turn(
    transcript: TranscriptWriter, agents: Agents, profile: Profile, briefing: Briefing | None = None
) -> None:
    store, state, execution = transcript.store, transcript.state, transcript.state.execution
    session = await store.retry_on_outage(lambda: _session(transcript))
    if state.run.number > 1:
        _apply_session_settings(state, agents, profile, session.settings)
    # Expect a new session's initial head, not its current one: its owner can write to it as soon as it exists.
    if state.run.number == 1 and execution.makes_session:
        session.checkpoint_id = session.source_checkpoint_id
        session.head_position = session.head_position if session.checkpoint_id else 0

    entries = [await store.read(lambda tx: turns.message(tx, state.run)) or Entry()]
    default = prompts.REVIEW_WITH_TOOLS if state.has_task else prompts.GENERAL
    wanted = briefing.instructions if briefing else prompts.instructions(profile, default)
    if instructions := await new_instructions(transcript, profile, wanted.text, session.checkpoint_id):
        entries.insert(0, instructions)
    state.open_in_session(session.head_position, session.checkpoint_id, model=state.run.model or profile.model)
    state.record_steps(*(trajectory_steps.input_step(each) for each in entries))
    if briefing:
        entries[-1] = briefed_entry(entries[-1], briefing)
        if briefing.context:
            state.record_steps(trajectory_steps.context_step(entries[-1], briefing.start))
    await transcript.append(entries)
    if instructions and instructions.replaced_positions:
        await store.retry_on_outage(lambda: _settle_instructions(transcript))


async def _settle_instructions(transcript: TranscriptWriter) -> None:
    """Makes a summary that precedes the turn's first reply use the turn's instructions, and not the replaced ones."""
    run = transcript.state.run
    async for entry in transcript.client.entries(
        transcript.session_id, checkpoint_id=run.head_checkpoint_id, start_position=run.first_position, limit=1
    ):
        transcript.state.settle_up_to(entry.position, entry.checkpoint_id)


async def _session(transcript: TranscriptWriter) -> Session:
    execution, run, history = transcript.state.execution, transcript.state.run, transcript.client.history
    settings = launch_settings.session_settings(execution.settings)
    if run.number == 1 and execution.makes_session:
        return await _new_session(transcript, settings)
    session = (await history.GetSession(history_pb2.GetSessionRequest(session_id=execution.session_id))).session
    # Store the launch's choices in the session, so that later turns and forks use them.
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
        # AlreadyExists means that an earlier attempt made this update, and the owner has changed the session since.
        with contextlib.suppress(wakeline.AlreadyExists):
            await history.UpdateSession(update)
    return session


async def _new_session(transcript: TranscriptWriter, settings: SessionSettings) -> Session:
    execution, history = transcript.state.execution, transcript.client.history
    part = f", {transcript.state.run.run_id.partition('.')[2]}" if execution.is_child else ""
    name = f"Review of {execution.pull_request}{part}"[:256] if execution.pull_request else ""
    labels = {"task": execution.task_id} if execution.task_id else {"execution": execution.execution_id}
    labels |= {REPLAY_LABEL: execution.replay_id} if execution.replay_id else {}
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


def _apply_session_settings(state: TurnState, agents: Agents, profile: Profile, session: SessionSettings) -> None:
    """Applies the session's model, effort and workspace, which its owner may have changed since the last turn."""
    settings = copy.copy(state.execution.settings)
    if not profile.is_acp:
        model, effort = launch_settings.model_of(session, profile), session.effort or next(iter(profile.efforts), "")
        if model not in profile.models:
            raise TurnFailed("MODEL_NOT_ALLOWED", f"The session names the model {model}, and the profile does not.")
        if effort and effort not in profile.efforts:
            raise TurnFailed("EFFORT_NOT_ALLOWED", f"The session names the effort {effort}, and the profile does not.")
        state.pin_model(agents.pin(model, effort))
    if settings.HasField("workspace") and (path := launch_settings.workspace_of(session).path):
        try:
            path = check_path(path)
        except InvalidArgument as problem:
            raise TurnFailed("WORKSPACE_INVALID", f"In the session's settings, {problem.message}") from None
        if path != settings.workspace.path:
            settings.workspace.path = path
            state.switch_workspace(settings)
