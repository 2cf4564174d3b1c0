"""Erases a user's data from the publisher.

The user's tasks are emptied and anonymized, but stay, with the record of each write to GitHub. Without those rows the
next webhook would review the same commit again, a check would stay in progress, and a write could be sent twice.
"""

from wakeline.publisher.v1 import audit_pb2, task_pb2
from wakeline.trajectory.v1.events_pb2 import RunsDeleted
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.erasure.hooks import ErasureMustWait
from wakeline_chassis.identity.erasure_subject import ERASED_USER
from wakeline_github_publisher import work_kinds
from wakeline_github_publisher.entities.task import UNFINISHED_STATUSES
from wakeline_github_publisher.store import erasure as store
from wakeline_github_publisher.store import findings
from wakeline_github_publisher.store.queries import deliveries, tasks
from wakeline_github_publisher.store.replays import delete_inputs_of_pull_request
from wakeline_github_publisher.tasks import attach_replay
from wakeline_github_publisher.tasks.lifecycle import abandon_task
from wakeline_github_publisher.webhooks import payloads

_REASON = "erased"
_NO_INITIATOR = {"initiator_login": "", "initiator_id": 0, "prompt": ""}


async def erase_user(tx: Transaction, user: str) -> int:
    """Erases one batch of a user's rows and returns its size. Account links go last, as the other steps need them."""
    steps = (
        _erase_replays,
        _erase_owned_tasks,
        store.erase_findings,
        _erase_initiator,
        _erase_actor,
        store.anonymize_refused_person,
        _erase_account_links,
    )
    for step in steps:
        if count := await step(tx, user):
            return count
    return 0


async def on_runs_deleted(tx: Transaction, event: RunsDeleted) -> None:
    """Removes what is kept only for as long as a run is, so that retention and regression sets apply to it too."""
    await attach_replay.on_runs_deleted(tx, event)
    if not event.text_only:
        await findings.delete_of_runs(tx, event.run_ids)


async def check_writes_settled(tx: Transaction) -> None:
    """Delays a tenant's erasure until GitHub lists its latest write, so that reconnecting cannot duplicate that."""
    if await store.has_unsettled_write(tx):
        raise ErasureMustWait("GitHub to list a write that was just sent")


async def _erase_replays(tx: Transaction, user: str) -> int:
    return await store.delete_replays(tx, owner=user)


async def _erase_owned_tasks(tx: Transaction, user: str) -> int:
    owned = await store.lock_tasks_owned_by(tx, user)
    for task in owned:
        if task.status in UNFINISHED_STATUSES:
            await abandon_task(tx, task, task_pb2.TASK_STATUS_CANCELLED, _REASON)
        await store.delete_task_content(tx, task)
        no_review = {"run_id": "", "publication_id": "", "carried_over": task_pb2.CarriedOver()}
        await tasks.update(tx, task, owner=ERASED_USER, **no_review, **_NO_INITIATOR)
        # A worker may hold one of the deleted publications in memory.
        await store.revoke_leases(tx, kind=work_kinds.PUBLICATIONS, subject=task.subject)
    return len(owned)


async def _erase_initiator(tx: Transaction, user: str) -> int:
    """Removes the user's login and text from other users' tasks that they triggered, as by replying to a finding."""
    initiated = await store.lock_tasks_initiated_by(tx, user)
    for task in initiated:
        # Without an initiator, the task would look like an operator's request, which policy does not filter.
        if task.status in UNFINISHED_STATUSES:
            await abandon_task(tx, task, task_pb2.TASK_STATUS_CANCELLED, _REASON)
        await tasks.update(tx, task, **_NO_INITIATOR)
        await delete_inputs_of_pull_request(tx, task)
    return len(initiated)


async def _erase_actor(tx: Transaction, user: str) -> int:
    if count := await store.anonymize_actor(tx, user):
        # A worker may have read the user as the connection's owner, and be about to give them a task.
        await store.revoke_leases(tx, kind=work_kinds.DELIVERIES)
    return count


async def _erase_account_links(tx: Transaction, user: str) -> int:
    """Unlinks the user's GitHub accounts and empties their pending webhooks. The ids stay, to detect a redelivery."""
    removed = await store.delete_account_links(tx, user)
    for link in removed:
        for delivery_id in await store.pending_deliveries_containing(
            tx, link.connection_id, str(link.github_account_id)
        ):
            each = await deliveries.get(tx, delivery_id=delivery_id, lock=True)
            sender = payloads.parse(each.payload).sender if each.payload else None
            if sender and sender.id == link.github_account_id:
                await deliveries.update(tx, each, status=audit_pb2.DELIVERY_STATUS_IGNORED, reason=_REASON, payload=b"")
    if removed:
        await store.revoke_leases(tx, kind=work_kinds.DELIVERIES)
    return len(removed)
