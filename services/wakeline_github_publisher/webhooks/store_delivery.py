"""Stores a verified webhook as a delivery, schedules its processing, and records the outcome."""

from wakeline.publisher.v1 import audit_pb2
from wakeline_chassis.database.transaction import Transaction
from wakeline_github_publisher import work_kinds
from wakeline_github_publisher.entities.connection import Connection, Delivery
from wakeline_github_publisher.entities.task import pull_request_subject
from wakeline_github_publisher.outcomes.worker import note_activity
from wakeline_github_publisher.store import findings, review_history
from wakeline_github_publisher.store.queries import deliveries, tasks
from wakeline_github_publisher.tasks.admission import TaskTrigger
from wakeline_github_publisher.webhooks.payloads import Payload

INSTALLATION_EVENTS = ("installation", "installation_repositories")
_THREAD_EVENT = "pull_request_review_thread"
# The webhooks that may come with a new outcome, and whether the threads are read at once or in a few minutes.
_SIGNS_OF_OUTCOMES = {
    (_THREAD_EVENT, "resolved"): True,
    (_THREAD_EVENT, "unresolved"): True,
    ("pull_request", "closed"): True,
    ("pull_request", "reopened"): False,
    ("pull_request", "synchronize"): False,
    ("pull_request_review_comment", "created"): False,
    ("issue_comment", "created"): False,
}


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
    is_watched = await _note_activity(tx, connection, event, payload)
    if is_watched and event == _THREAD_EVENT:
        reason = ""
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
        await findings.rename_repository(tx, connection.connection_id, renamed.id, renamed.full_name)
    return True


def final_status(reason: str) -> audit_pb2.DeliveryStatus.ValueType:
    return audit_pb2.DELIVERY_STATUS_IGNORED if reason else audit_pb2.DELIVERY_STATUS_ACCEPTED


async def _note_activity(tx: Transaction, connection: Connection, event: str, payload: Payload) -> bool:
    """Has a pull request's threads read, if the webhook suggests that they changed and it has published findings.

    The read gives the current state, so neither the order of these webhooks nor a repeat matters.
    """
    read_now = _SIGNS_OF_OUTCOMES.get((event, payload.action))
    if (
        read_now is None
        or payload.repository is None
        or (payload.sender and payload.sender.login == connection.app_login)
    ):
        return False
    subject = pull_request_subject(connection.connection_id, payload.repository.id, payload.number)
    return await note_activity(tx, subject, read_now=read_now)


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
