"""Attaches a run to a task, recognizes its token, and ends it."""

from datetime import datetime, timedelta
from typing import NamedTuple

from wakeline.publisher.v1 import task_pb2
from wakeline.type.v1.termination_pb2 import TERMINATION_UNSPECIFIED, Termination
from wakeline_chassis.database.database import Database
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.identity.caller import Caller, Role, service_in
from wakeline_github_publisher.domain import run_token, work
from wakeline_github_publisher.domain.errors import RunExists, RunTokenInvalid, TaskClosed, TaskTaken
from wakeline_github_publisher.domain.task import AWAITING_ASSESSMENT, Attachment, Task
from wakeline_github_publisher.store.records import attachments, tasks
from wakeline_github_publisher.usecases.publications import abandon


class Attached(NamedTuple):
    task: Task
    token: str
    expire_time: datetime


async def attach(tx: Transaction, task_id: str, run_id: str, lifetime: timedelta) -> Attached:
    task, attachment = await _join(tx, task_id, run_id)
    # A run that has submitted may still attach, to read its receipt after a crash.
    if attachment.termination or not (task.status in AWAITING_ASSESSMENT or task.publication_id):
        raise TaskClosed
    token, expire_time = run_token.mint(tx.tenant), tx.now + lifetime
    await attachments.update(tx, attachment, token_hash=run_token.hashed(token), expire_time=expire_time)
    tx.schedule(work.ATTACHMENT_EXPIRY, run_id, expire_time)
    return Attached(task, token, expire_time)


async def end(
    tx: Transaction, task_id: str, run_id: str, termination: Termination.ValueType, reason: str = "no_assessment"
) -> Task:
    """A publication outlives its run, so only a task that has no assessment fails here."""
    task, attachment = await _join(tx, task_id, run_id)
    if not attachment.termination:
        await attachments.update(tx, attachment, token_hash=None, termination=termination)
    if task.status in AWAITING_ASSESSMENT:
        return await abandon(tx, task, task_pb2.TASK_STATUS_FAILED, reason)
    return task


async def authenticate(database: Database, token: str) -> Caller:
    tenant = run_token.tenant_of(token)
    async with database.transaction(service_in(tenant)) as tx:
        attachment = await attachments.find(tx, token_hash=run_token.hashed(token))
    if attachment is None or attachment.expire_time <= tx.now:
        raise RunTokenInvalid
    return Caller(tenant, Role.RUN, run_id=attachment.run_id)


async def _join(tx: Transaction, task_id: str, run_id: str) -> tuple[Task, Attachment]:
    """Gives the task to the first run that names it, even one that failed before it could attach."""
    task = await tasks.get(tx, task_id=task_id, lock=True)
    if task.run_id == run_id:
        return task, await attachments.get(tx, run_id=run_id)
    if task.run_id:
        raise TaskTaken
    attachment = Attachment(run_id, task_id, None, tx.now, TERMINATION_UNSPECIFIED)
    if not await attachments.insert_new(tx, attachment):
        raise RunExists
    status = task_pb2.TASK_STATUS_RUNNING if task.status == task_pb2.TASK_STATUS_OPEN else task.status
    return await tasks.update(tx, task, run_id=run_id, status=status), attachment
