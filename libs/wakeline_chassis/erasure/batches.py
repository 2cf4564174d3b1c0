"""Deletes and updates rows in bounded batches, so that an erasure never holds locks for long."""

from collections.abc import Callable, Iterable

import sqlalchemy as sa

from wakeline_chassis.database.transaction import Transaction

# A row may hold a megabyte.
ROWS = 500

Condition = sa.ColumnElement[bool]

_CTID: sa.ColumnClause[object] = sa.literal_column("ctid")


async def delete(tx: Transaction, table: sa.Table, *where: Condition, limit: int = ROWS) -> int:
    return (await tx.execute(table.delete().where(_one_batch(tx, table, where, limit)))).rowcount


async def update(tx: Transaction, table: sa.Table, where: Condition, **values: object) -> int:
    """Updates one batch of matching rows. The new values must not match `where`, or the same batch would repeat."""
    return (await tx.execute(table.update().where(_one_batch(tx, table, [where])).values(values))).rowcount


async def delete_in_order(tx: Transaction, tables: Iterable[sa.Table], where: Callable[[sa.Table], Condition]) -> int:
    """Deletes one batch, emptying each table before the next, so that children are deleted before their parents."""
    total = 0
    for table in tables:
        total += await delete(tx, table, where(table))
        if await exists(tx, table, where(table)):
            return max(total, 1)
        if total >= ROWS:
            break
    return total


async def exists(tx: Transaction, table: sa.Table, *where: Condition) -> bool:
    return await tx.first(sa.select(table.c.tenant_id).where(tx.in_tenant(table), *where).limit(1)) is not None


def children_first(metadata: sa.MetaData) -> list[sa.Table]:
    return list(reversed(metadata.sorted_tables))


def _one_batch(tx: Transaction, table: sa.Table, where: Iterable[Condition], limit: int = ROWS) -> Condition:
    ctids = sa.select(_CTID).select_from(table).where(tx.in_tenant(table), *where).limit(limit)
    return tx.in_tenant(table) & (sa.any_(sa.func.array(ctids.correlate(None).scalar_subquery())) == _CTID)
