"""Stores a verified webhook as a delivery, schedules its processing, and records the outcome."""

from wakeline.publisher.v1 import audit_pb2
from wakeline_chassis.database.transaction import Transaction
from wakeline_github_publisher import work_kinds
from wakeline_github_publisher.entities.connection import Connection, Delivery
from wakeline_github_publisher.entities.task import pull_request_subject
from wakeline_github_publisher.store import review_history
from wakeline_github_publisher.store.queries import deliveries, tasks
from wakeline_github_publisher.tasks.admission import TaskTrigger
from wakeline_github_publisher.webhooks.payloads import Payload

INSTALLATION_EVENTS = ("installation", "installation_repositories")


async def store_delivery(
    tx: Transaction, connection: Connection, delivery_id: str, event: str, payload: Payload, document: bytes
) -> bool:
    """Stores a webhook and schedules its processing. Returns False if its delivery id was already stored."""
    if event in ("check_run", "check_suite"):
        payload = await _with_pull_request(tx, connection, payload)
        document = payload.model_dump_json().encode()
    trigger = payload.trigger(event, connection.app_login)
    renamed = payload.repository if event == "repository" and payload.action in ("renamed", "transferred") else None
    subject = reason = ""
    if event in INSTALLATION_EVENTS:
        subject = f"{connection.connection_id}/installation"
    elif isinstance(trigger, TaskTrigger):
        subject = pull_request_subject(connection.connection_id, trigger.repository_id, trigger.number)
    elif not renamed:
        reason = trigger
    delivery = Delivery(
        delivery_id=delivery_id,
        connection_id=connection.connection_id,
        event=f"{event}.{payload.action}".rstrip("."),
        pull_request=payload.place,
        subject=subject,
        payload=document if subject else b"",
        status=audit_pb2.DELIVERY_STATUS_PENDING if subject else final_status(reason),
        reason=reason,
        task_ids=[],
        create_time=tx.now,
    )
    if not await deliveries.insert_new(tx, delivery):
        return False
    if subject:
        tx.schedule(work_kinds.DELIVERIES, subject)
    if renamed:
        # Only the displayed name changes. If renames arrive out of order, GitHub redirects from the old name.
        await tasks.rename_repository(tx, connection.connection_id, renamed.id, renamed.full_name)
    return True


def final_status(reason: str) -> audit_pb2.DeliveryStatus.ValueType:
    return audit_pb2.DELIVERY_STATUS_IGNORED if reason else audit_pb2.DELIVERY_STATUS_ACCEPTED


async def _with_pull_request(tx: Transaction, connection: Connection, payload: Payload) -> Payload:
    """Finds a check's pull request by its marker. GitHub names none for a fork, and several for a shared commit."""
    check = payload.check_run or payload.check_suite
    if not (check and payload.repository):
        return payload
    of_head = await review_history.tasks_of_commit(tx, connection.connection_id, payload.repository.id, check.head_sha)
    marked = [task for task in of_head if payload.check_run and task.marker("check") == payload.check_run.external_id]
    named = [task for task in of_head if task.number in {each.number for each in check.pull_requests}]
    task = next(iter(marked or named or of_head), None)
    return payload.with_pull_request(task.number) if task else payload
