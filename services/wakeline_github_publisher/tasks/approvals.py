"""Commits an intent to publish, and records how it ended."""

import uuid
from dataclasses import replace
from datetime import datetime
from typing import Any

from wakeline.publisher.v1 import audit_pb2, task_pb2
from wakeline.publisher.v1.events_pb2 import PublicationSettled, TaskCancelled
from wakeline.type.v1 import receipt_pb2
from wakeline.type.v1.receipt_pb2 import PublicationKind, PublicationStatus
from wakeline_chassis.database.transaction import Transaction
from wakeline_github_publisher import work_kinds
from wakeline_github_publisher.entities.approval import Approval
from wakeline_github_publisher.entities.publication import AWAITING_APPROVAL, Publication
from wakeline_github_publisher.entities.task import NEEDS_NO_VERDICT, UNDER_WAY, Task
from wakeline_github_publisher.entities.tool import Tool
from wakeline_github_publisher.store import activity_log, writes
from wakeline_github_publisher.store.records import approvals, publications, tasks

_ENDS_TASK_AS = {
    receipt_pb2.PUBLICATION_STATUS_CANCELLED: task_pb2.TASK_STATUS_CANCELLED,
    receipt_pb2.PUBLICATION_STATUS_FAILED: task_pb2.TASK_STATUS_FAILED,
}


async def enqueue(
    tx: Transaction, task: Task, kind: PublicationKind.ValueType, *, due: datetime | None = None, **fields: Any
) -> Publication:
    """The caller holds the task's lock."""
    publication_id = uuid.uuid4().hex
    publication = Publication(
        publication_id=publication_id,
        task_id=task.task_id,
        request_id=task.request_id,
        run_id=task.run_id,
        owner=task.owner,
        subject=task.subject,
        kind=kind,
        create_time=tx.now,
        next_attempt_time=due or tx.now,
        **{"key": publication_id, **fields},
    )
    await publications.insert_new(tx, publication)
    tx.schedule(work_kinds.PUBLICATIONS, task.subject, due)
    return publication


async def wake(tx: Transaction, publication: Publication, **changes: object) -> Publication:
    tx.schedule(work_kinds.PUBLICATIONS, publication.subject)
    return await publications.update(tx, publication, next_attempt_time=tx.now, **changes)


async def ask_approval(tx: Transaction, task: Task, asked: Approval) -> Approval:
    """Returns it as it stands, which for a repeated call may be decided."""
    if await approvals.insert_new(tx, asked):
        await activity_log.note(tx, task, "approval_requested", f"{asked.tool} {asked.approval_id}")
    return await approvals.get(tx, approval_id=asked.approval_id)


async def park(tx: Transaction, task: Task, publication: Publication) -> Publication:
    """Sets it aside until an operator decides. The caller holds the task's lock, as a decision does."""
    asked = Approval.of(task, Tool(publication.tool), publication.request, tx.now, publication.publication_id)
    approval = await ask_approval(tx, task, asked)
    if approval.status != audit_pb2.APPROVAL_STATUS_PENDING or publication.cancel_requested:
        return await wake(tx, publication)
    detail = f"An operator must decide approval {asked.approval_id}."
    return await publications.update(tx, publication, next_attempt_time=None, code=AWAITING_APPROVAL, detail=detail)


async def abandon(tx: Transaction, task: Task, status: task_pb2.TaskStatus.ValueType, reason: str) -> Task:
    """Ends a task whose result will not appear. Its check must not be left spinning, or pass."""
    if task.status in UNDER_WAY and status == task_pb2.TASK_STATUS_CANCELLED:
        tx.emit(TaskCancelled(task_id=task.task_id, request_id=task.request_id, reason=reason, owner=task.owner))
    task = await tasks.update(tx, task, status=status, reason=reason)
    await activity_log.note(
        tx, task, "task_failed" if status == task_pb2.TASK_STATUS_FAILED else "task_cancelled", reason
    )
    await _withdraw_approvals(tx, task, publication_id="")
    conclusion = "cancelled" if reason in NEEDS_NO_VERDICT else "action_required"
    await enqueue(tx, task, receipt_pb2.PUBLICATION_KIND_CLEANUP, conclusion=conclusion if task.expects_review else "")
    return task


async def complete(tx: Transaction, task: Task) -> Task:
    await activity_log.note(tx, task, "task_completed")
    await _withdraw_approvals(tx, task, publication_id="")
    if task.comment_id:
        await enqueue(tx, task, receipt_pb2.PUBLICATION_KIND_CLEANUP)
    return await tasks.update(tx, task, status=task_pb2.TASK_STATUS_COMPLETED, reason="")


async def record_attempt(tx: Transaction, attempted: Publication) -> None:
    task = await tasks.get(tx, task_id=attempted.task_id, lock=True)
    progress = ("status", "code", "detail", "attempts", "failures", "next_attempt_time")
    publication = await publications.update(tx, attempted, **{name: getattr(attempted, name) for name in progress})
    outcome = PublicationStatus.Name(publication.status).removeprefix("PUBLICATION_STATUS_").lower()
    await activity_log.note(
        tx, task, f"publication_{outcome}", f"{publication.publication_id} {publication.code}".strip()
    )
    if publication.is_pending:
        if publication.code == AWAITING_APPROVAL:
            await park(tx, replace(task, run_id=publication.run_id), publication)
        return
    if publication.status == receipt_pb2.PUBLICATION_STATUS_CANCELLED:
        await _withdraw_approvals(tx, task, publication.publication_id)
    if publication.run_id:
        receipt = await writes.receipt_of(tx, publication)
        tx.emit(PublicationSettled(task_id=task.task_id, run_id=publication.run_id, owner=task.owner, receipt=receipt))
    if publication.publication_id == task.publication_id:
        if publication.status in _ENDS_TASK_AS:
            await abandon(tx, task, _ENDS_TASK_AS[publication.status], publication.code)
        else:
            await complete(tx, task)


async def _withdraw_approvals(tx: Transaction, task: Task, publication_id: str) -> None:
    """A decision could change nothing now, so none is asked for. The approvals of reads have no publication."""
    undecided = approvals.select(
        tx, task_id=task.task_id, publication_id=publication_id, status=audit_pb2.APPROVAL_STATUS_PENDING
    )
    for approval in await approvals.all(tx, undecided):
        await approvals.update(tx, approval, status=audit_pb2.APPROVAL_STATUS_WITHDRAWN)
