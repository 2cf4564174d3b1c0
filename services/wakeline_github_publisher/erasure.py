"""Takes a user out of the tenant's record of what is on GitHub.

Their tasks stay, emptied and under no name, with what is known of each object. Without those, the next webhook
would review the same head again, a check would be left spinning, and a write in doubt could be sent twice.
"""

import sqlalchemy as sa

from wakeline.publisher.v1 import audit_pb2, task_pb2
from wakeline.type.v1 import receipt_pb2
from wakeline_chassis.database.tables import work as work_table
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.erasure import batches
from wakeline_chassis.erasure.hooks import ErasureMustWait
from wakeline_chassis.identity.erasure_subject import ERASED_USER
from wakeline_github_publisher import work_kinds
from wakeline_github_publisher.entities.task import UNDER_WAY, Task
from wakeline_github_publisher.store import tables
from wakeline_github_publisher.store.records import attachments, deliveries, tasks
from wakeline_github_publisher.tasks.approvals import abandon
from wakeline_github_publisher.webhooks import payloads

_TASKS_AT_ONCE = 20
_REASON = "erased"
_TIDYING = (receipt_pb2.PUBLICATION_KIND_CLEANUP, receipt_pb2.PUBLICATION_KIND_SWEEP)
_NOBODY_ASKED = {"initiator_login": "", "initiator_id": 0, "prompt": ""}
# Where the tenant's own records say who did something.
_SIGNATURES = (
    tables.connections.c.owner,
    tables.policy_revisions.c.author,
    tables.approvals.c.decided_by,
    tables.activity.c.actor,
)


async def erase_user(tx: Transaction, user: str) -> int:
    """Their links go last, because those tell which GitHub accounts are theirs."""
    return (
        await _disown_tasks(tx, user)
        or await _forget_what_they_asked(tx, user)
        or await _remove_signatures(tx, user)
        or await _unlink(tx, user)
    )


async def check_no_write_in_doubt(tx: Transaction) -> None:
    """A tenant that connects again has only the markers to go by, and GitHub may not list the latest yet."""
    if await batches.exists(tx, tables.writes, tables.writes.c.settle_time > tx.now):
        raise ErasureMustWait("GitHub to list a write that was just sent")


async def _disown_tasks(tx: Transaction, user: str) -> int:
    owned = await _lock_some(tx, tables.tasks.c.owner == user)
    for task in owned:
        await _disown(tx, task)
    return len(owned)


async def _disown(tx: Transaction, task: Task) -> None:
    publication = tables.publications.c
    runs = await attachments.all(tx, attachments.select(tx, task_id=task.task_id))
    if task.status in (*UNDER_WAY, task_pb2.TASK_STATUS_PUBLISHING):
        await abandon(tx, task, task_pb2.TASK_STATUS_CANCELLED, _REASON)
    of_task = tx.in_tenant(tables.publications, task_id=task.task_id)
    still_to_tidy = (publication.status == receipt_pb2.PUBLICATION_STATUS_PENDING) & publication.kind.in_(_TIDYING)
    await tx.execute(tables.publications.delete().where(of_task, ~still_to_tidy))
    await tx.execute(tables.publications.update().where(of_task).values(owner=ERASED_USER, run_id=""))
    for table in (tables.approvals, tables.attachments, tables.activity):
        await tx.execute(table.delete().where(tx.in_tenant(table, task_id=task.task_id)))
    await tasks.update(tx, task, owner=ERASED_USER, run_id="", publication_id="", **_NOBODY_ASKED)
    for run in runs:
        await tx.unschedule(work_kinds.ATTACHMENT_EXPIRY, run.run_id)
    # A worker may hold one of those publications in memory.
    await _start_over(tx, kind=work_kinds.PUBLICATIONS, subject=task.subject)


async def _forget_what_they_asked(tx: Transaction, user: str) -> int:
    """In others' tasks, such as by a reply to a finding."""
    task, link = tables.tasks.c, tables.account_links.c
    accounts = sa.select(link.connection_id, link.github_account_id).where(
        tx.in_tenant(tables.account_links, user_id=user)
    )
    asked = await _lock_some(tx, sa.tuple_(task.connection_id, task.initiator_id).in_(accounts))
    for each in asked:
        # With nobody named it would pass for an operator's request, which policy does not filter.
        if each.status in (*UNDER_WAY, task_pb2.TASK_STATUS_PUBLISHING):
            await abandon(tx, each, task_pb2.TASK_STATUS_CANCELLED, _REASON)
        await tasks.update(tx, each, **_NOBODY_ASKED)
    return len(asked)


async def _remove_signatures(tx: Transaction, user: str) -> int:
    count = await batches.delete(tx, tables.requests, tables.requests.c.requester == user)
    requested = (tables.activity.c.action == "requested") & (tables.activity.c.detail == f"by {user}")
    count += await batches.update(tx, tables.activity, requested, detail=f"by {ERASED_USER}")
    for column in _SIGNATURES:
        count += await batches.update(tx, column.table, column == user, **{column.name: ERASED_USER})
    if count:
        # A worker may have read the connection's owner, to give them a task.
        await _start_over(tx, kind=work_kinds.DELIVERIES)
    return count


async def _unlink(tx: Transaction, user: str) -> int:
    links = tables.account_links
    removed = await tx.all(links.delete().where(tx.in_tenant(links, user_id=user)).returning(links))
    for link in removed:
        await _drop_deliveries(tx, link.connection_id, link.github_account_id)
    if removed:
        await _start_over(tx, kind=work_kinds.DELIVERIES)
    return len(removed)


async def _drop_deliveries(tx: Transaction, connection_id: str, account_id: int) -> None:
    """Only one that is pending has its payload. Its id stays, so that GitHub cannot deliver it again."""
    delivery = tables.deliveries.c
    pending = deliveries.select(tx, connection_id=connection_id, status=audit_pb2.DELIVERY_STATUS_PENDING)
    naming = pending.where(sa.func.pg_catalog.position(delivery.payload, str(account_id).encode()) > 0)
    for delivery_id in (await tx.execute(naming.with_only_columns(delivery.delivery_id))).scalars().all():
        each = await deliveries.get(tx, delivery_id=delivery_id, lock=True)
        sender = payloads.parse(each.payload).sender if each.payload else None
        if sender and sender.id == account_id:
            await deliveries.update(tx, each, status=audit_pb2.DELIVERY_STATUS_IGNORED, reason=_REASON, payload=b"")


async def _lock_some(tx: Transaction, which: batches.Condition) -> list[Task]:
    query = tasks.select(tx).where(which).limit(_TASKS_AT_ONCE)
    return await tasks.all(tx, query.with_for_update(key_share=True))


async def _start_over(tx: Transaction, **which: str) -> None:
    """Whoever is at this work loses the lease, and it is taken up again from what is stored."""
    held = tx.in_tenant(work_table, **which) & work_table.c.lease_id.is_not(None)
    await tx.execute(work_table.update().where(held).values(lease_id=None, lease_end_time=None, due_time=tx.now))
