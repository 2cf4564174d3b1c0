"""Stores a verified webhook, and opens the tasks that it calls for."""

from collections.abc import Sequence

from wakeline.publisher.v1 import audit_pb2, policy_pb2, task_pb2
from wakeline.publisher.v1.connection_pb2 import Reviewer
from wakeline_chassis.database.transaction import Transaction
from wakeline_github_publisher import work_kinds
from wakeline_github_publisher.entities.connection import Connection
from wakeline_github_publisher.entities.delivery import Delivery
from wakeline_github_publisher.entities.task import Task, pull_request_subject
from wakeline_github_publisher.store import activity_log, dispatching
from wakeline_github_publisher.store.records import deliveries, tasks
from wakeline_github_publisher.tasks.lifecycle import Opening
from wakeline_github_publisher.tasks.trigger import Occasion
from wakeline_github_publisher.webhooks.payloads import Payload

INSTALLATION_EVENTS = ("installation", "installation_repositories")


async def receive(
    tx: Transaction, connection: Connection, delivery_id: str, event: str, payload: Payload, document: bytes
) -> bool:
    """False if it was received before."""
    if event == "check_run":
        payload = await _with_pull_request(tx, connection, payload)
        document = payload.model_dump_json().encode()
    occasion = payload.occasion(event, connection.app_login)
    renamed = (
        payload.repository
        if (event, payload.action) in (("repository", "renamed"), ("repository", "transferred"))
        else None
    )
    subject = reason = pull_request = ""
    if event in INSTALLATION_EVENTS:
        subject = f"{connection.connection_id}/installation"
    elif isinstance(occasion, Occasion):
        pull_request = f"{occasion.repository}#{occasion.number}"
        subject = pull_request_subject(connection.connection_id, occasion.repository_id, occasion.number)
    elif not renamed:
        reason = occasion
    delivery = Delivery(
        delivery_id=delivery_id,
        connection_id=connection.connection_id,
        event=f"{event}.{payload.action}".rstrip("."),
        pull_request=pull_request,
        subject=subject,
        payload=document if subject else b"",
        status=audit_pb2.DELIVERY_STATUS_PENDING if subject else _settled(reason),
        reason=reason,
        task_ids=[],
        create_time=tx.now,
    )
    if not await deliveries.insert_new(tx, delivery):
        return False
    if subject:
        tx.schedule(work_kinds.DELIVERIES, subject)
    if renamed:
        # Only the name that people see. If deliveries cross, the old name still leads there by a redirect.
        await dispatching.rename_repository(tx, connection.connection_id, renamed.id, renamed.full_name)
    return True


async def open_tasks(
    tx: Transaction, delivery: Delivery, opening: Opening, reviewers: Sequence[Reviewer], replied_to: Task | None
) -> None:
    opened = []
    for reviewer in reviewers:
        if replied_to and replied_to.head_sha == opening.pull.head_sha:
            task = await tasks.get(tx, task_id=replied_to.task_id, lock=True)
            task = await opening.reopen(tx, task, reviewer, opening.occasion.request_id)
        else:
            task, is_new = await opening.open(tx, reviewer)
            if not (is_new or task.origin_id) and _was_withdrawn(task, opening.occasion.trigger):
                # The head came back, or the pull request was reopened. It still has no review.
                task = await opening.reopen(tx, task, reviewer, f"again:{delivery.delivery_id}")
        opened.append(task.task_id)
    await settle(tx, delivery, opening.connection, task_ids=opened)


async def settle(
    tx: Transaction, delivery: Delivery, connection: Connection, reason: str = "", task_ids: Sequence[str] = ()
) -> None:
    await deliveries.update(tx, delivery, status=_settled(reason), reason=reason, task_ids=list(task_ids), payload=b"")
    detail = " ".join(filter(None, [delivery.delivery_id, delivery.event, delivery.pull_request, reason]))
    await activity_log.note(tx, connection, "delivery_ignored" if reason else "delivery_accepted", detail)


def _settled(reason: str) -> audit_pb2.DeliveryStatus.ValueType:
    return audit_pb2.DELIVERY_STATUS_IGNORED if reason else audit_pb2.DELIVERY_STATUS_ACCEPTED


def _was_withdrawn(task: Task, trigger: policy_pb2.Trigger.ValueType) -> bool:
    # An operator's rejection also changes the authority, and a late webhook must not get round that.
    is_deliberate = trigger in (policy_pb2.TRIGGER_READY_FOR_REVIEW, policy_pb2.TRIGGER_REOPENED)
    has_ended = task.status in (task_pb2.TASK_STATUS_CANCELLED, task_pb2.TASK_STATUS_FAILED)
    reasons = ("stale_head", "closed", *(["authorization_changed"] if is_deliberate else []))
    return has_ended and task.expects_review and task.reason in reasons


async def _with_pull_request(tx: Transaction, connection: Connection, payload: Payload) -> Payload:
    """GitHub names no pull request on a fork's check, and all of them on a shared commit's. The marker knows."""
    if not (payload.check_run and payload.repository):
        return payload
    where = {"connection_id": connection.connection_id, "repository_id": payload.repository.id}
    of_head = await tasks.all(tx, tasks.select(tx, head_sha=payload.check_run.head_sha, **where))
    marked = [task for task in of_head if task.marker("check") == payload.check_run.external_id]
    task = next(iter(marked or of_head), None)
    return payload.about(task.number) if task else payload
