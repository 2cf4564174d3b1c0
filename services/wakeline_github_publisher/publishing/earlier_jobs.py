"""Reads what earlier CI jobs left on a pull request. A job starts with an empty database, and only GitHub knows."""

import re
from collections.abc import Sequence

from wakeline.publisher.v1.assessment_pb2 import Assessment, Finding
from wakeline.publisher.v1.connection_pb2 import CiJob
from wakeline.publisher.v1.service_pb2 import SubmitReviewRequest
from wakeline_github_publisher.entities import markers
from wakeline_github_publisher.entities.task import Task
from wakeline_github_publisher.github import job_checks
from wakeline_github_publisher.github.repository_client import Repository
from wakeline_wording.stored_review import StoredReview

_COMMIT = re.compile(r"\b[0-9a-f]{40}\b")
_MAX_COMMITS_SEARCHED = 10


def check_text(job: CiJob, assessment: Assessment, published: Sequence[Finding], *, is_posted: bool) -> str:
    """Returns the check's text, from which `previous_submission` and a re-run of the job read the review back."""
    stored = Assessment()
    stored.CopyFrom(assessment)
    del stored.findings[:]
    stored.findings.extend(published)
    for finding in stored.findings:
        finding.ClearField("quote")
    return StoredReview(job.number, job.base_ref, stored, is_posted).check_text()


async def previous_submission(repository: Repository, task: Task) -> SubmitReviewRequest | None:
    """Returns the reviewer's latest review of the pull request by any job, from the check that stores it."""
    for commit in (await _reviewed_commits(repository, task.number))[:_MAX_COMMITS_SEARCHED]:
        if review := await review_of(repository, task, commit):
            return SubmitReviewRequest(head_sha=commit, assessment=review.assessment)
    return None


async def review_of(repository: Repository, task: Task, commit: str) -> StoredReview | None:
    """Returns the reviewer's latest review of one commit of the task's pull request."""
    checks = await job_checks.with_reviews(repository, commit, task.number, task.reviewer)
    return next((review for _, review in checks), None)


async def _reviewed_commits(repository: Repository, number: int) -> list[str]:
    """Returns the commits that summaries and reviews name, newest first. They include those lost to a force push."""
    dated = [
        (review["submitted_at"], review["commit_id"])
        for review in await repository.own_items(f"/pulls/{number}/reviews")
        if review["state"] != "PENDING" and review["commit_id"] and markers.marker_of(review["body"])
    ]
    for comment in await repository.own_items(f"/issues/{number}/comments"):
        if markers.marker_of(comment["body"]).startswith("wakeline:summary:"):
            # The summary's footer names its commit, after any that the text mentions.
            dated += [(comment["updated_at"], commit) for commit in _COMMIT.findall(comment["body"])[-1:]]
    oldest_first = sorted(dated, key=lambda each: each[0])
    return list(dict.fromkeys(commit for _, commit in reversed(oldest_first)))
