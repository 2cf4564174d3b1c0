"""The SQL that erases a user from the publisher's tables."""

from collections.abc import Sequence

import sqlalchemy as sa

from wakeline.publisher.v1 import audit_pb2
from wakeline.type.v1 import receipt_pb2
from wakeline_chassis.database.tables import work as work_table
from wakeline_chassis.database.transaction import Row, Transaction
from wakeline_chassis.erasure import batches
from wakeline_chassis.identity.erasure_subject import ERASED_USER
from wakeline_github_publisher import work_kinds
from wakeline_github_publisher.entities.publication import CLEANUP_KINDS
from wakeline_github_publisher.entities.task import Task
from wakeline_github_publisher.store import replays, tables
from wakeline_github_publisher.store.queries import attachments, deliveries, tasks

_TASKS_AT_ONCE = 20
_ACTOR_COLUMNS = (
    tables.connections.c.owner,
    tables.policy_revisions.c.author,
    tables.approvals.c.decided_by,
    tables.activity.c.actor,
)


async def has_unsettled_write(tx: Transaction) -> bool:
    return await batches.exists(tx, tables.writes, tables.writes.c.settle_time > tx.now)


async def lock_tasks_owned_by(tx: Transaction, user: str) -> list[Task]:
    return await _lock_batch(tx, tables.tasks.c.owner == user)


async def lock_tasks_initiated_by(tx: Transaction, user: str) -> list[Task]:
    return await _lock_batch(tx, _is_account_of(tx, user, tables.tasks.c.initiator_id))


async def delete_task_content(tx: Transaction, task: Task) -> None:
    """Deletes a task's publications, approvals, runs, replays and activity. Pending cleanups are kept, anonymized."""
    publication = tables.publications.c
    runs = await attachments.all(tx, attachments.select(tx, task_id=task.task_id))
    of_task = tx.in_tenant(tables.publications, task_id=task.task_id)
    is_pending = publication.status == receipt_pb2.PUBLICATION_STATUS_PENDING
    await tx.execute(tables.publications.delete().where(of_task, ~(is_pending & publication.kind.in_(CLEANUP_KINDS))))
    await tx.execute(tables.publications.update().where(of_task).values(owner=ERASED_USER, run_id=""))
    for table in (tables.approvals, tables.attachments, tables.activity):
        await tx.execute(table.delete().where(tx.in_tenant(table, task_id=task.task_id)))
    await replays.delete_inputs_of_pull_request(tx, task)
    while await delete_replays(tx, source_task_id=task.task_id):
        pass
    for run in runs:
        await tx.unschedule(work_kinds.ATTACHMENT_EXPIRY, run.run_id)


async def delete_replays(tx: Transaction, **equal: str) -> int:
    """Deletes a batch of the matching replays. Returns how many."""
    which = sa.select(tables.replays.c.run_id).where(tx.in_tenant(tables.replays, **equal)).limit(batches.ROWS)
    run_ids = (await tx.execute(which)).scalars().all()
    for run_id in run_ids:
        await replays.delete(tx, run_id)
        await tx.unschedule(work_kinds.REPLAY_EXPIRY, run_id)
    return len(run_ids)


async def anonymize_actor(tx: Transaction, user: str) -> int:
    """Removes the user's name from a batch of the rows that record who did something. Returns how many changed."""
    count = await batches.delete(tx, tables.requests, tables.requests.c.requester == user)
    requested = (tables.activity.c.action == "requested") & (tables.activity.c.detail == f"by {user}")
    count += await batches.update(tx, tables.activity, requested, detail=f"by {ERASED_USER}")
    for column in _ACTOR_COLUMNS:
        count += await batches.update(tx, column.table, column == user, **{column.name: ERASED_USER})
    return count


async def anonymize_refused_person(tx: Transaction, user: str) -> int:
    """Removes the user's GitHub accounts from a batch of ignored deliveries. Returns how many changed."""
    theirs = _is_account_of(tx, user, tables.deliveries.c.person_id)
    return await batches.update(tx, tables.deliveries, theirs, person_login="", person_id=0)


async def erase_findings(tx: Transaction, user: str) -> int:
    """Deletes a batch of the user's published findings, or removes their GitHub login from others' outcomes."""
    findings = tables.findings
    decided = _is_account_of(tx, user, findings.c.decided_by_id)
    owned = await batches.delete_in_order(tx, [tables.finding_reports, findings], lambda table: table.c.owner == user)
    return owned or await batches.update(tx, findings, decided, decided_by_login="", decided_by_id=0)


async def delete_account_links(tx: Transaction, user: str) -> Sequence[Row]:
    links = tables.account_links
    return await tx.all(links.delete().where(tx.in_tenant(links, user_id=user)).returning(links))


async def pending_deliveries_containing(tx: Transaction, connection_id: str, text: str) -> Sequence[str]:
    pending = deliveries.select(tx, connection_id=connection_id, status=audit_pb2.DELIVERY_STATUS_PENDING)
    matching = pending.where(sa.func.pg_catalog.position(tables.deliveries.c.payload, text.encode()) > 0)
    return (await tx.execute(matching.with_only_columns(tables.deliveries.c.delivery_id))).scalars().all()


async def revoke_leases(tx: Transaction, **which: str) -> None:
    """Takes the matching work away from its workers and makes it due, so that it restarts from the stored rows."""
    held = tx.in_tenant(work_table, **which) & work_table.c.lease_id.is_not(None)
    await tx.execute(work_table.update().where(held).values(lease_id=None, lease_end_time=None, due_time=tx.now))


def _is_account_of(tx: Transaction, user: str, account_id: sa.Column[int]) -> batches.Condition:
    link, linked = tables.account_links.c, tx.in_tenant(tables.account_links, user_id=user)
    accounts = sa.select(link.connection_id, link.github_account_id).where(linked)
    return sa.tuple_(account_id.table.c.connection_id, account_id).in_(accounts)


async def _lock_batch(tx: Transaction, which: batches.Condition) -> list[Task]:
    return await tasks.all(tx, tasks.select(tx).where(which).limit(_TASKS_AT_ONCE).with_for_update(key_share=True))
