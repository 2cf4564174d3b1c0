"""Finds what a past review was given, and the repository from which a replay can read its commits."""

import copy
from dataclasses import replace
from typing import NamedTuple

from wakeline.publisher.v1.policy_pb2 import TRIGGER_API
from wakeline.publisher.v1.pull_request_pb2 import PullRequest
from wakeline.publisher.v1.review_context_pb2 import ReviewInputs, ReviewOverview
from wakeline_chassis.database.database import Database
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.identity.caller import Caller, service_caller
from wakeline_chassis.protobuf_conversion import timestamp
from wakeline_github_publisher.entities.connection import Connection
from wakeline_github_publisher.entities.pull_request import Person, Pull
from wakeline_github_publisher.entities.task import Attachment, Task, Tool
from wakeline_github_publisher.errors import RepositoryNotFound, ReviewerNotFound, ReviewNotReplayable, TaskNotFound
from wakeline_github_publisher.github.client_factory import ClientFactory
from wakeline_github_publisher.store.queries import attachments, connections, publications, tasks
from wakeline_github_publisher.store.replays import inputs_of
from wakeline_github_publisher.tasks.admission import TaskTrigger
from wakeline_github_publisher.tasks.review_requests import find_repository

_NO_DESCRIPTION = "The pull request's title, description and linked issues at the time were not recorded."


class Source(NamedTuple):
    # Empty if another platform made the review.
    task_id: str
    connection: Connection
    repository_id: int
    repository: str
    inputs: ReviewInputs


async def of_run(database: Database, caller: Caller, run_id: str) -> Source:
    """Returns the source of a replay of one of this platform's runs, which the caller must be able to see."""
    async with database.transaction(service_caller(caller.tenant)) as tx:
        run = await attachments.find(tx, run_id=run_id)
        task = await tasks.get(tx, task_id=run.task_id) if run else None
        if not (run and task and caller.sees(task.owner)):
            raise TaskNotFound("No task has that run.")
        inputs = await inputs_of(tx, run_id) or await _inferred_inputs(tx, task, run)
        connection = await connections.get(tx, connection_id=task.connection_id)
    return Source(task.task_id, connection, task.repository_id, task.repository, inputs)


async def of_other_platform(database: Database, github: ClientFactory, tenant: str, given: ReviewInputs) -> Source:
    """Returns the source of a replay whose inputs the caller supplies, under the policy of one of our reviewers."""
    async with database.transaction(service_caller(tenant)) as tx:
        active = [each for each in await connections.active(tx) if github.allows(each.settings.api_url)]
    try:
        connection, repository = await find_repository(github, tenant, given.overview.pull_request.repository, active)
    except RepositoryNotFound:
        raise no_connection() from None
    reviewer = connection.reviewer(given.reviewer) or next(iter(connection.settings.reviewers), None)
    if reviewer is None:
        raise ReviewerNotFound
    inputs = copy.copy(given)
    inputs.reviewer = reviewer.name
    return Source("", connection, repository.repository_id, repository.full_name, inputs)


def no_connection() -> RepositoryNotFound:
    return RepositoryNotFound("No active connection has the review's repository, or you cannot read it on GitHub.")


async def _inferred_inputs(tx: Transaction, task: Task, run: Attachment) -> ReviewInputs:
    """Returns what the task shows of a review whose inputs are not recorded. GitHub's texts may be later ones."""
    is_latest = task.run_id == run.run_id
    submitted = await publications.find(tx, task_id=task.task_id, run_id=run.run_id, tool=Tool.SUBMIT_REVIEW)
    if not (submitted or (is_latest and task.expects_review)):
        raise ReviewNotReplayable("The run answered a comment or an issue, and made no review.")
    metadata = PullRequest(repository=task.repository, number=task.number, base_ref=task.base_ref)
    overview = ReviewOverview(pull_request=metadata, policy=task.policy, gaps=[_NO_DESCRIPTION])
    if previous := await publications.previous_assessment(tx, replace(task, run_id=run.run_id), run.create_time):
        overview.previous_head_sha = previous.request.head_sha
        overview.previous_assessment.CopyFrom(previous.request.assessment)
    # A task that was reopened has the later request's prompt, which may quote a reply to the findings.
    pull = Pull(metadata, task.head_sha, task.base_sha, Person("", 0, is_bot=False), is_open=True, is_draft=False)
    plain_prompt = TaskTrigger(task.repository_id, task.repository, task.number, TRIGGER_API).prompt(pull, task.policy)
    return ReviewInputs(
        reviewer=task.reviewer,
        base_sha=task.base_sha,
        head_sha=task.head_sha,
        prompt=(is_latest and task.prompt) or plain_prompt,
        read_time=timestamp(run.create_time),
        overview=overview,
    )
