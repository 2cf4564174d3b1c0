"""Requests an operator's approval for a tool call, holds its publication meanwhile, and records the decision."""

from wakeline.publisher.v1 import audit_pb2
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.errors import InvalidArgument
from wakeline_github_publisher.entities.approval import Approval
from wakeline_github_publisher.entities.publication import AWAITING_APPROVAL, Publication
from wakeline_github_publisher.entities.task import Task, Tool
from wakeline_github_publisher.errors import ApprovalRejected, PublicationEnded
from wakeline_github_publisher.store import activity_log
from wakeline_github_publisher.store.queries import approvals, publications, tasks


async def request_approval(tx: Transaction, task: Task, requested: Approval) -> Approval:
    """Stores an approval request if it is new, and returns the stored approval, which may already be decided."""
    if await approvals.insert_new(tx, requested):
        await activity_log.record(tx, task, "approval_requested", f"{requested.tool} {requested.approval_id}")
    return await approvals.get(tx, approval_id=requested.approval_id)


async def hold_for_approval(tx: Transaction, task: Task, publication: Publication) -> Publication:
    """Pauses a publication until an operator decides. The caller must hold the task's row lock, as a decision does."""
    requested = Approval.of(task, Tool(publication.tool), publication.request, tx.now, publication.publication_id)
    approval = await request_approval(tx, task, requested)
    if approval.status != audit_pb2.APPROVAL_STATUS_PENDING or publication.cancel_requested:
        return await publications.attempt_now(tx, publication)
    detail = f"An operator must decide approval {requested.approval_id}."
    return await publications.update(tx, publication, next_attempt_time=None, code=AWAITING_APPROVAL, detail=detail)


async def void_late_rejection(tx: Transaction, task: Task, published: Publication) -> None:
    """Restores an approval that was taken back after its last write had left, since the rejection stopped nothing."""
    rejected = audit_pb2.APPROVAL_STATUS_REJECTED
    if late := await approvals.find(tx, task_id=task.task_id, publication_id=published.publication_id, status=rejected):
        approver = await activity_log.actor_of(tx, task, "approved", late.approval_id)
        status = audit_pb2.APPROVAL_STATUS_WITHDRAWN if approver is None else audit_pb2.APPROVAL_STATUS_APPROVED
        await approvals.update(tx, late, status=status, decided_by=approver or "")
        await activity_log.record(tx, task, "rejection_too_late", late.approval_id)


async def decide_approval(tx: Transaction, approval_id: str, status: audit_pb2.ApprovalStatus.ValueType) -> Approval:
    task = await tasks.get(tx, task_id=(await approvals.get(tx, approval_id=approval_id)).task_id, lock=True)
    approval = await approvals.get(tx, approval_id=approval_id)
    if status not in (audit_pb2.APPROVAL_STATUS_APPROVED, audit_pb2.APPROVAL_STATUS_REJECTED):
        raise InvalidArgument({"status": "must be approved or rejected"})
    if approval.status == status:
        return approval
    if approval.status == audit_pb2.APPROVAL_STATUS_REJECTED:
        raise ApprovalRejected
    if approval.status == audit_pb2.APPROVAL_STATUS_WITHDRAWN:
        raise PublicationEnded("The approval's tool call has ended, so there is nothing to decide.")
    if approval.status == audit_pb2.APPROVAL_STATUS_APPROVED and not await approvals.revocable(tx, [approval]):
        raise PublicationEnded(
            "The approved call has ended, so it cannot be taken back. Whatever it wrote stays on GitHub."
        )
    await activity_log.record(
        tx, task, "approved" if status == audit_pb2.APPROVAL_STATUS_APPROVED else "rejected", approval_id
    )
    for waiting in await publications.pending(tx, publication_id=approval.publication_id):
        await publications.attempt_now(tx, waiting)
    return await approvals.update(tx, approval, status=status, decided_by=tx.caller.user)
