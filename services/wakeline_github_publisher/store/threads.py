"""Stores the GitHub review thread of each finding: which task last reported it, and whether it is resolved."""

from collections.abc import Collection

from sqlalchemy.dialects.postgresql import insert

from wakeline_chassis.database.transaction import Transaction
from wakeline_github_publisher.entities.task import Task
from wakeline_github_publisher.store.tables import threads


async def save(tx: Transaction, task: Task, github_ids: Collection[int], *, resolved: bool) -> None:
    state = {"task_id": task.task_id, "resolved": resolved}
    rows = [{"tenant_id": tx.tenant, "connection_id": task.connection_id, "github_id": i, **state} for i in github_ids]
    if rows:
        upsert = insert(threads).on_conflict_do_update(index_elements=threads.primary_key.columns, set_=state)
        await tx.execute(upsert, rows)


async def add_missing(tx: Transaction, task: Task, github_ids: Collection[int]) -> None:
    for github_id in github_ids:
        where = {"connection_id": task.connection_id, "github_id": github_id}
        await tx.insert_new(threads, {**where, "task_id": task.task_id, "resolved": False})


async def close(tx: Transaction, task: Task, github_id: int) -> None:
    thread = tx.in_tenant(threads, connection_id=task.connection_id, github_id=github_id)
    await tx.execute(threads.update().where(thread).values(resolved=True))


async def resolved(tx: Transaction, task: Task, github_ids: Collection[int]) -> set[int]:
    done = tx.in_tenant(threads, connection_id=task.connection_id, resolved=True)
    return {row.github_id for row in await tx.all(threads.select().where(done, threads.c.github_id.in_(github_ids)))}


async def task_id(tx: Transaction, connection_id: str, github_id: int) -> str | None:
    thread = tx.in_tenant(threads, connection_id=connection_id, github_id=github_id)
    row = await tx.first(threads.select().where(thread))
    return row.task_id if row else None
