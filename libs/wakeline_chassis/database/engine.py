"""Connects to PostgreSQL, and translates connection failures into outage or startup errors."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from urllib.parse import urlsplit

import asyncpg
import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncEngine, create_async_engine

from wakeline_chassis.errors import StartupError, Unavailable

_CONNECT_SECONDS = 5
# The client-side timeout, for a server that has gone silent. It is longer than the server's statement timeout.
_COMMAND_SECONDS = 40
# Connection lost, deadlock or serialization failure, out of resources, shutting down or timed out, lock not
# available, and read-only after a failover.
_TRANSIENT_STATES = ("08", "40", "53", "57", "55P03", "25006", "25P03")
DRIVER_ERRORS = (asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError)

# URLs found to be behind a pooler. Only that result is cached, because pooler mode also works without a pooler.
_pooled_urls: set[str] = set()


class DatabaseUnavailable(Unavailable):
    reason = "DATABASE_UNAVAILABLE"
    message = "The database is unavailable."


async def connect(url: str, *, answer_seconds: float | None) -> "asyncpg.Connection[asyncpg.Record]":
    """Connects to PostgreSQL. Behind a pooler it disables named prepared statements, because backends can change.

    asyncpg parses the URL itself, so libpq's options such as `sslmode` work as operators expect.
    """
    open_with = partial(asyncpg.connect, url, timeout=_CONNECT_SECONDS, command_timeout=answer_seconds)
    if url not in _pooled_urls:
        connection = await open_with()
        try:
            # A pooler reports a made-up process id to its client. This simple query prepares no statement.
            same_process = f"SELECT WHERE pg_backend_pid() = {connection.get_server_pid():d}"
            if await connection.execute(same_process, timeout=_CONNECT_SECONDS) == "SELECT 1":
                return connection
        except BaseException:
            connection.terminate()
            raise
        _pooled_urls.add(url)
        await connection.close(timeout=_CONNECT_SECONDS)
    return await open_with(statement_cache_size=0)


def is_pooled(url: str) -> bool:
    """Says whether an earlier `connect` found this URL to be behind a pooler such as PgBouncer."""
    return url in _pooled_urls


def create_engine(url: str, *, answer_seconds: float | None = _COMMAND_SECONDS) -> AsyncEngine:
    """Returns an engine that opens a new connection each time it is asked for one."""
    if urlsplit(url).scheme not in ("postgres", "postgresql"):
        raise StartupError("A database URL must begin with postgresql://.")

    async def connect_or_refuse() -> Any:
        try:
            return await connect(url, answer_seconds=answer_seconds)
        except asyncpg.PostgresError as refusal:
            # Any refusal, such as of a password in mid-rotation, is an outage and not the fault of the current work.
            raise ConnectionRefusedError from refusal

    return create_async_engine(
        "postgresql+asyncpg://",
        async_creator=connect_or_refuse,
        poolclass=sa.NullPool,
        hide_parameters=True,
    )


def is_outage(error: BaseException) -> bool:
    # A failure to reconnect comes wrapped as the failure of the statement that needed the connection.
    if isinstance(error, sa.exc.StatementError):
        return getattr(error, "connection_invalidated", False) or (error.orig is not None and is_outage(error.orig))
    # Between a server's last message and its closing the socket, asyncpg raises `InternalClientError` for any use of
    # the connection. SQLAlchemy wraps that in its own class.
    dying = any(isinstance(each, asyncpg.InternalClientError) for each in (error, error.__cause__))
    lost = dying or isinstance(error, OSError | asyncpg.InterfaceError)
    return lost or str(getattr(error, "sqlstate", "")).startswith(_TRANSIENT_STATES)


def is_connection_lost(error: BaseException) -> bool:
    """Says whether the driver failed because its connection was closed, and not because a statement was too slow."""
    is_cut = isinstance(error, ConnectionError | asyncpg.InterfaceError | asyncpg.InternalClientError)
    return is_cut or str(getattr(error, "sqlstate", "")).startswith(("08", "57P"))


@contextmanager
def outages_as_unavailable() -> Iterator[None]:
    task = asyncio.current_task()
    cancellations = task.cancelling() if task else 0
    try:
        yield
    except Exception as error:
        if not is_outage(error):
            raise
        # A failed rollback hides the cancellation that caused it. Reported as an outage, the work would be retried.
        if task and task.cancelling() > cancellations:
            raise asyncio.CancelledError from error
        raise DatabaseUnavailable from error


@contextmanager
def failures_as_startup_errors(url: str, doing: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, sa.exc.DBAPIError, *DRIVER_ERRORS) as error:
        cause = getattr(error, "orig", None) or error
        detail = str(cause.__cause__ or cause).partition("\n")[0] or type(cause).__name__
        where = urlsplit(url).netloc.rpartition("@")[2]
        raise StartupError(f"Cannot {doing} on PostgreSQL at {where}: {detail}") from None
