"""Opens transactions on a service's schema: for one tenant as the server role, or across tenants as the worker role."""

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
# Sets the tenant for this transaction only, so a pooled connection never leaks it into the next. The same statement
# lists the erasures under way. That subquery reads `entered`, and so runs after the tenant is set.
_SET_TENANT = sa.text(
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
        self._tenant_slots = weakref.WeakValueDictionary[str, asyncio.Semaphore]()
        self.outbox_filled = Wakeup()
        self.work_scheduled = defaultdict[str, Wakeup](Wakeup)

    @asynccontextmanager
    async def transaction(self, caller: Caller, *, during_erasure: bool = False) -> AsyncIterator[Transaction]:
        """Opens a transaction in the caller's tenant, which commits unless the block raises or is cancelled.

        Raises `ErasureUnderWay` while the caller's tenant or user is being erased, unless `during_erasure` is set.
        """
        async with self._connection_slot(caller.tenant):
            with outages_as_unavailable():
                async with self._server.connect() as connection:
                    now, being_erased = await _set_tenant(connection, caller.tenant)
                    if being_erased and not during_erasure and covering(caller.user).intersection(being_erased):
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
        """Opens a cross-tenant transaction as the worker role, which reaches only the tables opened to that role."""
        with outages_as_unavailable():
            async with self._worker.connect() as connection:
                yield connection
                await connection.commit()

    async def close(self) -> None:
        await self._server.dispose()
        await self._worker.dispose()

    @asynccontextmanager
    async def _connection_slot(self, tenant: str) -> AsyncIterator[None]:
        slots = self._tenant_slots.setdefault(tenant, asyncio.Semaphore(self._tenant_share))
        try:
            async with asyncio.timeout(_CONNECTION_WAIT_SECONDS):
                await slots.acquire()
        except TimeoutError:
            raise Overloaded(f"A tenant may hold {self._tenant_share} connections.", retry_after=1) from None
        try:
            yield
        finally:
            slots.release()


async def _set_tenant(connection: AsyncConnection, tenant: str) -> tuple[datetime, list[str]]:
    """Sets the transaction's tenant. Retries once on a new connection, as a PostgreSQL restart kills pooled ones."""
    try:
        entered = await connection.execute(_SET_TENANT, {"tenant": tenant})
    except sa.exc.DBAPIError as error:
        if not error.connection_invalidated:
            raise
        await connection.rollback()
        entered = await connection.execute(_SET_TENANT, {"tenant": tenant})
    now, being_erased = entered.one()
    return now, being_erased
