"""Questions about publications, most of them about one pull request's."""

from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from wakeline.type.v1 import receipt_pb2
from wakeline_chassis.database.backlog_metrics import age_of_oldest
from wakeline_chassis.database.records import from_row
from wakeline_chassis.database.transaction import Transaction
from wakeline_github_publisher.entities.publication import Publication
from wakeline_github_publisher.entities.task import Attachment, Task
from wakeline_github_publisher.store.listings import without
from wakeline_github_publisher.store.tables import RETRIED, attachments, publications, tasks


async def pending(tx: Transaction, **equal: object) -> list[Publication]:
    """In order, and without their arguments."""
    waiting = tx.in_tenant(publications, status=receipt_pb2.PUBLICATION_STATUS_PENDING, **equal)
    rows = await tx.all(
        without(publications, "arguments", "excerpts")
        .where(waiting)
        .order_by(publications.c.create_time, publications.c.kind)
    )
    return [from_row(Publication, row) for row in rows]


async def count_of_run(tx: Transaction, task: Task) -> int:
    these = tx.in_tenant(publications, task_id=task.task_id, run_id=task.run_id)
    return int((await tx.execute(sa.select(sa.func.count()).where(these))).scalar_one())


async def has_later_assessment(tx: Transaction, task: Task, run: Attachment) -> bool:
    later = _assessments(tx, task, publications.c.publication_id).where(attachments.c.create_time > run.create_time)
    return await tx.first(later.limit(1)) is not None


async def standing_conclusion(tx: Transaction, task: Task) -> str | None:
    """Of the reviewer's latest published assessment of this head."""
    published = publications.c.status == receipt_pb2.PUBLICATION_STATUS_PUBLISHED
    query = _assessments(tx, task, publications.c.conclusion).where(published, tasks.c.head_sha == task.head_sha)
    row = await tx.first(query.order_by(attachments.c.create_time.desc()).limit(1))
    return row.conclusion if row else None


async def previous_assessment(tx: Transaction, task: Task) -> Publication | None:
    """The latest that people could see."""
    published = publications.c.status == receipt_pb2.PUBLICATION_STATUS_PUBLISHED
    earlier = _assessments(tx, task, publications).where(published, publications.c.run_id != task.run_id)
    row = await tx.first(earlier.order_by(publications.c.create_time.desc()).limit(1))
    return from_row(Publication, row) if row else None


async def retrying(connection: AsyncConnection) -> tuple[int, float]:
    """Across tenants: how many were attempted and will be again, and the age of the oldest in seconds."""
    query = sa.select(sa.func.count(), age_of_oldest(publications.c.create_time)).where(RETRIED)
    # A sweep is planned long before its first attempt, and nobody waits for it.
    count, age = (
        await connection.execute(query.where(publications.c.kind != receipt_pb2.PUBLICATION_KIND_SWEEP))
    ).one()
    return count, age


def _assessments(tx: Transaction, task: Task, what: Any) -> sa.Select[*tuple[Any, ...]]:
    of_run = (attachments.c.tenant_id == publications.c.tenant_id) & (attachments.c.run_id == publications.c.run_id)
    return (
        sa.select(what)
        .select_from(publications.join(tasks).join(attachments, of_run))
        .where(tx.in_tenant(publications, subject=task.subject, kind=receipt_pb2.PUBLICATION_KIND_ASSESSMENT))
        .where(tasks.c.reviewer == task.reviewer)
    )
