"""Stores a verified webhook, and opens the tasks that it calls for."""

import uuid
from collections.abc import Sequence
from typing import Any

from wakeline.publisher.v1 import connection_pb2
from wakeline.publisher.v1.events_pb2 import TaskRequested
from wakeline.publisher.v1.task_pb2 import TASK_STATUS_CANCELLED
from wakeline_chassis.database.transaction import Transaction
from wakeline_github_publisher.domain import work
from wakeline_github_publisher.domain.connection import Connection, with_defaults
from wakeline_github_publisher.domain.delivery import Delivery
from wakeline_github_publisher.domain.pull_request import REVIEWED_ACTIONS, Pull
from wakeline_github_publisher.domain.task import AWAITING_ASSESSMENT, Task, pull_request_subject
from wakeline_github_publisher.github.webhooks import Payload
from wakeline_github_publisher.store import installations
from wakeline_github_publisher.store.records import deliveries, tasks
from wakeline_github_publisher.usecases.publications import abandon


async def receive(
    tx: Transaction, connection: Connection, delivery_id: str, event: str, payload: Payload, document: bytes
) -> None:
    subject = reason = ""
    if event != "pull_request":
        reason = "event_not_reviewed"
    elif payload.action not in REVIEWED_ACTIONS:
        reason = "action_not_reviewed"
    else:
        repository, number = payload.target()
        if connection.covers(repository.id):
            subject = pull_request_subject(connection.connection_id, repository.id, number)
        else:
            reason = "repository_not_enabled"
    delivery = Delivery(
        delivery_id=delivery_id,
        connection_id=connection.connection_id,
        event=event,
        subject=subject,
        payload=document if subject else b"",
        status=connection_pb2.DELIVERY_STATUS_PENDING if subject else connection_pb2.DELIVERY_STATUS_IGNORED,
        reason=reason,
        task_ids=[],
        receive_time=tx.now,
    )
    if await deliveries.insert_new(tx, delivery) and subject:
        tx.schedule(work.DELIVERIES, subject)


async def act_on(tx: Transaction, delivery: Delivery, connection: Connection, repository_id: int, pull: Pull) -> None:
    """`pull` is what GitHub says now, not what the webhook said then."""
    where = {"connection_id": connection.connection_id, "repository_id": repository_id, "number": pull.shown.number}
    waiting = tasks.select(tx, **where).where(tasks.table.c.status.in_(AWAITING_ASSESSMENT))
    for task in await tasks.all(tx, waiting.with_for_update(key_share=True)):
        if task.head_sha != pull.head_sha:
            await abandon(tx, task, TASK_STATUS_CANCELLED, "stale_head")

    user = await installations.linked_user(tx, connection, pull.author_id)
    if reason := pull.reason_to_ignore(user):
        await settle(tx, delivery, reason=reason)
        return
    task_ids = [
        await _open_task(tx, connection, reviewer, repository_id, pull, owner=user or connection.owner)
        for reviewer in connection.settings.reviewers
    ]
    await settle(tx, delivery, task_ids=task_ids)


async def settle(tx: Transaction, delivery: Delivery, *, reason: str = "", task_ids: Sequence[str] = ()) -> None:
    status = connection_pb2.DELIVERY_STATUS_IGNORED if reason else connection_pb2.DELIVERY_STATUS_ACCEPTED
    await deliveries.update(tx, delivery, status=status, reason=reason, task_ids=list(task_ids), payload=b"")


async def _open_task(
    tx: Transaction,
    connection: Connection,
    reviewer: connection_pb2.Reviewer,
    repository_id: int,
    pull: Pull,
    owner: str,
) -> str:
    identity: dict[str, Any] = {
        "connection_id": connection.connection_id,
        "repository_id": repository_id,
        "number": pull.shown.number,
        "reviewer": reviewer.name,
        "head_sha": pull.head_sha,
        "request_id": "",
    }
    task = Task(
        task_id=uuid.uuid4().hex,
        owner=owner,
        policy=with_defaults(reviewer.policy),
        repository=pull.shown.repository,
        create_time=tx.now,
        **identity,
    )
    if not await tasks.insert_new(tx, task):
        return (await tasks.get(tx, **identity)).task_id
    tx.emit(
        TaskRequested(
            task_id=task.task_id,
            owner=task.owner,
            agent_profile=reviewer.agent_profile,
            pull_request=task.pull_request,
            prompt=task.prompt(),
        )
    )
    return task.task_id
