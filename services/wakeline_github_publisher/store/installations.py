"""Which tenant an installation belongs to, and which user an account."""

from typing import NamedTuple

import sqlalchemy as sa

from wakeline_chassis.database.database import Database
from wakeline_chassis.database.transaction import Transaction
from wakeline_github_publisher.domain.connection import Connection
from wakeline_github_publisher.domain.errors import InstallationBound
from wakeline_github_publisher.store.tables import account_links, installations


class Route(NamedTuple):
    tenant: str
    connection_id: str


async def bind(tx: Transaction, connection: Connection) -> None:
    await tx.execute(installations.delete().where(tx.in_tenant(installations, connection_id=connection.connection_id)))
    route = {"installation_id": connection.settings.installation_id, "api_url": connection.settings.api_url}
    if not await tx.insert_new(installations, {"connection_id": connection.connection_id, **route}):
        raise InstallationBound


async def routes(database: Database, installation_id: int) -> list[Route]:
    """There may be several, because each Enterprise Server numbers its own installations."""
    query = sa.select(installations.c.tenant_id, installations.c.connection_id)
    async with database.across_tenants() as connection:
        rows = await connection.execute(query.where(installations.c.installation_id == installation_id))
        return [Route(*row) for row in rows]


async def link(tx: Transaction, connection: Connection, account_id: int, user: str) -> None:
    row = {"connection_id": connection.connection_id, "github_account_id": account_id, "user_id": user}
    await tx.insert_new(account_links, row)


async def linked_user(tx: Transaction, connection: Connection, account_id: int) -> str | None:
    this = tx.in_tenant(account_links, connection_id=connection.connection_id, github_account_id=account_id)
    row = await tx.first(account_links.select().where(this))
    return row.user_id if row else None
