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
from wakeline_chassis.identity.erasure_subject import ErasureUnderWay, covering
from wakeline_chassis.wakeup import Wakeup

_WORKER_CONNECTIONS = 4
_CONNECTION_WAIT_SECONDS = 10
# Local to the transaction, so a pooled connection never carries one tenant into the next one's work.
# The same statement finds who is being erased. It reads `entered`, and so runs after the tenant is set.
_ENTER_TENANT = sa.text(
    """
    SELECT now(), ARRAY(SELECT subject FROM erasures WHERE tenant_id = entered.tenant AND finish_time IS NULL)
    FROM (SELECT set_config('wakeline.tenant', :tenant, true) AS tenant) AS entered
    """
)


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
    async def transaction(self, caller: Caller, *, during_erasure: bool = False) -> AsyncIterator[Transaction]:
        """Commits if the block ends normally. An exception or a cancellation rolls everything back.

        It is refused while the caller's tenant or user is being erased, unless it is meant for that time.
        """
        async with self._turn(caller.tenant):
            with outages_as_unavailable():
                async with self._server.connect() as connection:
                    now, closed = await _enter(connection, caller.tenant)
                    if closed and not during_erasure and covering(caller.user).intersection(closed):
                        raise ErasureUnderWay
                    tx = Transaction(connection, caller, now)
                    yield tx
                    await tx.commit()
        if tx.events:
            self.outbox_filled.notify()
        for kind, _ in tx.due:
            self.work_scheduled[kind].notify()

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
            async with asyncio.timeout(_CONNECTION_WAIT_SECONDS):
                await turns.acquire()
        except TimeoutError:
            raise Overloaded(f"A tenant may hold {self._tenant_share} connections.", retry_after=1) from None
        try:
            yield
        finally:
            turns.release()


async def _enter(connection: AsyncConnection, tenant: str) -> tuple[datetime, list[str]]:
    """After PostgreSQL restarts, the pool's connections are dead. Nothing has been done yet, so a new one will do."""
    try:
        entered = await connection.execute(_ENTER_TENANT, {"tenant": tenant})
    except sa.exc.DBAPIError as error:
        if not error.connection_invalidated:
            raise
        await connection.rollback()
        entered = await connection.execute(_ENTER_TENANT, {"tenant": tenant})
    now, closed = entered.one()
    return now, closed
