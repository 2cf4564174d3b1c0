"""Requests reviews, and reads a task with its publications and approvals."""

import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import wakeline
from wakeline.publisher.v1 import admin_pb2
from wakeline.publisher.v1.audit_pb2 import Approval, Publication
from wakeline.publisher.v1.connection_pb2 import Connection
from wakeline.publisher.v1.service_pb2 import (
    GetPublicationRequest,
    GetPublicationResponse,
    GetTaskRequest,
    ListTaskPublicationsRequest,
    RequestReviewRequest,
)
from wakeline.publisher.v1.task_pb2 import Task, TaskRun
from wakeline.type.v1.receipt_pb2 import PUBLICATION_KIND_ASSESSMENT
from wakeline_cli import id_prefixes, terminal
from wakeline_cli.command_hints import invocation
from wakeline_cli.errors import CliError, ExitCode
from wakeline_cli.github import connections, repositories
from wakeline_cli.github.pull_request_address import PullAddress
from wakeline_cli.paging import iter_items


@dataclass(frozen=True)
class TaskRecord:
    task: Task
    runs: Sequence[TaskRun]
    reviews: Sequence[GetPublicationResponse]
    publications: Sequence[Publication]
    approvals: Sequence[Approval]


def connection_for(client: wakeline.Client, pull: PullAddress, name: str | None) -> Connection | None:
    """Picks a pull request's connection by host, since two GitHub servers may have the same repository name.

    Returns None for a member, who may not list connections.
    """
    try:
        if name is not None:
            return connections.choose(client, name)
        candidates = [each for each in connections.list_all(client) if pull.is_served_by(each.settings.api_url)]
    except wakeline.PermissionDenied:
        return None
    if len(candidates) > 1:
        candidates = [each for each in candidates if _covers(client, each, pull.repository)]
    if not candidates:
        raise CliError(
            f"No connection serves {pull.page or pull}. See: {invocation()} github connect --help."
            f" To review without an App: {invocation()} review URL --dry-run",
            ExitCode.NOT_FOUND,
        )
    return connections.require_one(candidates)


def request(client: wakeline.Client, pull: PullAddress, connection: str | None, reviewer: str | None) -> list[Task]:
    asked = RequestReviewRequest(
        request_id=uuid.uuid4().hex,
        repository=pull.repository,
        number=pull.number,
        connection_id=connection or "",
        reviewer=reviewer or "",
    )
    with terminal.spinner("Asking for the review"):
        return list(client.publisher.RequestReview(asked).tasks)


def resolve_id(client: wakeline.Client, given: str | None) -> str:
    return id_prefixes.TASK.resolve(client, given) if given else ""


def publications(client: wakeline.Client, task_id: str, status: Any = None) -> Iterator[Publication]:
    asked = admin_pb2.ListPublicationsRequest(task_id=task_id, status=status)
    return iter_items(client.github_admin.ListPublications, asked, "publications")


def approvals(client: wakeline.Client, task_id: str, status: Any = None) -> Iterator[Approval]:
    asked = admin_pb2.ListApprovalsRequest(task_id=task_id, status=status)
    return iter_items(client.github_admin.ListApprovals, asked, "approvals")


def read_record(client: wakeline.Client, given: str) -> TaskRecord:
    """Reads everything about a task, oldest first. A member sees no approvals."""
    publisher, task_id = client.publisher, id_prefixes.TASK.resolve(client, given)
    found = publisher.GetTask(GetTaskRequest(task_id=task_id))
    request = ListTaskPublicationsRequest(task_id=task_id)
    written: list[Publication] = list(iter_items(publisher.ListTaskPublications, request, "publications"))[::-1]
    reviews = [
        publisher.GetPublication(GetPublicationRequest(publication_id=each.receipt.publication_id))
        for each in written
        if each.receipt.kind == PUBLICATION_KIND_ASSESSMENT
    ]
    try:
        asked = list(approvals(client, task_id))[::-1]
    except wakeline.PermissionDenied:
        asked = []
    return TaskRecord(found.task, found.runs, reviews, written, asked)


def _covers(client: wakeline.Client, connection: Connection, repository: str) -> bool:
    try:
        covered = repositories.list_installed(client, connection)
    except wakeline.FailedPrecondition:
        return False  # One suspended installation must not stand in the way of the others.
    return any(each.repository.casefold() == repository.casefold() for each in covered)
