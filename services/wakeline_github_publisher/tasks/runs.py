"""Attaches a run to a task, recognizes its token, and ends it."""

from datetime import datetime, timedelta
from typing import NamedTuple

from wakeline.publisher.v1 import task_pb2
from wakeline.publisher.v1.service_pb2 import AttachRunRequest
from wakeline.type.v1.termination_pb2 import TERMINATION_COMPLETED, Termination
from wakeline_chassis.database.database import Database
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.identity.caller import Caller, Role, service_caller
from wakeline_github_publisher import work_kinds
from wakeline_github_publisher.entities.task import UNDER_WAY, Attachment, Task
from wakeline_github_publisher.errors import RunExists, RunTokenInvalid, TaskEnded, TaskTaken
from wakeline_github_publisher.store import activity_log, queue
from wakeline_github_publisher.store.records import attachments, tasks
from wakeline_github_publisher.tasks import run_token
from wakeline_github_publisher.tasks.approvals import abandon, complete


class Attached(NamedTuple):
    task: Task
    token: str
    expire_time: datetime


async def attach(tx: Transaction, request: AttachRunRequest, lifetime: timedelta) -> Attached:
    task, attachment = await _join(tx, request.task_id, request.run_id)
    # A run that has submitted may still attach, to read its receipt after a crash.
    if attachment.termination or not (task.status in UNDER_WAY or task.publication_id):
        raise TaskEnded
    token, expire_time = run_token.mint(tx.tenant), tx.now + lifetime
    low_trust = attachment.low_trust or request.low_trust
    await attachments.update(
        tx, attachment, token_hash=run_token.hashed(token), expire_time=expire_time, low_trust=low_trust
    )
    tx.schedule(work_kinds.ATTACHMENT_EXPIRY, request.run_id, expire_time)
    return Attached(task, token, expire_time)


async def end(tx: Transaction, task_id: str, run_id: str, termination: Termination.ValueType, reason: str = "") -> Task:
    """A publication outlives its run, so a task that has an assessment is left to it."""
    task, attachment = await _join(tx, task_id, run_id)
    if attachment.termination:
        return task
    await attachments.update(tx, attachment, token_hash=None, termination=termination)
    await activity_log.note(tx, task, "run_ended", f"{run_id} {Termination.Name(termination)}")
    if task.status not in UNDER_WAY:
        return task
    if termination == TERMINATION_COMPLETED and not task.expects_review:
        return await complete(tx, task)
    if await queue.has_later_assessment(tx, task, attachment):
        return await abandon(tx, task, task_pb2.TASK_STATUS_CANCELLED, "superseded")
    reason = reason or task.reason or ("no_assessment" if task.expects_review else "run_failed")
    return await abandon(tx, task, task_pb2.TASK_STATUS_FAILED, reason)


async def authenticate(database: Database, token: str) -> Caller:
    tenant = run_token.tenant_of(token)
    async with database.transaction(service_caller(tenant)) as tx:
        attachment = await attachments.find(tx, token_hash=run_token.hashed(token))
    if attachment is None or attachment.expire_time <= tx.now:
        raise RunTokenInvalid
    return Caller(tenant, Role.RUN, run_id=attachment.run_id, expires_at=attachment.expire_time.timestamp())


async def _join(tx: Transaction, task_id: str, run_id: str) -> tuple[Task, Attachment]:
    """Gives the task to the first run that names it, even one that failed before it could attach."""
    task = await tasks.get(tx, task_id=task_id, lock=True)
    attachment = await attachments.find(tx, run_id=run_id)
    if attachment and attachment.task_id == task_id:
        return task, attachment
    if task.run_id:
        raise TaskTaken
    attachment = Attachment(run_id, task_id, create_time=tx.now, expire_time=tx.now)
    if not await attachments.insert_new(tx, attachment):
        raise RunExists
    await activity_log.note(tx, task, "run_attached", run_id)
    status = task_pb2.TASK_STATUS_RUNNING if task.status == task_pb2.TASK_STATUS_OPEN else task.status
    return await tasks.update(tx, task, run_id=run_id, status=status), attachment
