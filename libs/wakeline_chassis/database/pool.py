"""A pool of PostgreSQL connections, each usable both through SQLAlchemy Core and directly through asyncpg.

SQLAlchemy's own pool and transactions cost twice as much as the exchanges that they wrap. So a connection stays checked
out of SQLAlchemy in autocommit mode, and BEGIN, COMMIT and ROLLBACK go straight to the driver.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any, TypeVar, cast

import asyncpg
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine

from wakeline_chassis.database.engine import create_engine, is_connection_lost

T = TypeVar("T")

WAIT_SECONDS = 10


class Connection:
    """One of a pool's connections. It is opened on first use, and again after it is lost."""

    core: AsyncConnection
    _driver: "asyncpg.Connection[asyncpg.Record]"

    def __init__(self, engine: AsyncEngine) -> None:
        self._engine = engine
        self._is_open = False

    async def begin(self) -> None:
        await self._starting(lambda: self._driver.execute("BEGIN"))

    async def commit(self) -> None:
        await self._interruptible(self._driver.execute("COMMIT"))

    async def fetch(self, sql: str, arguments: Sequence[Any]) -> list[asyncpg.Record]:
        """Runs a statement on a connection that `begin` or `read_alone` has just used."""
        return await self._interruptible(self._driver.fetch(sql, *arguments))

    async def execute_many(self, sql: str, arguments: Iterable[Sequence[Any]]) -> None:
        await self._interruptible(self._driver.executemany(sql, arguments))

    async def read_alone(self, sql: str, arguments: Sequence[Any]) -> list[asyncpg.Record]:
        """Runs a statement outside any transaction. It may run twice, and the second time must change nothing."""
        return await self._starting(lambda: self._driver.fetch(sql, *arguments))

    async def roll_back(self) -> None:
        """Ends any open transaction, if need be by closing the connection."""
        if self._is_usable and self._driver.is_in_transaction():
            with suppress(Exception):
                await self._interruptible(self._driver.execute("ROLLBACK"))
                return
            await self.close()

    async def close(self) -> None:
        if self._is_open:
            self._is_open = False
            await self.core.invalidate()
            await self.core.close()

    @property
    def _is_usable(self) -> bool:
        return self._is_open and not (self.core.invalidated or self._driver.is_closed())

    async def _starting(self, run: Callable[[], Awaitable[T]]) -> T:
        """Runs a first statement. Retries once on a new connection, as a PostgreSQL restart kills pooled ones."""
        if self._is_usable:
            try:
                return await self._interruptible(run())
            except Exception as error:
                if not is_connection_lost(error):
                    raise
        await self.close()
        self.core = await (await self._engine.connect()).execution_options(isolation_level="AUTOCOMMIT")
        self._driver = cast("Any", (await self.core.get_raw_connection()).driver_connection)
        self._is_open = True
        return await self._interruptible(run())

    async def _interruptible(self, statement: Awaitable[T]) -> T:
        try:
            return await statement
        except (asyncio.CancelledError, TimeoutError):
            # A rollback would wait for the statement, on a silent server too.
            await self.close()
            raise


class Pool:
    def __init__(self, url: str, size: int) -> None:
        engine = create_engine(url)
        self._connections = [Connection(engine) for _ in range(size)]
        # The connection that was used last has the statements prepared.
        self._idle = asyncio.LifoQueue[Connection]()
        for connection in self._connections:
            self._idle.put_nowait(connection)

    async def acquire(self) -> Connection:
        """Takes a connection, which must be given to `release`. Raises `TimeoutError` if none becomes free."""
        if not self._idle.empty():
            return self._idle.get_nowait()
        async with asyncio.timeout(WAIT_SECONDS):
            return await self._idle.get()

    async def release(self, connection: Connection) -> None:
        try:
            await connection.roll_back()
        finally:
            self._idle.put_nowait(connection)

    async def close(self) -> None:
        for connection in self._connections:
            await connection.close()
