"""Finishes posting a review that an earlier CI job stored in its check before it was interrupted."""

from dataclasses import dataclass

from wakeline.publisher.v1 import task_pb2
from wakeline.publisher.v1.assessment_pb2 import Assessment
from wakeline.publisher.v1.connection_pb2 import CiJob, Reviewer
from wakeline.publisher.v1.service_pb2 import SubmitReviewRequest
from wakeline.type.v1.receipt_pb2 import PUBLICATION_KIND_ASSESSMENT
from wakeline_chassis.database.transaction import Transaction
from wakeline_github_publisher.entities.task import Task, Tool
from wakeline_github_publisher.github import job_checks
from wakeline_github_publisher.github.repository_client import Repository
from wakeline_github_publisher.store import activity_log
from wakeline_github_publisher.store.queries import publications, tasks
from wakeline_github_publisher.tasks import lifecycle
from wakeline_github_publisher.tasks.admission import TaskCandidate


@dataclass(frozen=True, slots=True)
class UnpostedReview:
    assessment: Assessment
    conclusion: str


async def find(repository: Repository, job: CiJob, reviewer: str) -> UnpostedReview | None:
    """Returns an earlier job's review of the same diff, if that job did not finish posting it."""
    for check, review in await job_checks.with_reviews(repository, job.head_sha, job.number, reviewer):
        if review.base_ref == job.base_ref:
            return None if review.is_posted else UnpostedReview(review.assessment, check["conclusion"])
    return None


async def open_task(tx: Transaction, candidate: TaskCandidate, reviewer: Reviewer, review: UnpostedReview) -> Task:
    """Opens a task that publishes the stored assessment without an agent. Markers show what is already posted."""
    fields = {"prompt": "", "status": task_pb2.TASK_STATUS_PUBLISHING}
    task, is_new = await lifecycle.insert_task(
        tx, candidate, reviewer, origin_id=candidate.trigger.request_id, **fields
    )
    if not is_new:
        return task
    await activity_log.record(tx, task, "task_opened", f"{task.pull_request} {task.head_sha} {task.request_id}")
    publication = await publications.enqueue(
        tx,
        task,
        PUBLICATION_KIND_ASSESSMENT,
        tool=Tool.SUBMIT_REVIEW,
        arguments=SubmitReviewRequest(head_sha=task.head_sha, assessment=review.assessment).SerializeToString(),
        withheld=bytes(len(review.assessment.findings)),
        conclusion=review.conclusion,
    )
    return await tasks.update(tx, task, publication_id=publication.publication_id)
