"""What an operator can do about a call or a publication."""

from wakeline.publisher.v1 import audit_pb2, task_pb2
from wakeline.type.v1 import receipt_pb2
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.errors import InvalidArgument
from wakeline_github_publisher.entities.approval import Approval
from wakeline_github_publisher.entities.publication import Publication
from wakeline_github_publisher.entities.task import Task
from wakeline_github_publisher.errors import ApprovalRejected, PublicationEnded
from wakeline_github_publisher.store import activity_log, queue
from wakeline_github_publisher.store.records import approvals, publications, tasks
from wakeline_github_publisher.tasks.approvals import wake


async def decide(tx: Transaction, approval_id: str, status: audit_pb2.ApprovalStatus.ValueType) -> Approval:
    task = await tasks.get(tx, task_id=(await approvals.get(tx, approval_id=approval_id)).task_id, lock=True)
    approval = await approvals.get(tx, approval_id=approval_id)
    if status not in (audit_pb2.APPROVAL_STATUS_APPROVED, audit_pb2.APPROVAL_STATUS_REJECTED):
        raise InvalidArgument({"status": "must be approved or rejected"})
    if approval.status == status:
        return approval
    if approval.status == audit_pb2.APPROVAL_STATUS_REJECTED:
        raise ApprovalRejected
    if approval.status == audit_pb2.APPROVAL_STATUS_WITHDRAWN:
        raise PublicationEnded("The call that it was asked for is over, so there is nothing to decide.")
    await activity_log.note(
        tx, task, "approved" if status == audit_pb2.APPROVAL_STATUS_APPROVED else "rejected", approval_id
    )
    for waiting in await queue.pending(tx, publication_id=approval.publication_id):
        await wake(tx, waiting)
    return await approvals.update(tx, approval, status=status, decided_by=tx.caller.user)


async def retry(tx: Transaction, publication_id: str) -> Publication:
    task, publication = await _locked(tx, publication_id)
    if publication.status == receipt_pb2.PUBLICATION_STATUS_PUBLISHED:
        return publication
    if publication.status == receipt_pb2.PUBLICATION_STATUS_CANCELLED:
        raise PublicationEnded("It was cancelled. Request a new review instead.")
    if not publication.is_pending and publication.request_id != task.request_id:
        raise PublicationEnded("Its task has since been opened again. Request a new review instead.")
    await activity_log.note(tx, task, "retried", publication_id)
    if publication.is_pending:
        return await wake(tx, publication)
    if publication_id == task.publication_id:
        await tasks.update(tx, task, status=task_pb2.TASK_STATUS_PUBLISHING, reason="")
    return await wake(tx, publication, status=receipt_pb2.PUBLICATION_STATUS_PENDING, failures=0, code="", detail="")


async def cancel(tx: Transaction, publication_id: str) -> Publication:
    """Only asks. The worker ends it, once it knows what became of a write that may be in flight."""
    task, publication = await _locked(tx, publication_id)
    if publication.cancel_requested or publication.status == receipt_pb2.PUBLICATION_STATUS_CANCELLED:
        return publication
    if not publication.is_pending:
        raise PublicationEnded("It has already been published, or has failed.")
    await activity_log.note(tx, task, "cancel_requested", publication_id)
    return await wake(tx, publication, cancel_requested=True)


async def _locked(tx: Transaction, publication_id: str) -> tuple[Task, Publication]:
    task = await tasks.get(tx, task_id=(await publications.get(tx, publication_id=publication_id)).task_id, lock=True)
    return task, await publications.get(tx, publication_id=publication_id)
