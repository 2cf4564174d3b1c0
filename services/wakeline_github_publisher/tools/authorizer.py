"""Authorizes each tool call against the policy and GitHub. A call can act only on its run token's task."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from typing import TypeVar

from google.protobuf.message import Message

from wakeline.publisher.v1 import audit_pb2
from wakeline_chassis.database.database import Database
from wakeline_chassis.errors import DomainError, FailedPrecondition
from wakeline_chassis.identity.caller import Caller, service_caller
from wakeline_github_publisher.entities.approval import Approval
from wakeline_github_publisher.entities.pull_request import Pull
from wakeline_github_publisher.entities.replay import Replay
from wakeline_github_publisher.entities.task import ACTIVE_STATUSES, READ_TOOLS, Task, Tool
from wakeline_github_publisher.errors import (
    ApprovalRejected,
    ApprovalRequired,
    AuthorizationChanged,
    RunTokenInvalid,
    StaleHead,
    ToolNotAllowed,
)
from wakeline_github_publisher.github import pull_requests
from wakeline_github_publisher.github.client_factory import ClientFactory
from wakeline_github_publisher.github.repository_client import Repository
from wakeline_github_publisher.store import activity_log
from wakeline_github_publisher.store.queries import attachments, tasks
from wakeline_github_publisher.store.replays import replays
from wakeline_github_publisher.tasks.approvals import request_approval
from wakeline_github_publisher.tasks.attach_replay import load_replay_authorization
from wakeline_github_publisher.tasks.attach_run import is_replay, load_authorization
from wakeline_github_publisher.tasks.authorization import Authorization, ReplayAuthorization

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class AuthorizedCall:
    caller: Caller
    authorization: Authorization
    repository: Repository
    pull: Pull

    @property
    def task(self) -> Task:
        return self.authorization.task

    @property
    def replay(self) -> Replay | None:
        return self.authorization.replay if isinstance(self.authorization, ReplayAuthorization) else None

    @property
    def as_of(self) -> datetime | None:
        """For a replay, the time after which it may see nothing."""
        return self.replay.read_time if self.replay else None


class ToolAuthorizer:
    def __init__(self, database: Database, github: ClientFactory) -> None:
        self._database = database
        self._github = github

    async def authorization(self, run: Caller) -> Authorization:
        async with self._database.transaction(service_caller(run.tenant)) as tx:
            if not is_replay(run):
                return await load_authorization(tx, (await attachments.get(tx, run_id=run.run_id)).task_id, run.run_id)
            replay = await replays.find(tx, run_id=run.run_id)
            if replay is None or replay.inputs is None:
                raise RunTokenInvalid
            return await load_replay_authorization(tx, replay)

    async def allowed_tools(self, run: Caller) -> set[Tool]:
        authorization = await self.authorization(run)
        return {tool for tool in Tool if not authorization.tool_refusal(tool)}

    async def authorize(
        self, run: Caller, tool: Tool, request: Message, *, accepts_recent: bool = False
    ) -> AuthorizedCall:
        """With `accepts_recent`, the pull request may be one that this replica read from GitHub in the last minute."""
        authorization = await self.authorization(run)
        if is_replay(run):
            return await self._check(run, authorization, tool, accepts_recent)
        async with self.recording_refusal(run.tenant, authorization.task, tool):
            call = await self._check(run, authorization, tool, accepts_recent)
            if tool in READ_TOOLS and authorization.needs_approval(tool):
                await self._require_approval(call, tool, request)
        return call

    @asynccontextmanager
    async def recording_refusal(self, tenant: str, task: Task, tool: Tool) -> AsyncIterator[None]:
        """Logs a refusal that is raised inside, and notes on the task if its work is over."""
        try:
            yield
        except (FailedPrecondition, ToolNotAllowed) as refusal:
            async with self._database.transaction(service_caller(tenant)) as tx:
                await activity_log.record(tx, task, "tool_refused", f"{tool} {refusal.reason}")
                task = await tasks.get(tx, task_id=task.task_id, lock=True)
                if isinstance(refusal, AuthorizationChanged | StaleHead) and task.status in ACTIVE_STATUSES:
                    # This becomes the task's reason if the run ends without a result, so a later event can reopen it.
                    await tasks.update(tx, task, reason=refusal.reason.lower())
            raise

    async def _check(
        self, run: Caller, authorization: Authorization, tool: Tool, accepts_recent: bool
    ) -> AuthorizedCall:
        task = authorization.task
        authorization.check()
        if refusal := authorization.tool_refusal(tool):
            raise ToolNotAllowed(refusal)
        repository = self._github.repository(run.tenant, authorization.connection, task.repository_id, task.repository)
        repository = repository.read_only() if is_replay(run) else repository
        if task.initiator:
            # A write's own recheck asks GitHub again, but that may be hours away if it is held for an approval.
            is_held = tool not in READ_TOOLS and authorization.needs_approval(tool)
            permission = None if is_held else pull_requests.recent_permission(repository, task.initiator)
            if not _passes(authorization.check_person, permission):
                authorization.check_person(await pull_requests.permission(repository, task.initiator))
        if isinstance(authorization, ReplayAuthorization):
            return AuthorizedCall(service_caller(run.tenant), authorization, repository, authorization.replay.pull)
        pull = pull_requests.recent_pull(repository, task.number, is_issue=task.is_on_issue) if accepts_recent else None
        if not (pull and _passes(authorization.check_pull, pull)):
            pull = await pull_requests.pull(repository, task.number, is_issue=task.is_on_issue)
            authorization.check_pull(pull)
        return AuthorizedCall(service_caller(run.tenant), authorization, repository, pull)

    async def _require_approval(self, call: AuthorizedCall, tool: Tool, request: Message) -> None:
        async with self._database.transaction(call.caller) as tx:
            approval = Approval.of(call.task, tool, request, tx.now)
            status = (await request_approval(tx, call.task, approval)).status
        if status != audit_pb2.APPROVAL_STATUS_APPROVED:
            raise ApprovalRequired if status == audit_pb2.APPROVAL_STATUS_PENDING else ApprovalRejected


def _passes(check: Callable[[T], None], remembered: T | None) -> bool:
    """Returns whether a remembered answer passes a check. One that fails may be out of date, so it refuses nothing."""
    with suppress(DomainError):
        if remembered is not None:
            check(remembered)
            return True
    return False
