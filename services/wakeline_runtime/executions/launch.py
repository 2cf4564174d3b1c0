"""Validates a Launch request, and creates the execution."""

import uuid
from dataclasses import dataclass
from datetime import datetime

import wakeline
from wakeline._replay_sessions import REPLAY_LABEL
from wakeline.history.v1.service_pb2 import GetSessionRequest
from wakeline.history.v1.session_pb2 import Session
from wakeline.publisher.v1.service_pb2 import GetTaskRequest
from wakeline.publisher.v1.task_pb2 import Task
from wakeline.runtime.v1.service_pb2 import LaunchRequest, LaunchSettings
from wakeline.trajectory.v1.service_pb2 import GetRunRequest
from wakeline_chassis.database.database import Database
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.errors import InvalidArgument, PermissionDenied
from wakeline_chassis.identity.caller import Caller
from wakeline_chassis.protobuf_conversion import digest
from wakeline_chassis.services import GITHUB_PUBLISHER, SESSION_HISTORY, TRAJECTORY
from wakeline_runtime import errors
from wakeline_runtime.config import pricing
from wakeline_runtime.config.agents_schema import TASK_REPOSITORY, Agents, ModelChoice, Profile
from wakeline_runtime.executions import admission, launch_settings, lifecycle
from wakeline_runtime.executions.peer_errors import call_peer
from wakeline_runtime.results.validator import ResultValidator
from wakeline_runtime.store.queries import executions, runs
from wakeline_runtime.store.records import Execution, Run
from wakeline_runtime.workspaces.paths import check_path


@dataclass(frozen=True, slots=True)
class Launcher:
    database: Database
    agents: Agents
    client: wakeline.AsyncClient
    validator: ResultValidator
    allows_local_processes: bool

    async def launch(self, caller: Caller, request: LaunchRequest) -> tuple[Execution, Run]:
        """Creates an execution. A repeat gets the stored one, even if its profile, session or task is gone."""
        given = _given_settings(caller, request)
        async with self.database.transaction(caller) as tx:
            if earlier := await _find_repeat(tx, request):
                return earlier
            await admission.check_pending_limit(tx, self.agents)
        execution, settings = await self._prepare(caller, request, given, tx.now)
        # The input id is random, because a fixed one could collide with an id that the caller chooses later.
        input_id = uuid.uuid4().hex
        async with self.database.transaction(caller) as tx:
            if run := await insert_execution(tx, self.agents, execution, settings, input_id, request.result_schema):
                return execution, run
            if earlier := await _find_repeat(tx, request):
                return earlier
        raise errors.ExecutionExists

    async def validate(self, caller: Caller, request: LaunchRequest) -> None:
        """Raises what launching a new execution with this request would raise, and stores nothing."""
        given = _given_settings(caller, request)
        async with self.database.transaction(caller) as tx:
            if await executions.find(tx, execution_id=request.execution_id):
                raise errors.ExecutionExists
            await admission.check_pending_limit(tx, self.agents)
        await self._prepare(caller, request, given, tx.now)

    async def _prepare(
        self, caller: Caller, request: LaunchRequest, given: LaunchSettings, now: datetime
    ) -> tuple[Execution, LaunchSettings]:
        admission.check_prompt(given.prompt, given.attachments)
        profile = self.agents.for_tenant(caller.tenant).get(given.profile)
        if profile is None:
            raise errors.ProfileNotFound(given.profile)
        session, task = await self._session(caller, given), await self._task(caller, given)
        await self._check_parent(caller, given)
        await self.validator.check_schema(caller.tenant, request.result_schema, "result_schema")

        needs_workspace = self.agents.needs_workspace(profile)
        settings = launch_settings.with_defaults(given, profile, session.settings, needs_workspace=needs_workspace)
        settings.prompt = settings.prompt or task.prompt
        self._check_workspace(caller, settings, task)
        self._check_allowed(caller, settings, profile)
        admission.check_attachments(
            self.agents, profile, settings.model, settings.prompt, settings.attachments, "base.attachments"
        )
        if session.owner and given.owner not in ("", session.owner):
            raise InvalidArgument({"base.owner": "must be the session's owner"})
        execution = Execution(
            execution_id=request.execution_id,
            owner=caller.owner_for(given.owner or session.owner or task.owner, "base.owner"),
            session_id=given.session_id or uuid.uuid4().hex,
            makes_session=not given.session_id,
            pull_request=f"{task.repository}#{task.number}" if task.task_id else "",
            launch_digest=digest(request),
            **launch_settings.columns(settings),
            create_time=now,
        )
        return execution, settings

    async def _session(self, caller: Caller, given: LaunchSettings) -> Session:
        if not given.session_id:
            return Session()
        call = self._client_for(caller).history.GetSession(GetSessionRequest(session_id=given.session_id))
        session = (await call_peer(SESSION_HISTORY, call, errors.SessionNotFound)).session
        if REPLAY_LABEL in session.labels:
            raise errors.BelongsToReplay
        return session

    async def _task(self, caller: Caller, given: LaunchSettings) -> Task:
        if not given.task_id:
            return Task()
        call = self._client_for(caller).publisher.GetTask(GetTaskRequest(task_id=given.task_id))
        return (await call_peer(GITHUB_PUBLISHER, call, errors.TaskNotFound)).task

    async def _check_parent(self, caller: Caller, given: LaunchSettings) -> None:
        """Checks that a member's parent run is their own. It may not have reached the trajectory service yet."""
        if not given.parent_run_id or caller.sees_whole_tenant:
            return
        async with self.database.transaction(caller) as tx:
            parent = await runs.find(tx, run_id=given.parent_run_id)
            if parent and await executions.find(tx, execution_id=parent.execution_id):
                return
        call = self._client_for(caller).trajectory.GetRun(GetRunRequest(run_id=given.parent_run_id))
        await call_peer(TRAJECTORY, call, errors.RunNotFound)

    def _check_workspace(self, caller: Caller, settings: LaunchSettings, task: Task) -> None:
        workspace = settings.workspace
        if workspace.path:
            workspace.path = check_path(workspace.path)
        elif task.task_id and workspace.repository_id in (TASK_REPOSITORY, str(task.repository_id)):
            workspace.repository_id = TASK_REPOSITORY
        elif workspace.repository_id and not self.agents.repository(caller.tenant, workspace.repository_id):
            raise errors.RepositoryNotFound(workspace.repository_id)

    def _check_allowed(self, caller: Caller, settings: LaunchSettings, profile: Profile) -> None:
        if settings.executor == "local" and self.agents.runs_processes(profile) and not self.allows_local_processes:
            raise errors.LocalProcessesNotAllowed
        if settings.model and self.agents.limits(caller.tenant).daily_budget is not None:
            pricing.check_priced(self.agents, ModelChoice.parse(settings.model))

    def _client_for(self, caller: Caller) -> wakeline.AsyncClient:
        return self.client.acting_for(caller.tenant, None if caller.sees_whole_tenant else caller.user)


async def insert_execution(
    tx: Transaction,
    agents: Agents,
    execution: Execution,
    settings: LaunchSettings,
    input_id: str,
    result_schema: str = "",
) -> Run | None:
    """Stores an execution with its first turn, and returns that turn's run. Returns None if it exists already."""
    if not await executions.insert_new(tx, execution):
        return None
    model = agents.pin(ModelChoice.parse(settings.model), settings.effort) if settings.model else {}
    return await lifecycle.add_turn(
        tx, execution, input_id, settings.prompt, settings.attachments, result_schema, **model
    )


def _given_settings(caller: Caller, request: LaunchRequest) -> LaunchSettings:
    given = launch_settings.merge_with_base(request)
    if given.task_id and not caller.sees_whole_tenant:
        raise PermissionDenied("Only an operator or the platform may launch an execution for a task.")
    return given


async def _find_repeat(tx: Transaction, request: LaunchRequest) -> tuple[Execution, Run] | None:
    execution = await executions.find(tx, execution_id=request.execution_id)
    if execution is None:
        return None
    if execution.erased:
        raise errors.ExecutionExists("The execution id was used for a launch whose session is deleted.")
    if execution.launch_digest != digest(request):
        raise errors.ExecutionExists
    return execution, await runs.get(tx, execution_id=execution.execution_id, number=1)
