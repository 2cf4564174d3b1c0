"""Lets an operator retry or cancel a publication."""

from wakeline.publisher.v1 import task_pb2
from wakeline.type.v1 import receipt_pb2
from wakeline_chassis.database.transaction import Transaction
from wakeline_github_publisher.entities.publication import Publication
from wakeline_github_publisher.entities.task import Task
from wakeline_github_publisher.errors import PublicationEnded
from wakeline_github_publisher.store import activity_log
from wakeline_github_publisher.store.queries import publications, tasks


async def retry(tx: Transaction, publication_id: str) -> Publication:
    task, publication = await _lock_task_of(tx, publication_id)
    if publication.status == receipt_pb2.PUBLICATION_STATUS_PUBLISHED:
        return publication
    if publication.status == receipt_pb2.PUBLICATION_STATUS_CANCELLED:
        raise PublicationEnded("The publication was cancelled. Request a new review instead.")
    if not publication.is_pending and publication.request_id != task.request_id:
        raise PublicationEnded("The publication's task has since been reopened. Request a new review instead.")
    await activity_log.record(tx, task, "retried", publication_id)
    if publication.is_pending:
        return await publications.attempt_now(tx, publication)
    if publication_id == task.publication_id:
        await tasks.update(tx, task, status=task_pb2.TASK_STATUS_PUBLISHING, reason="")
    return await publications.attempt_now(
        tx, publication, status=receipt_pb2.PUBLICATION_STATUS_PENDING, failures=0, code="", detail=""
    )


async def cancel(tx: Transaction, publication_id: str) -> Publication:
    """Requests a publication's cancellation. The worker ends it once it knows the outcome of any write in flight."""
    task, publication = await _lock_task_of(tx, publication_id)
    if publication.cancel_requested or publication.status == receipt_pb2.PUBLICATION_STATUS_CANCELLED:
        return publication
    if not publication.is_pending:
        raise PublicationEnded("The publication has already been published, or has failed.")
    await activity_log.record(tx, task, "cancel_requested", publication_id)
    return await publications.attempt_now(tx, publication, cancel_requested=True)


async def _lock_task_of(tx: Transaction, publication_id: str) -> tuple[Task, Publication]:
    task = await tasks.get(tx, task_id=(await publications.get(tx, publication_id=publication_id)).task_id, lock=True)
    return task, await publications.get(tx, publication_id=publication_id)
