"""Opens tasks on a caller's request, with no webhook."""

from dataclasses import dataclass, replace

from wakeline.publisher.v1.connection_pb2 import Reviewer
from wakeline.publisher.v1.policy_pb2 import TRIGGER_API
from wakeline.publisher.v1.service_pb2 import OpenTaskRequest, RequestReviewRequest
from wakeline_chassis.database.database import Database
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.errors import InvalidArgument
from wakeline_chassis.identity.caller import Caller, service_caller
from wakeline_chassis.protobuf import digest
from wakeline_github_publisher.entities.connection import Connection
from wakeline_github_publisher.entities.task import Task
from wakeline_github_publisher.entities.write import keyed
from wakeline_github_publisher.errors import NotAdmitted, RepositoryNotFound, RequestExists, ReviewerNotFound
from wakeline_github_publisher.github import app_api, pull_requests
from wakeline_github_publisher.github.client_factory import GitHub
from wakeline_github_publisher.github.errors import GitHubRefused
from wakeline_github_publisher.github.repository import Repository
from wakeline_github_publisher.store import account_links, activity_log, requests
from wakeline_github_publisher.store.records import connections, tasks
from wakeline_github_publisher.tasks.lifecycle import Opening
from wakeline_github_publisher.tasks.trigger import Occasion

Request = RequestReviewRequest | OpenTaskRequest


@dataclass(frozen=True)
class Requests:
    database: Database
    github: GitHub

    async def open(self, caller: Caller, request: Request) -> list[Task]:
        # The service reads the connections, which a member cannot see. What the member may do is checked below.
        service = service_caller(caller.tenant)
        async with self.database.transaction(service) as tx:
            if first := await _first_result(tx, caller, request):
                return first
            named = {"connection_id": request.connection_id} if request.connection_id else {}
            candidates = [each for each in await connections.all(tx, connections.select(tx, **named)) if each.is_active]
        opening, reviewers = await self._admit(caller, request, candidates)

        async with self.database.transaction(service) as tx:
            if not await requests.claim(tx, request.request_id, caller.user, _digest(request)):
                return await _first_result(tx, caller, request)
            opened = [(await opening.open(tx, reviewer))[0] for reviewer in reviewers]
            await requests.set_tasks(tx, request.request_id, [task.task_id for task in opened])
            for task in opened:
                await activity_log.note(tx, task, "requested", f"by {caller.user or 'a service'}")
            return opened

    async def _admit(
        self, caller: Caller, request: Request, candidates: list[Connection]
    ) -> tuple[Opening, list[Reviewer]]:
        connection, repository = await self._locate(caller.tenant, request.repository, candidates)
        try:
            pull = await pull_requests.pull(repository, request.number)
        except GitHubRefused as refusal:
            raise (RepositoryNotFound() if refusal.status_code == 404 else refusal) from None
        async with self.database.transaction(service_caller(caller.tenant)) as tx:
            authors_user = await account_links.user(tx, connection.connection_id, pull.author.account_id)
            accounts = await account_links.accounts(tx, connection.connection_id, caller.user)
        is_outside = isinstance(request, OpenTaskRequest)
        occasion = Occasion(
            repository.repository_id,
            repository.full_name,
            request.number,
            TRIGGER_API,
            request_id=keyed("api", request.request_id),
        )
        opening = Opening(connection, occasion, pull, None, authors_user, getattr(request, "owner", ""), is_outside)
        reviewers = [each for each in connection.settings.reviewers if request.reviewer in ("", each.name)]
        if not caller.sees_whole_tenant:
            opening, reviewers = await self._as_member(
                replace(opening, linked_user=caller.user), repository, accounts, reviewers
            )
        if not reviewers:
            raise ReviewerNotFound
        if not pull.is_open:
            raise NotAdmitted("The pull request is closed.")
        return opening, reviewers

    async def _as_member(
        self, opening: Opening, repository: Repository, accounts: list[int], reviewers: list[Reviewer]
    ) -> tuple[Opening, list[Reviewer]]:
        """A member reads the run, and so the code. GitHub must therefore say that they may."""
        refusals: list[str] = []
        for account_id in accounts:
            person = await app_api.person(repository.installation, account_id)
            permission = await pull_requests.permission(repository, person) if person else "none"
            if permission != "none":
                opening = replace(opening, person=person)
                refusals = [opening.refusal(reviewer, permission) or "" for reviewer in reviewers]
                if not refusals or not all(refusals):
                    return opening, [each for each, refusal in zip(reviewers, refusals, strict=True) if not refusal]
        if refusals:
            raise NotAdmitted(f"The policy does not let you invoke the reviewer: {refusals[0].replace('_', ' ')}.")
        raise RepositoryNotFound

    async def _locate(self, tenant: str, full_name: str, candidates: list[Connection]) -> tuple[Connection, Repository]:
        if not app_api.is_full_name(full_name):
            raise InvalidArgument({"repository": "must be owner/name"})
        found = []
        for connection in candidates:
            listed = await app_api.repository(self.github.installation(tenant, connection), full_name)
            if listed and connection.covers(listed.repository_id):
                found.append(
                    (connection, self.github.repository(tenant, connection, listed.repository_id, listed.repository))
                )
        if len(found) > 1:
            raise InvalidArgument({"connection_id": "is required, because several connections have that repository"})
        if not found:
            raise RepositoryNotFound
        return found[0]


async def _first_result(tx: Transaction, caller: Caller, request: Request) -> list[Task]:
    earlier = await requests.find(tx, request.request_id)
    if earlier and (earlier.digest != _digest(request) or earlier.requester != caller.user):
        raise RequestExists
    first = [await tasks.get(tx, task_id=task_id) for task_id in earlier.task_ids] if earlier else []
    if not all(caller.sees(task.owner) for task in first):
        raise RequestExists
    return first


def _digest(request: Request) -> bytes:
    return request.DESCRIPTOR.name.encode() + digest(request)
