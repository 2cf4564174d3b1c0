"""Opens tasks for `RequestReview` and `OpenTask` calls, which need no webhook."""

from collections.abc import AsyncIterator
from dataclasses import dataclass, replace

from wakeline.publisher.v1.connection_pb2 import Reviewer
from wakeline.publisher.v1.policy_pb2 import TRIGGER_API
from wakeline.publisher.v1.service_pb2 import OpenTaskRequest, RequestReviewRequest
from wakeline_chassis.database.database import Database
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.errors import InvalidArgument
from wakeline_chassis.identity.caller import Caller, service_caller
from wakeline_chassis.protobuf_conversion import digest
from wakeline_github_publisher.entities.connection import Connection
from wakeline_github_publisher.entities.github_write import hashed_key
from wakeline_github_publisher.entities.pull_request import Person
from wakeline_github_publisher.entities.task import Task
from wakeline_github_publisher.errors import NotAdmitted, RepositoryNotFound, RequestExists, ReviewerNotFound, StaleHead
from wakeline_github_publisher.github import app_api, pull_requests
from wakeline_github_publisher.github.client_factory import ClientFactory
from wakeline_github_publisher.github.errors import GitHubRefused
from wakeline_github_publisher.github.repository_client import Repository
from wakeline_github_publisher.store import account_links, activity_log
from wakeline_github_publisher.store.queries import connections, tasks
from wakeline_github_publisher.tasks import interrupted_jobs
from wakeline_github_publisher.tasks.admission import TaskCandidate, TaskTrigger
from wakeline_github_publisher.tasks.lifecycle import open_task

Request = RequestReviewRequest | OpenTaskRequest


@dataclass(frozen=True)
class ReviewRequests:
    database: Database
    github: ClientFactory

    async def open_tasks(self, caller: Caller, request: Request) -> list[Task]:
        # The service reads the connections, which a member cannot see. What the member may do is checked below.
        service = service_caller(caller.tenant)
        async with self.database.transaction(service) as tx:
            if first := await _earlier_result(tx, caller, request):
                return first
            named = {"connection_id": request.connection_id} if request.connection_id else {}
            active = await connections.active(tx, **named)
        candidate, reviewers = await self._admit(caller, request, active)
        unposted = await self._unposted_reviews(caller.tenant, candidate, reviewers)

        async with self.database.transaction(service) as tx:
            if not await tasks.claim_request(tx, request.request_id, caller.user, _digest(request)):
                return await _earlier_result(tx, caller, request)
            opened = []
            for reviewer in reviewers:
                if stored := unposted.get(reviewer.name):
                    opened.append(await interrupted_jobs.open_task(tx, candidate, reviewer, stored))
                else:
                    opened.append((await open_task(tx, candidate, reviewer))[0])
            await tasks.set_request_result(tx, request.request_id, [task.task_id for task in opened])
            for task in opened:
                await activity_log.record(tx, task, "requested", f"by {caller.user or 'a service'}")
            return opened

    async def _unposted_reviews(
        self, tenant: str, candidate: TaskCandidate, reviewers: list[Reviewer]
    ) -> dict[str, interrupted_jobs.UnpostedReview | None]:
        """Returns, by reviewer, any review that an interrupted CI job left for this one to post."""
        connection, trigger = candidate.connection, candidate.trigger
        if not (job := connection.job):
            return {}
        repository = self.github.repository(tenant, connection, trigger.repository_id, trigger.repository)
        return {each.name: await interrupted_jobs.find(repository, job, each.name) for each in reviewers}

    async def _admit(
        self, caller: Caller, request: Request, active: list[Connection]
    ) -> tuple[TaskCandidate, list[Reviewer]]:
        connection, repository = await find_repository(self.github, caller.tenant, request.repository, active)
        try:
            pull = await pull_requests.pull(repository, request.number)
        except GitHubRefused as refusal:
            raise (RepositoryNotFound() if refusal.status_code == 404 else refusal) from None
        async with self.database.transaction(service_caller(caller.tenant)) as tx:
            authors_user = await account_links.user(tx, connection.connection_id, pull.author.account_id)
            accounts = await account_links.accounts(tx, connection.connection_id, caller.user)
        is_outside = isinstance(request, OpenTaskRequest)
        request_id = hashed_key("api", request.request_id)
        if job := connection.job:
            if (request.number, pull.head_sha) != (job.number, job.head_sha):
                raise StaleHead
            # Markers include this id, so every job that reviews the same diff finds what the others have posted.
            request_id = hashed_key("job", job.base_ref)
        trigger = TaskTrigger(
            repository.repository_id, repository.full_name, request.number, TRIGGER_API, request_id=request_id
        )
        candidate = TaskCandidate(
            connection, trigger, pull, None, authors_user, getattr(request, "owner", ""), is_outside
        )
        reviewers = [each for each in connection.settings.reviewers if request.reviewer in ("", each.name)]
        if not caller.sees_whole_tenant:
            candidate, reviewers = await self._admit_member(
                replace(candidate, linked_user=caller.user), repository, accounts, reviewers
            )
        if not reviewers:
            raise ReviewerNotFound
        if not pull.is_open:
            raise NotAdmitted("The pull request is closed.")
        return candidate, reviewers

    async def _admit_member(
        self, candidate: TaskCandidate, repository: Repository, accounts: list[int], reviewers: list[Reviewer]
    ) -> tuple[TaskCandidate, list[Reviewer]]:
        """Keeps the reviewers that a member may invoke. The run shows code, so GitHub must confirm read access."""
        refusals: list[str] = []
        async for person, permission in readers(repository, accounts):
            candidate = replace(candidate, person=person)
            refusals = [candidate.refusal(reviewer, permission) or "" for reviewer in reviewers]
            if not refusals or not all(refusals):
                return candidate, [each for each, refusal in zip(reviewers, refusals, strict=True) if not refusal]
        if refusals:
            raise NotAdmitted(f"The policy does not let you invoke the reviewer: {refusals[0].replace('_', ' ')}.")
        raise RepositoryNotFound


async def find_repository(
    github: ClientFactory, tenant: str, full_name: str, active: list[Connection]
) -> tuple[Connection, Repository]:
    if not app_api.is_full_name(full_name):
        raise InvalidArgument({"repository": "must be owner/name"})
    found = []
    for connection in active:
        listed = await app_api.repository(github.installation(tenant, connection), full_name)
        if listed and connection.covers(listed.repository_id):
            found.append((connection, github.repository(tenant, connection, listed.repository_id, listed.repository)))
    if len(found) > 1:
        raise InvalidArgument({"connection_id": "is required, because several connections have that repository"})
    if not found:
        raise RepositoryNotFound
    return found[0]


async def readers(repository: Repository, accounts: list[int]) -> AsyncIterator[tuple[Person, str]]:
    """Yields those of these GitHub accounts that can read a repository, each with its permission."""
    for account_id in accounts:
        person = await app_api.person(repository.installation, account_id)
        if person and (permission := await pull_requests.permission(repository, person)) != "none":
            yield person, permission


async def _earlier_result(tx: Transaction, caller: Caller, request: Request) -> list[Task]:
    earlier = await tasks.find_request(tx, request.request_id)
    if earlier and (earlier.digest != _digest(request) or earlier.requester != caller.user):
        raise RequestExists
    first = [await tasks.get(tx, task_id=task_id) for task_id in earlier.task_ids] if earlier else []
    if not all(caller.sees(task.owner) for task in first):
        raise RequestExists
    return first


def _digest(request: Request) -> bytes:
    return request.DESCRIPTOR.name.encode() + digest(request)
