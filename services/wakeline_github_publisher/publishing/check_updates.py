"""Queues a change of a published check's conclusion when a finding is rejected, or its rejection is withdrawn."""

import asyncio
from dataclasses import replace

from wakeline._scores import without_findings
from wakeline.type.v1.receipt_pb2 import PUBLICATION_KIND_CHECK_UPDATE, PUBLICATION_STATUS_PUBLISHED
from wakeline_chassis.database.transaction import Transaction
from wakeline_github_publisher.entities.review_thread import Discussion
from wakeline_github_publisher.entities.task import Task
from wakeline_github_publisher.outcomes.rejections import Rejections
from wakeline_github_publisher.publishing import assessment_rules
from wakeline_github_publisher.store import review_history
from wakeline_github_publisher.store.queries import connections, publications, tasks
from wakeline_github_publisher.tasks.attach_run import load_authorization


async def update_checks(tx: Transaction, of_pull: Task, discussion: Discussion) -> None:
    """Compares each reviewer's verdict on the head commit with the one that the current rejections give."""
    connection = await connections.get(tx, connection_id=of_pull.connection_id)
    for reviewer in connection.settings.reviewers:
        reviewing = review_history.Reviewing(
            of_pull.connection_id, reviewer.name, of_pull.repository_id, of_pull.number
        )
        of_head = await review_history.tasks_of_head(tx, reviewing, discussion.head_sha)
        if reviewed := await review_history.latest_assessment(tx, reviewing, discussion.head_sha):
            # A later review of the commit has a check of its own, even if it has failed or is still running.
            later = [task for task in of_head if task.create_time > reviewed.create_time and task.expects_review]
            if reviewed.status == PUBLICATION_STATUS_PUBLISHED and not later:
                await _update_check(tx, reviewed.task_id, reviewed.publication_id, discussion)


async def _update_check(tx: Transaction, task_id: str, publication_id: str, discussion: Discussion) -> None:
    task = await tasks.get(tx, task_id=task_id, lock=True)
    reviewed = await publications.find(tx, publication_id=publication_id)
    if reviewed is None:
        return
    assessment = reviewed.request.assessment
    rejections, thread_ids = (
        Rejections(task, discussion, is_job=False),
        await review_history.thread_ids(tx, task, reviewed),
    )
    rejected = await asyncio.to_thread(rejections.repeated_in, assessment, thread_ids)
    last = await review_history.latest_check_update(tx, reviewed) or reviewed
    # An update that ended unsent is tried again, unless an operator cancelled it.
    was_lost = not (last.is_pending or last.status == PUBLICATION_STATUS_PUBLISHED or last.cancel_requested)
    if rejected.keys() == assessment_rules.rejected_keys(assessment, last.withheld) and not was_lost:
        return
    conclusion = assessment_rules.conclusion(without_findings(assessment, rejected), task.policy)
    if conclusion != last.conclusion or was_lost:
        authorization = await load_authorization(tx, task_id, reviewed.run_id)
        withheld = assessment_rules.withheld(assessment, authorization.policy, authorization.ignored, rejected=rejected)
        # A reply may have reopened the task since, and the check belongs to the request that made the review.
        as_reviewed = replace(task, request_id=reviewed.request_id, run_id=reviewed.run_id)
        await publications.enqueue(
            tx, as_reviewed, PUBLICATION_KIND_CHECK_UPDATE, conclusion=conclusion, withheld=withheld
        )
