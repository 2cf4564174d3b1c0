"""Which tenant an installation belongs to."""

from typing import NamedTuple

import sqlalchemy as sa

from wakeline_chassis.database.database import Database
from wakeline_chassis.database.transaction import Transaction
from wakeline_github_publisher.entities.connection import Connection
from wakeline_github_publisher.errors import InstallationBound
from wakeline_github_publisher.store.tables import installations


class Route(NamedTuple):
    tenant: str
    connection_id: str


async def bind(tx: Transaction, connection: Connection) -> None:
    await unbind(tx, connection)
    route = {"installation_id": connection.settings.installation_id, "api_url": connection.settings.api_url}
    if not await tx.insert_new(installations, {"connection_id": connection.connection_id, **route}):
        raise InstallationBound


async def unbind(tx: Transaction, connection: Connection) -> None:
    await tx.execute(installations.delete().where(tx.in_tenant(installations, connection_id=connection.connection_id)))


async def routes(database: Database, installation_id: int) -> list[Route]:
    """There may be several, because each Enterprise Server numbers its own installations."""
    query = sa.select(installations.c.tenant_id, installations.c.connection_id)
    async with database.across_tenants() as connection:
        rows = await connection.execute(query.where(installations.c.installation_id == installation_id))
        return [Route(*row) for row in rows]
