"""Attaches a run to a task, authenticates and authorizes it, and ends it on request, on an event or on expiry."""

import contextlib
from datetime import datetime, timedelta

from wakeline.publisher.v1 import task_pb2
from wakeline.publisher.v1.service_pb2 import AttachRunRequest
from wakeline.runtime.v1.events_pb2 import RunEnded
from wakeline.type.v1.termination_pb2 import TERMINATION_COMPLETED, TERMINATION_FAILED, TERMINATION_STOPPED, Termination
from wakeline_chassis.database.database import Database
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.identity.caller import Caller, Role, service_caller
from wakeline_chassis.work.lease import Lease
from wakeline_github_publisher import work_kinds
from wakeline_github_publisher.entities.replay import Replay
from wakeline_github_publisher.entities.task import ACTIVE_STATUSES, Attachment, Task
from wakeline_github_publisher.errors import RunExists, RunTokenInvalid, TaskEnded, TaskNotFound, TaskTaken
from wakeline_github_publisher.store import account_links, activity_log
from wakeline_github_publisher.store.queries import attachments, connections, publications, tasks
from wakeline_github_publisher.store.replays import replays
from wakeline_github_publisher.tasks import run_token
from wakeline_github_publisher.tasks.authorization import Authorization
from wakeline_github_publisher.tasks.lifecycle import abandon_task, complete_task


async def attach(tx: Transaction, request: AttachRunRequest, lifetime: timedelta) -> tuple[Task, str, datetime]:
    task, attachment = await _claim_task(tx, request.task_id, request.run_id)
    # A run that has submitted may still attach, to read its receipt after a crash.
    if attachment.termination or not (task.status in ACTIVE_STATUSES or task.publication_id):
        raise TaskEnded
    token, expire_time = run_token.mint(tx.tenant), tx.now + lifetime
    low_trust, model = attachment.low_trust or request.low_trust, attachment.model or request.model
    await attachments.update(
        tx, attachment, token_hash=run_token.hashed(token), expire_time=expire_time, low_trust=low_trust, model=model
    )
    tx.schedule(work_kinds.ATTACHMENT_EXPIRY, request.run_id, expire_time)
    return task, token, expire_time


async def end(tx: Transaction, task_id: str, run_id: str, termination: Termination.ValueType, reason: str = "") -> Task:
    """Ends a run and revokes its token. The task ends too, unless its assessment is still being published."""
    task, attachment = await _claim_task(tx, task_id, run_id)
    if attachment.termination:
        return task
    await attachments.update(tx, attachment, token_hash=None, termination=termination)
    await activity_log.record(
        tx, task, "run_ended", f"{run_id} {Termination.Name(termination).removeprefix('TERMINATION_').lower()}"
    )
    if task.status not in ACTIVE_STATUSES:
        return task
    if termination == TERMINATION_COMPLETED and not task.expects_review:
        return await complete_task(tx, task)
    if await publications.has_later_assessment(tx, task, attachment):
        return await abandon_task(tx, task, task_pb2.TASK_STATUS_CANCELLED, "superseded")
    reason = reason or task.reason or ("no_assessment" if task.expects_review else "run_failed")
    return await abandon_task(tx, task, task_pb2.TASK_STATUS_FAILED, reason)


async def authenticate(database: Database, token: str) -> Caller:
    tenant, token_hash = run_token.tenant_of(token), run_token.hashed(token)
    async with database.transaction(service_caller(tenant)) as tx:
        run = await attachments.find(tx, token_hash=token_hash) or await replays.find(tx, token_hash=token_hash)
    if run is None or run.expire_time <= tx.now:
        raise RunTokenInvalid
    user = run.owner if isinstance(run, Replay) else ""
    return Caller(tenant, Role.RUN, user, run.run_id, run.expire_time.timestamp())


def is_replay(run: Caller) -> bool:
    """Returns whether a run token is a replay's. Only that acts for a user. Its run id alone could also be a task's."""
    return bool(run.user)


async def _claim_task(tx: Transaction, task_id: str, run_id: str) -> tuple[Task, Attachment]:
    """Locks a task and assigns it to the first run that names it, even a run that failed before it could attach."""
    task = await tasks.get(tx, task_id=task_id, lock=True)
    attachment = await attachments.find(tx, run_id=run_id)
    if attachment and attachment.task_id == task_id:
        return task, attachment
    # A task that has a publication but no run is a merge group's, or has its verdict carried over.
    if task.run_id or task.publication_id:
        raise TaskTaken
    attachment = Attachment(run_id, task_id, create_time=tx.now, expire_time=tx.now)
    if not await attachments.insert_new(tx, attachment):
        raise RunExists
    await activity_log.record(tx, task, "run_attached", run_id)
    status = task_pb2.TASK_STATUS_RUNNING if task.status == task_pb2.TASK_STATUS_OPEN else task.status
    return await tasks.update(tx, task, run_id=run_id, status=status), attachment


async def load_authorization(tx: Transaction, task_id: str, run_id: str, *, lock: bool = False) -> Authorization:
    task = await tasks.get(tx, task_id=task_id, lock=lock)
    attachment = await attachments.get(tx, run_id=run_id) if run_id else None
    return Authorization(
        task=task,
        connection=await connections.get(tx, connection_id=task.connection_id),
        attachment=attachment,
        initiator_is_linked=await account_links.user(tx, task.connection_id, task.initiator_id) is not None,
        is_superseded=attachment is not None and await publications.has_later_assessment(tx, task, attachment),
        read_time=tx.now,
    )


async def expire_attachment(lease: Lease) -> None:
    async with lease.transaction() as tx:
        attachment = await attachments.get(tx, run_id=lease.subject)
        # A renewal holds the task's lock, so the attachment is read again under it.
        await tasks.get(tx, task_id=attachment.task_id, lock=True)
        attachment = await attachments.get(tx, run_id=lease.subject)
        if attachment.termination:
            return
        if attachment.expire_time > tx.now:
            tx.schedule(work_kinds.ATTACHMENT_EXPIRY, attachment.run_id, attachment.expire_time)
        else:
            await end(tx, attachment.task_id, attachment.run_id, TERMINATION_FAILED, "attachment_expired")


async def on_run_ended(tx: Transaction, event: RunEnded) -> None:
    # A run that was stopped before it attached belongs to a cancelled request. The task may since have been reopened
    # for another run.
    if event.termination == TERMINATION_STOPPED and not await attachments.find(tx, run_id=event.run_id):
        return
    # A run that had no task, or lost it to another run, leaves nothing to end.
    with contextlib.suppress(TaskNotFound, TaskTaken):
        await end(tx, event.task_id, event.run_id, event.termination)
