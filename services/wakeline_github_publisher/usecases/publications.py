"""Commits an intent to publish, and records how it ended."""

import uuid

from wakeline.publisher.v1 import task_pb2
from wakeline.publisher.v1.assessment_pb2 import Assessment
from wakeline.publisher.v1.events_pb2 import PublicationSettled
from wakeline.type.v1 import receipt_pb2
from wakeline_chassis.database.transaction import Transaction
from wakeline_github_publisher.domain import work
from wakeline_github_publisher.domain.assessment import conclusion
from wakeline_github_publisher.domain.errors import AssessmentExists, StaleHead, TaskClosed
from wakeline_github_publisher.domain.publication import Publication
from wakeline_github_publisher.domain.task import Task
from wakeline_github_publisher.store import writes
from wakeline_github_publisher.store.records import publications, tasks


async def begin(tx: Transaction, task_id: str) -> Publication:
    task = await tasks.get(tx, task_id=task_id, lock=True)
    kind = receipt_pb2.PUBLICATION_KIND_CHECK_START
    if begun := await publications.find(tx, task_id=task_id, run_id=task.run_id, kind=kind):
        return begun
    require_running(task)
    return await _enqueue(tx, task, kind)


async def submit(tx: Transaction, task_id: str, assessment: Assessment) -> Publication:
    task = await tasks.get(tx, task_id=task_id, lock=True)
    if first := await submitted(tx, task, assessment):
        return first
    require_running(task)
    publication = await _enqueue(
        tx, task, receipt_pb2.PUBLICATION_KIND_ASSESSMENT, assessment, conclusion(assessment, task.policy)
    )
    await tasks.update(tx, task, status=task_pb2.TASK_STATUS_PUBLISHING, publication_id=publication.publication_id)
    return publication


async def submitted(tx: Transaction, task: Task, assessment: Assessment) -> Publication | None:
    """The publication of this very assessment, if it was submitted before."""
    if not task.publication_id:
        return None
    publication = await publications.get(tx, publication_id=task.publication_id)
    if publication.assessment != assessment:
        raise AssessmentExists
    return publication


def require_running(task: Task) -> None:
    if task.status != task_pb2.TASK_STATUS_RUNNING:
        raise StaleHead if task.reason == "stale_head" else TaskClosed


async def abandon(tx: Transaction, task: Task, status: task_pb2.TaskStatus.ValueType, reason: str) -> Task:
    """Ends a task whose review will not appear. Its check must not be left spinning, or pass."""
    task = await tasks.update(tx, task, status=status, reason=reason)
    verdict = "cancelled" if reason == "stale_head" else "action_required"
    await _enqueue(tx, task, receipt_pb2.PUBLICATION_KIND_CHECK_CLOSE, None, verdict)
    return task


async def record_attempt(tx: Transaction, publication: Publication) -> None:
    task = await tasks.get(tx, task_id=publication.task_id, lock=True)
    progress = ("status", "code", "attempts", "failures", "next_attempt_time")
    await publications.update(tx, publication, **{name: getattr(publication, name) for name in progress})
    if publication.is_pending:
        return
    if publication.run_id:
        receipt = await writes.receipt_of(tx, publication)
        tx.emit(PublicationSettled(task_id=task.task_id, run_id=publication.run_id, owner=task.owner, receipt=receipt))
    if publication.kind == receipt_pb2.PUBLICATION_KIND_ASSESSMENT:
        match publication.status:
            case receipt_pb2.PUBLICATION_STATUS_PUBLISHED:
                await tasks.update(tx, task, status=task_pb2.TASK_STATUS_COMPLETED)
            case receipt_pb2.PUBLICATION_STATUS_CANCELLED:
                await abandon(tx, task, task_pb2.TASK_STATUS_CANCELLED, publication.code)
            case _:
                await abandon(tx, task, task_pb2.TASK_STATUS_FAILED, publication.code)


async def _enqueue(
    tx: Transaction,
    task: Task,
    kind: receipt_pb2.PublicationKind.ValueType,
    assessment: Assessment | None = None,
    verdict: str = "",
) -> Publication:
    publication = Publication(
        publication_id=uuid.uuid4().hex,
        task_id=task.task_id,
        run_id=task.run_id,
        owner=task.owner,
        subject=task.subject,
        kind=kind,
        assessment=assessment,
        conclusion=verdict,
        create_time=tx.now,
        next_attempt_time=tx.now,
    )
    await publications.insert_new(tx, publication)
    tx.schedule(work.PUBLICATIONS, task.subject)
    return publication
