"""Opens transactions on a service's schema: for one tenant as the server role, or across tenants as the worker role."""

import asyncio
import weakref
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import TypeVar, TypeVarTuple

import asyncpg
from sqlalchemy.ext.asyncio import AsyncConnection

from wakeline_chassis.database.engine import outages_as_unavailable
from wakeline_chassis.database.optimistic_transaction import NeedsOrdinaryTransaction, OptimisticTransaction
from wakeline_chassis.database.pool import WAIT_SECONDS, Connection, Pool
from wakeline_chassis.database.transaction import ENTER_TENANT, Transaction
from wakeline_chassis.errors import DomainError, Overloaded
from wakeline_chassis.identity.caller import Caller
from wakeline_chassis.identity.erasure_subject import ErasureUnderWay, covering
from wakeline_chassis.wakeup import Wakeup

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

_WORKER_CONNECTIONS = 4
# The SQLSTATE that `enter_tenant` raises if one of the given subjects is being erased.
_ERASURE_UNDER_WAY = "WL001"


class Database:
    def __init__(self, server_url: str, worker_url: str, *, connections: int) -> None:
        self._server = Pool(server_url, connections)
        self._worker = Pool(worker_url, _WORKER_CONNECTIONS)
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
        async with self._server_connection(caller.tenant) as connection:
            await connection.begin()
            subjects = [] if during_erasure else list(covering(caller.user))
            ((now,),) = await connection.fetch(ENTER_TENANT.sql, (caller.tenant, subjects))
            tx = Transaction(connection, caller, now)
            yield tx
            await tx.commit()
        self._announce(tx)

    async def run(
        self, caller: Caller, work: Callable[[Transaction, *Arguments], Awaitable[T]], *arguments: *Arguments
    ) -> T:
        async with self.transaction(caller) as tx:
            return await work(tx, *arguments)

    async def run_optimistically(
        self, caller: Caller, work: Callable[[Transaction, *Arguments], Awaitable[T]], *arguments: *Arguments
    ) -> T:
        """Like `run`, but tries an `OptimisticTransaction` first. `work` may run twice, so must do nothing else."""
        try:
            async with self._server_connection(caller.tenant) as connection:
                tx = OptimisticTransaction(connection, caller, list(covering(caller.user)))
                try:
                    result = await work(tx, *arguments)
                except DomainError:
                    # The refusal may follow from a wrong assumption.
                    if tx.has_assumed:
                        raise NeedsOrdinaryTransaction from None
                    raise
                await tx.commit()
        except NeedsOrdinaryTransaction:
            pass
        else:
            self._announce(tx)
            return result
        return await self.run(caller, work, *arguments)

    @asynccontextmanager
    async def across_tenants(self) -> AsyncIterator[AsyncConnection]:
        """Opens a cross-tenant transaction as the worker role, which reaches only the tables opened to that role."""
        with outages_as_unavailable():
            connection = await self._worker.acquire()
            try:
                await connection.begin()
                yield connection.core
                await connection.commit()
            finally:
                await self._worker.release(connection)

    async def close(self) -> None:
        await self._server.close()
        await self._worker.close()

    def _announce(self, tx: Transaction) -> None:
        if tx.events:
            self.outbox_filled.notify()
        for kind, _ in tx.due:
            self.work_scheduled[kind].notify()

    @asynccontextmanager
    async def _server_connection(self, tenant: str) -> AsyncIterator[Connection]:
        slots = await self._take_slot(tenant)
        try:
            with outages_as_unavailable():
                connection = await self._server.acquire()
                try:
                    yield connection
                finally:
                    await self._server.release(connection)
        except asyncpg.PostgresError as error:
            if error.sqlstate == _ERASURE_UNDER_WAY:
                raise ErasureUnderWay from None
            raise
        finally:
            slots.release()

    async def _take_slot(self, tenant: str) -> asyncio.Semaphore:
        slots = self._tenant_slots.setdefault(tenant, asyncio.Semaphore(self._tenant_share))
        try:
            async with asyncio.timeout(WAIT_SECONDS if slots.locked() else None):
                await slots.acquire()
        except TimeoutError:
            raise Overloaded(f"A tenant may hold {self._tenant_share} connections.", retry_after=1) from None
        return slots
