"""Startup checks: refuses a schema that is out of date, or a role that could bypass row-level security."""

import asyncio

import asyncpg
import structlog

from wakeline_chassis.database.engine import failures_as_startup_errors, is_outage
from wakeline_chassis.database.migration_locations import History, histories
from wakeline_chassis.errors import StartupError
from wakeline_chassis.retry import OUTAGE
from wakeline_chassis.services import Service

log = structlog.get_logger()

_CONNECT_RETRY_SECONDS = 30
_ROLE = """
    SELECT rolname, current_schema(),
           rolsuper OR rolbypassrls OR EXISTS (
               SELECT FROM pg_namespace WHERE nspname = current_schema() AND pg_has_role(nspowner, 'MEMBER')
           )
    FROM pg_roles WHERE rolname = current_user
"""


async def check_database(service: Service, server_url: str, worker_url: str) -> None:
    for kind, url in (("worker", worker_url), ("server", server_url)):
        with failures_as_startup_errors(url, f"connect as the {kind} role"):
            connection = await _connect(url)
            try:
                ((role, schema, can_bypass),) = await connection.fetch(_ROLE)
                if can_bypass:
                    raise StartupError(
                        f"The role {role} is a superuser, an owner or exempt from row-level security."
                        f" Use the service's {kind} role."
                    )
                if schema != service.schema or not role.endswith(f"_{kind}"):
                    raise StartupError(f"The role {role} is not the {kind} role of the schema {service.schema}.")
                if kind == "server":
                    await _check_version(service, connection)
            finally:
                await connection.close()


async def is_migrated(service: Service, owner_url: str) -> bool:
    """Says whether the schema is exactly this release's. Unlike a migration, this needs no slow import of Alembic."""
    with failures_as_startup_errors(owner_url, "connect as the owner role"):
        connection = await _connect(owner_url)
        try:
            return all([await _version(connection, history) == history.latest for history in histories(service)])
        finally:
            await connection.close()


async def _connect(url: str) -> "asyncpg.Connection[asyncpg.Record]":
    """Connects to PostgreSQL, retrying for a while because the database may be starting at the same time."""
    deadline = asyncio.get_running_loop().time() + _CONNECT_RETRY_SECONDS
    failures = 0
    while True:
        try:
            return await asyncpg.connect(url, timeout=5, command_timeout=10, statement_cache_size=0)
        except (OSError, asyncpg.PostgresError, asyncpg.InternalClientError) as error:
            if not is_outage(error) or asyncio.get_running_loop().time() > deadline:
                raise
            failures += 1
            if failures == 1:
                log.warning("waiting_for_database")
            await asyncio.sleep(OUTAGE.delay(failures))


async def _check_version(service: Service, connection: "asyncpg.Connection[asyncpg.Record]") -> None:
    for history in histories(service):
        # A newer schema is allowed: during a rolling upgrade, old replicas run on it.
        if await _version(connection, history) < history.latest:
            raise StartupError(f"The schema {service.schema} is out of date. Run `wakeline migrate`.")


async def _version(connection: "asyncpg.Connection[asyncpg.Record]", history: History) -> str:
    try:
        return await connection.fetchval(f"SELECT version_num FROM {history.version_table}") or ""  # noqa: S608
    except asyncpg.UndefinedTableError:
        return ""
