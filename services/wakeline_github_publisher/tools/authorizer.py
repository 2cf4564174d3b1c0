"""What every call of a tool passes first. A run token names its task, and a call can name no other."""

from dataclasses import dataclass

import cachetools
from google.protobuf.message import Message

from wakeline.publisher.v1 import audit_pb2
from wakeline_chassis.database.database import Database
from wakeline_chassis.errors import FailedPrecondition
from wakeline_chassis.identity.caller import Caller, service_caller
from wakeline_github_publisher.entities.approval import Approval
from wakeline_github_publisher.entities.pull_request import Pull
from wakeline_github_publisher.entities.task import UNDER_WAY, Task
from wakeline_github_publisher.entities.tool import READS, Tool
from wakeline_github_publisher.errors import (
    ApprovalRejected,
    ApprovalRequired,
    AuthorizationChanged,
    StaleHead,
    ToolNotAllowed,
)
from wakeline_github_publisher.github import pull_requests
from wakeline_github_publisher.github.client_factory import GitHub
from wakeline_github_publisher.github.repository import Repository
from wakeline_github_publisher.store import activity_log
from wakeline_github_publisher.store.records import attachments, tasks
from wakeline_github_publisher.tasks.approvals import ask_approval
from wakeline_github_publisher.tasks.authorization import Authority
from wakeline_github_publisher.usecases import authority

# How old GitHub's word on a person may be, for a read.
_PERMISSION_SECONDS = 60


@dataclass(frozen=True, slots=True)
class Admitted:
    caller: Caller
    authority: Authority
    repository: Repository
    pull: Pull

    @property
    def task(self) -> Task:
        return self.authority.task


class Gate:
    def __init__(self, database: Database, github: GitHub) -> None:
        self._database = database
        self._github = github
        self._permissions = cachetools.TTLCache[tuple[str, str], str](10_000, _PERMISSION_SECONDS)

    async def authority(self, run: Caller) -> Authority:
        async with self._database.transaction(service_caller(run.tenant)) as tx:
            return await authority.load(tx, (await attachments.get(tx, run_id=run.run_id)).task_id, run.run_id)

    async def offered(self, run: Caller) -> set[Tool]:
        standing = await self.authority(run)
        return {tool for tool in Tool if not standing.tool_refusal(tool)}

    async def admit(self, run: Caller, tool: Tool, request: Message) -> Admitted:
        standing = await self.authority(run)
        try:
            admitted = await self._check(run, standing, tool)
            if tool in READS and standing.needs_approval(tool):
                await self._require_approval(admitted, tool, request)
        except (FailedPrecondition, ToolNotAllowed) as refusal:
            async with self._database.transaction(service_caller(run.tenant)) as tx:
                await activity_log.note(tx, standing.task, "tool_refused", f"{tool} {refusal.reason}")
                task = await tasks.get(tx, task_id=standing.task.task_id, lock=True)
                if isinstance(refusal, AuthorizationChanged | StaleHead) and task.status in UNDER_WAY:
                    # If the run now ends without a result, this is why, and a later event may open the task again.
                    await tasks.update(tx, task, reason=refusal.reason.lower())
            raise
        return admitted

    async def _check(self, run: Caller, standing: Authority, tool: Tool) -> Admitted:
        task = standing.task
        standing.check()
        if refusal := standing.tool_refusal(tool):
            raise ToolNotAllowed(refusal)
        repository = self._github.repository(run.tenant, standing.connection, task.repository_id, task.repository)
        if task.initiator:
            key = (run.tenant, run.run_id)
            permission = self._permissions.get(key) if tool in READS else None
            if permission is None:
                permission = self._permissions[key] = await pull_requests.permission(repository, task.initiator)
            standing.check_person(permission)
        pull = await pull_requests.pull(repository, task.number, is_issue=task.is_on_issue)
        standing.check_pull(pull)
        return Admitted(service_caller(run.tenant), standing, repository, pull)

    async def _require_approval(self, admitted: Admitted, tool: Tool, request: Message) -> None:
        async with self._database.transaction(admitted.caller) as tx:
            asked = Approval.of(admitted.task, tool, request, tx.now)
            status = (await ask_approval(tx, admitted.task, asked)).status
        if status != audit_pb2.APPROVAL_STATUS_APPROVED:
            raise ApprovalRequired if status == audit_pb2.APPROVAL_STATUS_PENDING else ApprovalRejected
