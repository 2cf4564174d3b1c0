"""A service's schema, reached as its two roles."""

import asyncio
import weakref
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import datetime

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from wakeline_chassis.database.engine import create_engine, outages_as_unavailable
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.errors import Overloaded
from wakeline_chassis.identity.caller import Caller
from wakeline_chassis.wakeup import Wakeup

_WORKER_CONNECTIONS = 4
_TURN_SECONDS = 10
# Local to the transaction, so a pooled connection never carries one tenant into the next one's work.
_ENTER_TENANT = sa.text("SELECT now(), set_config('wakeline.tenant', :tenant, true)")


class Database:
    def __init__(self, server_url: str, worker_url: str, *, connections: int) -> None:
        self._server = create_engine(server_url, connections=connections)
        self._worker = create_engine(worker_url, connections=_WORKER_CONNECTIONS, ping=True)
        # One tenant never holds the whole pool.
        self._tenant_share = max(1, connections * 2 // 3)
        self._turns = weakref.WeakValueDictionary[str, asyncio.Semaphore]()
        self.outbox_filled = Wakeup()
        self.work_scheduled = defaultdict[str, Wakeup](Wakeup)

    @asynccontextmanager
    async def transaction(self, caller: Caller) -> AsyncIterator[Transaction]:
        """Commits if the block ends normally. An exception or a cancellation rolls everything back."""
        async with self._turn(caller.tenant):
            with outages_as_unavailable():
                async with self._server.connect() as connection:
                    tx = Transaction(connection, caller, await _enter(connection, caller.tenant))
                    yield tx
                    await tx.commit()
        if tx.events:
            self.outbox_filled.ring()
        for kind, _ in tx.due:
            self.work_scheduled[kind].ring()

    @asynccontextmanager
    async def across_tenants(self) -> AsyncIterator[AsyncConnection]:
        """The worker role, which reaches only the tables whose policies name it."""
        with outages_as_unavailable():
            async with self._worker.connect() as connection:
                yield connection
                await connection.commit()

    async def close(self) -> None:
        await self._server.dispose()
        await self._worker.dispose()

    @asynccontextmanager
    async def _turn(self, tenant: str) -> AsyncIterator[None]:
        turns = self._turns.get(tenant)
        if turns is None:
            turns = self._turns[tenant] = asyncio.Semaphore(self._tenant_share)
        try:
            async with asyncio.timeout(_TURN_SECONDS):
                await turns.acquire()
        except TimeoutError:
            raise Overloaded(f"A tenant may hold {self._tenant_share} connections.", retry_after=1) from None
        try:
            yield
        finally:
            turns.release()


async def _enter(connection: AsyncConnection, tenant: str) -> datetime:
    """After PostgreSQL restarts, the pool's connections are dead. Nothing has been done yet, so a new one will do."""
    try:
        entered = await connection.execute(_ENTER_TENANT, {"tenant": tenant})
    except sa.exc.DBAPIError as error:
        if not error.connection_invalidated:
            raise
        await connection.rollback()
        entered = await connection.execute(_ENTER_TENANT, {"tenant": tenant})
    now: datetime = entered.scalar_one()
    return now
