"""Starts one run of a replay: copies the source's session from before its prompt, and launches an execution on it."""

import uuid
from dataclasses import dataclass
from typing import Any

import wakeline
from wakeline._entry_text_and_media import batches
from wakeline._replay_sessions import REPLAY_LABEL
from wakeline.history.v1.service_pb2 import AppendEntriesRequest, CreateSessionRequest, ForkSessionRequest
from wakeline.history.v1.session_pb2 import SessionSettings
from wakeline.runtime.v1.execution_pb2 import ExecutionError, Workspace
from wakeline.runtime.v1.service_pb2 import LaunchSettings
from wakeline_chassis.errors import InvalidArgument
from wakeline_chassis.retry import OUTAGE_ERRORS
from wakeline_chassis.telemetry import logs
from wakeline_chassis.work.lease import Lease
from wakeline_runtime.config.agents_schema import PUBLISHER, TASK_REPOSITORY, Agents, ModelChoice, Profile
from wakeline_runtime.executions import admission, launch_settings, lifecycle
from wakeline_runtime.replays import reasons
from wakeline_runtime.replays.reasons import Skipped
from wakeline_runtime.replays.review_source import as_review
from wakeline_runtime.replays.source_reader import SessionSource, SourceInput, StepSource, open_source
from wakeline_runtime.store import replays
from wakeline_runtime.store.queries import executions
from wakeline_runtime.store.records import Execution
from wakeline_runtime.store.replay_records import RUNNING, SKIPPED, Replay, ReplayRun
from wakeline_runtime.tools.publisher_tool_names import SUBMIT_REVIEW

_MAX_NAME_CHARS = 256


@dataclass(frozen=True, slots=True)
class RunStarter:
    agents: Agents
    client: wakeline.AsyncClient

    async def start(self, lease: Lease, replay: Replay, replayed: ReplayRun) -> None:
        """Launches the run's execution, or marks the run as skipped. Every step before that can be repeated."""
        key = {"replay_id": replay.replay_id, "source_run_id": replayed.source_run_id}
        try:
            source = await open_source(lease.database, self.client, lease.tenant, replayed)
            if review := await as_review(source):
                given = await review.input(self.client, lease.tenant, replay, replayed.session_id)
            else:
                given = await source.input()
            settings = self._settings(lease.tenant, replay, source, given)
            await self._make_session(lease.tenant, replay, replayed, given)
        except (*OUTAGE_ERRORS, wakeline.Unauthenticated):
            raise
        except Exception as error:
            async with lease.transaction() as tx:
                await replays.update_run(tx, **key, status=SKIPPED, skip_reason=_why_skipped(error))
            return

        async with lease.transaction() as tx:
            # The replay may have been cancelled meanwhile, or the source erased.
            if not await replays.replay_runs.find(
                tx, lock=True, **key, status=RUNNING, execution_id="", discarded=False
            ):
                return
            execution = Execution(
                execution_id=uuid.uuid4().hex,
                owner=replay.owner,
                session_id=replayed.session_id,
                makes_session=False,
                pull_request=given.pull_request,
                create_time=tx.now,
                replay_id=replay.replay_id,
                source_run_id=replayed.source_run_id,
                **launch_settings.columns(settings),
            )
            await executions.insert_new(tx, execution)
            model = self.agents.pin(ModelChoice.parse(settings.model), settings.effort)
            run = await lifecycle.add_repeated_turn(tx, execution, given.prompt, given.result_schema, **model)
            await replays.update_run(tx, **key, execution_id=execution.execution_id, run_id=run.run_id)

    def _settings(
        self, tenant: str, replay: Replay, source: SessionSource | StepSource, given: SourceInput
    ) -> LaunchSettings:
        profile = current_profile(self.agents, tenant, replay)
        if profile is None:
            raise Skipped(reasons.PROFILE_CHANGED)
        media = [part.media for part in given.prompt if part.HasField("media")]
        try:
            admission.check_attachments(self.agents, profile, replay.model, "", media, "attachments")
        except InvalidArgument:
            raise Skipped(reasons.ATTACHMENT_UNSUPPORTED) from None
        past = source.execution if isinstance(source, SessionSource) else None
        settings = LaunchSettings(
            profile=replay.profile,
            model=replay.model,
            effort=replay.effort,
            mcp_mode=replay.mcp_mode or (past.mcp_mode if past and past.mcp_mode in profile.modes else ""),
            end_when_idle=True,
        )
        needs_workspace = self.agents.needs_workspace(profile)
        # The workspace is always private, because an MCP server's process can write to it.
        if given.pull_request and profile.checkout:
            settings.workspace.repository_id = TASK_REPOSITORY
        elif needs_workspace and past and self.agents.repository(tenant, past.settings.workspace.repository_id):
            settings.workspace.CopyFrom(Workspace(repository_id=past.settings.workspace.repository_id))
        settings = launch_settings.with_defaults(settings, profile, SessionSettings(), needs_workspace=needs_workspace)
        if given.pull_request and not profile.allows(settings.mcp_mode, PUBLISHER, SUBMIT_REVIEW):
            raise Skipped(reasons.PROFILE_CANNOT_REVIEW)
        return settings

    async def _make_session(self, tenant: str, replay: Replay, replayed: ReplayRun, given: SourceInput) -> None:
        history = self.client.acting_for(tenant).history
        common: dict[str, Any] = {
            "session_id": replayed.session_id,
            "owner": replay.owner,
            "name": f"Replay of {replayed.source_run_id}"[:_MAX_NAME_CHARS],
            "labels": {REPLAY_LABEL: replay.replay_id},
            # A fork would otherwise inherit the path of the source's folder.
            "settings": launch_settings.session_settings(LaunchSettings(workspace=Workspace(ephemeral=True))),
        }
        if given.checkpoint_id:
            common |= {"source_session_id": replayed.source_session_id, "checkpoint_id": given.checkpoint_id}
            await history.ForkSession(ForkSessionRequest(**common))
            return
        await history.CreateSession(CreateSessionRequest(**common))
        for batch in batches(given.entries):
            await history.AppendEntries(AppendEntriesRequest(session_id=replayed.session_id, entries=batch))


def current_profile(agents: Agents, tenant: str, replay: Replay) -> Profile | None:
    """Returns the replay's profile, unless the agents file has changed so that it does not fit the replay."""
    profile = agents.for_tenant(tenant).get(replay.profile)
    if profile is None or ModelChoice.parse(replay.model) not in profile.models:
        return None
    return profile if replay.effort in ("", *profile.efforts) and replay.mcp_mode in ("", *profile.modes) else None


def _why_skipped(error: Exception) -> ExecutionError:
    match error:
        case Skipped():
            return error.why
        case wakeline.NotFound():
            return reasons.SOURCE_ERASED
        case wakeline.WakelineError():
            return ExecutionError(reason=error.reason, message="Another service refused to give or to store the input.")
    bug = logs.unexpected(error)
    return ExecutionError(reason=bug.reason, message=bug.message)
