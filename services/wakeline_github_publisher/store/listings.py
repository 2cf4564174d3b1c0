"""Pages of the tables whose rows can be too large to list whole."""

from typing import Any

import sqlalchemy as sa

from wakeline_chassis.database.keyset import fetch_page
from wakeline_chassis.database.records import from_row
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.paging import Cursor, Page
from wakeline_github_publisher.entities.connection import DELETED, Connection
from wakeline_github_publisher.entities.delivery import Delivery
from wakeline_github_publisher.entities.publication import Publication
from wakeline_github_publisher.store import tables


async def connections(tx: Transaction, cursor: Cursor) -> Page[Connection]:
    table = tables.connections
    query = table.select().where(tx.in_tenant(table), table.c.status != DELETED)
    order, size = [table.c.create_time, table.c.connection_id], sa.func.octet_length(table.c.settings) + 4096
    return (await fetch_page(tx, query, cursor, order=order, descending=True, size=size)).map(
        lambda row: from_row(Connection, row)
    )


async def deliveries(tx: Transaction, cursor: Cursor, **filters: object) -> Page[Delivery]:
    return (await _newest(tx, tables.deliveries, ["payload"], cursor, filters)).map(lambda row: from_row(Delivery, row))


async def publications(tx: Transaction, cursor: Cursor, **filters: object) -> Page[Publication]:
    rows = await _newest(tx, tables.publications, ["arguments", "excerpts"], cursor, filters)
    return rows.map(lambda row: from_row(Publication, row))


def without(table: sa.Table, *large: str) -> sa.Select[*tuple[Any, ...]]:
    """Selects those columns as empty."""
    return sa.select(
        *(column for column in table.c if column.name not in large),
        *(sa.literal(b"", sa.LargeBinary).label(name) for name in large),
    )


async def _newest(
    tx: Transaction, table: sa.Table, large: list[str], cursor: Cursor, filters: dict[str, object]
) -> Page[Any]:
    query = without(table, *large).where(
        tx.in_tenant(table, **{name: value for name, value in filters.items() if value})
    )
    return await fetch_page(tx, query, cursor, order=[table.c.create_time, list(table.primary_key)[1]], descending=True)
