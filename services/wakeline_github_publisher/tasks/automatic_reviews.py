"""Gives a reviewer one automatic task for each head commit and base branch, however many webhooks report them."""

import itertools
from typing import NamedTuple

from wakeline.publisher.v1 import policy_pb2, task_pb2
from wakeline.publisher.v1.connection_pb2 import Reviewer
from wakeline_chassis.database.transaction import Transaction
from wakeline_github_publisher.entities.github_write import hashed_key
from wakeline_github_publisher.entities.task import NEW_BASE, PASSING_CONCLUSIONS
from wakeline_github_publisher.store import review_history
from wakeline_github_publisher.store.review_history import Reviewing
from wakeline_github_publisher.tasks import lifecycle
from wakeline_github_publisher.tasks.admission import TaskCandidate


class AutomaticReview(NamedTuple):
    """Which task is the automatic review of the pull request as it is now."""

    # Empty for a head's first review. After a retarget it gives the same head's next review markers of its own.
    origin_id: str
    exists: bool


def reviewing(candidate: TaskCandidate, reviewer: Reviewer) -> Reviewing:
    trigger = candidate.trigger
    return Reviewing(candidate.connection.connection_id, reviewer.name, trigger.repository_id, trigger.number)


async def identify(tx: Transaction, candidate: TaskCandidate, reviewer: Reviewer) -> AutomaticReview:
    pull, trigger = candidate.pull, candidate.trigger
    of_head = await review_history.tasks_of_head(tx, reviewing(candidate, reviewer), pull.head_sha)
    since_retarget = list(itertools.takewhile(lambda task: task.reviews(pull), reversed(of_head)))
    if automatic := next((task for task in since_retarget if task.is_automatic), None):
        return AutomaticReview(automatic.origin_id, exists=True)
    if len(since_retarget) == len(of_head) and trigger.kind != policy_pb2.TRIGGER_RETARGETED:
        return AutomaticReview("", exists=False)
    # The id comes from the signed payload, so that a replay after a restore finds the same markers on GitHub.
    when = (trigger.reported or pull).update_time.isoformat()
    return AutomaticReview(hashed_key(NEW_BASE, f"{pull.metadata.base_ref}\0{when}\0{len(of_head)}"), exists=False)


async def withdraw_outdated_pass(tx: Transaction, candidate: TaskCandidate, reviewer: Reviewer) -> None:
    """Replaces a passing check that was for another base branch, when the policy does not review the new diff."""
    pull = candidate.pull
    verdict = await review_history.latest_verdict(tx, reviewing(candidate, reviewer), pull.head_sha)
    if not verdict or verdict.conclusion not in PASSING_CONCLUSIONS or verdict.base_ref in ("", pull.metadata.base_ref):
        return
    review = await identify(tx, candidate, reviewer)
    if review.exists:
        return
    ids = {"origin_id": review.origin_id, "request_id": review.origin_id}
    task, _ = await lifecycle.insert_task(tx, candidate, reviewer, prompt="", **ids)
    await lifecycle.abandon_task(tx, task, task_pb2.TASK_STATUS_FAILED, "base_changed")
