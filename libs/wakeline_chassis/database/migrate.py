"""Applies pending Alembic migrations to a service's schema."""

import asyncio
import threading

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.util import CommandError

from wakeline_chassis.database.ddl import grant_to_server
from wakeline_chassis.database.engine import create_engine, failures_as_startup_errors
from wakeline_chassis.database.migration_locations import ENVIRONMENT, histories
from wakeline_chassis.errors import StartupError
from wakeline_chassis.services import Service

# Alembic keeps the migration in progress in module globals.
_alembic = threading.Lock()


async def migrate(owner_url: str, service: Service) -> None:
    """Applies the service's migrations in one transaction. It is idempotent, and safe to run concurrently."""

    def run_exclusively() -> None:
        with _alembic:
            asyncio.run(_migrate(owner_url, service))

    await asyncio.to_thread(run_exclusively)


async def _migrate(owner_url: str, service: Service) -> None:
    engine = create_engine(owner_url, answer_seconds=None)
    try:
        with failures_as_startup_errors(owner_url, f"migrate {service.name}"):
            async with engine.begin() as connection:
                await connection.run_sync(_upgrade, service)
    finally:
        await engine.dispose()


def _upgrade(connection: sa.Connection, service: Service) -> None:
    role, schema = connection.execute(sa.text("SELECT current_user, current_schema()")).one()
    if schema != service.schema or not role.endswith("_owner"):
        raise StartupError(f"The role {role} is not the owner role of the schema {service.schema}.")
    connection.execute(sa.text("SELECT pg_advisory_xact_lock(hashtext('wakeline.' || current_schema()))"))
    # All queries queue behind DDL that waits for a table lock. Failing and running again costs less.
    connection.execute(sa.text("SET LOCAL lock_timeout = '10s'"))
    for history in histories(service):
        config = Config(attributes={"connection": connection, "version_table": history.version_table})
        config.set_main_option("path_separator", "newline")
        config.set_main_option("script_location", str(ENVIRONMENT).replace("%", "%%"))
        config.set_main_option("version_locations", str(history.folder).replace("%", "%%"))
        try:
            command.upgrade(config, "head")
        except CommandError as error:
            raise StartupError(f"Cannot migrate {service.name}. Did a newer Wakeline write it? {error}") from None
        grant_to_server(connection, "SELECT", history.version_table)
