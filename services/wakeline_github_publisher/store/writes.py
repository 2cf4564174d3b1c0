"""Stores the state of each write to GitHub, and builds publications' receipts from it."""

from collections import defaultdict
from collections.abc import Sequence

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from wakeline.type.v1.receipt_pb2 import Receipt
from wakeline_chassis.database.columns import is_one_of
from wakeline_chassis.database.record_mapper import from_row, to_row
from wakeline_chassis.database.transaction import Transaction
from wakeline_github_publisher.entities.github_write import FORMAL_REVIEW, REVIEW, SUMMARY, Rank, Write
from wakeline_github_publisher.entities.publication import Publication
from wakeline_github_publisher.entities.task import Task
from wakeline_github_publisher.store.tables import tasks, writes


async def of_publication(tx: Transaction, publication: Publication) -> list[Write]:
    these = tx.in_tenant(writes, task_id=publication.task_id, request_id=publication.request_id)
    return [from_row(Write, row) for row in await tx.all(writes.select().where(these))]


async def save(tx: Transaction, write: Write) -> None:
    row = {**to_row(write), "refused_keys": list(write.refused_keys)}
    new = insert(writes).values(tenant_id=tx.tenant, **row)
    await tx.execute(new.on_conflict_do_update(index_elements=writes.primary_key.columns, set_=row))


async def receipts(tx: Transaction, publications: Sequence[Publication]) -> list[Receipt]:
    by_task = defaultdict[str, list[Write]](list)
    wanted = is_one_of(writes.c.task_id, {publication.task_id for publication in publications})
    for row in await tx.all(writes.select().where(tx.in_tenant(writes), wanted)):
        by_task[row.task_id].append(from_row(Write, row))
    return [publication.receipt(by_task[publication.task_id]) for publication in publications]


async def receipt_of(tx: Transaction, publication: Publication) -> Receipt:
    return publication.receipt(await of_publication(tx, publication))


async def earlier_summary_urls(tx: Transaction, task: Task) -> list[str]:
    """Returns the URLs of this reviewer's other summary comments on the pull request, oldest first."""
    is_summary = (writes.c.slot == SUMMARY) & (writes.c.rank == Rank.VERDICT)
    return [each.url for write in await _of_other_requests(tx, task, is_summary) for each in write.published.objects]


async def earlier_review_ids(tx: Transaction, task: Task) -> set[int]:
    """Returns GitHub's ids of this reviewer's other reviews of the pull request, formal ones included."""
    is_review = (writes.c.slot == REVIEW) | writes.c.slot.startswith(f"{FORMAL_REVIEW}:")
    return {write.object.github_id for write in await _of_other_requests(tx, task, is_review) if write.object}


async def _of_other_requests(tx: Transaction, task: Task, which: sa.ColumnElement[bool]) -> list[Write]:
    same = ("connection_id", "repository_id", "number", "reviewer")
    rows = await tx.all(
        writes.select()
        .join(tasks)
        .where(tx.in_tenant(tasks, **{name: getattr(task, name) for name in same}), which)
        .where((writes.c.task_id != task.task_id) | (writes.c.request_id != task.request_id))
        .order_by(tasks.c.create_time)
    )
    return [from_row(Write, row) for row in rows]
