"""Carries a reviewer's verdict over to a new commit or base branch when the pull request's own diff is unchanged."""

from dataclasses import dataclass

from wakeline.publisher.v1 import policy_pb2, task_pb2
from wakeline.publisher.v1.assessment_pb2 import SIDE_BASE, DiffExcerpt, Finding
from wakeline.publisher.v1.connection_pb2 import Reviewer
from wakeline.publisher.v1.service_pb2 import SubmitReviewRequest
from wakeline.type.v1 import receipt_pb2
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.work.lease import Lease
from wakeline_github_publisher.connections import policy as rules
from wakeline_github_publisher.entities import own_changes
from wakeline_github_publisher.entities.own_changes import OwnDiff
from wakeline_github_publisher.entities.publication import Publication
from wakeline_github_publisher.entities.task import Task, Tool
from wakeline_github_publisher.github import comparisons
from wakeline_github_publisher.github.repository_client import Repository
from wakeline_github_publisher.publishing import assessment_rules
from wakeline_github_publisher.publishing.finding_anchors import permalink
from wakeline_github_publisher.store import activity_log, review_history
from wakeline_github_publisher.store.queries import publications, tasks
from wakeline_github_publisher.tasks import automatic_reviews, lifecycle
from wakeline_github_publisher.tasks.admission import TaskCandidate


@dataclass(frozen=True, slots=True)
class ReusableReview:
    """A published assessment, and the two versions of the diff that it holds for."""

    task: Task
    publication: Publication
    before: OwnDiff
    after: OwnDiff


async def find(
    lease: Lease, repository: Repository, candidate: TaskCandidate, reviewer: Reviewer
) -> ReusableReview | None:
    """Returns the reviewer's latest review if it still holds. Asks GitHub only if the diff's size is the same."""
    pull = candidate.pull
    async with lease.transaction() as tx:
        reviewing = automatic_reviews.reviewing(candidate, reviewer)
        publication_id = await review_history.last_assessment_of_size(tx, reviewing, pull.diff_size)
        if not publication_id or (await automatic_reviews.identify(tx, candidate, reviewer)).exists:
            return None
        publication = await publications.get(tx, publication_id=publication_id)
        task = await tasks.get(tx, task_id=publication.task_id)
        # A reply reopens a task under the current policy, which need not be the one that its review followed.
        if task.request_id != publication.request_id and await review_history.has_newer_policy(tx, task):
            return None
    is_same_reviewer = (task.policy, task.assigned_profile) == (
        rules.effective(reviewer, task.repository_id),
        reviewer.agent_profile,
    )
    if not (is_same_reviewer and publication.request.assessment.complete):
        return None
    before = await comparisons.own_diff(repository, task.base_sha, task.head_sha)
    after = await comparisons.own_diff(repository, pull.base_sha, pull.head_sha) if before else None
    if not (before and after and after.files):
        return None
    paths = before.files.keys() | after.files.keys()
    # The patches are compared first, as that needs no further request.
    if len(own_changes.same_patches(before.files, after.files)) < len(paths):
        return None
    if await comparisons.unchanged_paths(repository, before, after) != paths:
        return None
    return ReusableReview(task, publication, before.files, after.files)


async def open_task(
    tx: Transaction, candidate: TaskCandidate, reviewer: Reviewer, origin_id: str, review: ReusableReview
) -> Task | None:
    """Opens a task that publishes the earlier assessment without an agent. Returns None if that was just erased."""
    earlier, source = await tasks.get(tx, task_id=review.task.task_id, lock=True), review.publication
    if earlier.owner != review.task.owner:
        return None
    # A verdict that is carried over again still names the run that made it.
    origin = (
        task_pb2.CarriedOver(task_id=earlier.task_id, run_id=source.run_id, head_sha=earlier.head_sha)
        if source.run_id
        else review.task.carried_over
    )
    # The copy belongs to the original's owner, so that erasing them removes both.
    fields = {"owner": earlier.owner, "carried_over": origin, "prompt": "", "status": task_pb2.TASK_STATUS_PUBLISHING}
    task, _ = await lifecycle.insert_task(tx, candidate, reviewer, origin_id=origin_id, request_id=origin_id, **fields)
    await activity_log.record(tx, task, "carried_over", f"{task.head_sha} from {origin.head_sha} {origin.task_id}")

    request = SubmitReviewRequest(head_sha=task.head_sha, assessment=source.request.assessment)
    excerpts = list(assessment_rules.read_excerpts(source.excerpts))
    for finding, excerpt in zip(request.assessment.findings, excerpts, strict=True):
        if offset := own_changes.offset_of(finding, review.before, review.after):
            _move(finding, excerpt, offset)
            if finding.side != SIDE_BASE:
                finding.permalink = permalink(candidate.pull.repository_url, task.head_sha, finding.path, finding)
    if task.policy.tools.get(Tool.SUBMIT_REVIEW) == policy_pb2.TOOL_RULE_REQUIRE_APPROVAL:
        await publications.enqueue(tx, task, receipt_pb2.PUBLICATION_KIND_CHECK_START)
    publication = await publications.enqueue(
        tx,
        task,
        receipt_pb2.PUBLICATION_KIND_ASSESSMENT,
        tool=Tool.SUBMIT_REVIEW,
        arguments=request.SerializeToString(),
        excerpts=assessment_rules.encode_excerpts(excerpts),
        withheld=source.withheld,
        conclusion=assessment_rules.conclusion(request.assessment, task.policy),
    )
    return await tasks.update(tx, task, publication_id=publication.publication_id)


def _move(finding: Finding, excerpt: DiffExcerpt, offset: own_changes.Offset) -> None:
    lines = offset.base if finding.side == SIDE_BASE else offset.head
    finding.line += lines
    finding.start_line += lines if finding.start_line else 0
    for line in excerpt.lines:
        line.base_line += offset.base if line.base_line else 0
        line.head_line += offset.head if line.head_line else 0
