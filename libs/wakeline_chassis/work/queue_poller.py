"""Works through a queue table that triggers fill, one batch of one tenant at a time."""

import asyncio
import contextlib
import contextvars
from collections.abc import Awaitable, Callable
from typing import NoReturn

import sqlalchemy as sa
import structlog

from wakeline_chassis.database.database import Database
from wakeline_chassis.database.engine import DatabaseUnavailable
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.identity.caller import service_caller
from wakeline_chassis.identity.erasure_subject import ErasureUnderWay
from wakeline_chassis.retry import OUTAGE_ERRORS
from wakeline_chassis.telemetry import logs

log = structlog.get_logger()

_SECONDS_AFTER_FAILURE = 30
_TENANTS_AT_ONCE = 2
# Steps from each tenant to the next, and so reads one row of each however long its queue is.
WAITING_TENANTS = """
    WITH RECURSIVE tenants AS (
        SELECT min(tenant_id) AS tenant_id FROM {queue}
        UNION ALL SELECT (SELECT min(tenant_id) FROM {queue} WHERE tenant_id > tenants.tenant_id)
        FROM tenants WHERE tenant_id IS NOT NULL
    )
    SELECT tenant_id FROM tenants WHERE tenant_id IS NOT NULL
"""

# Handles a batch of the transaction's tenant. Returns True if there is more that should not wait for the next poll.
BatchHandler = Callable[[Transaction], Awaitable[bool]]


class QueuePoller:
    """Runs on every replica. Each batch is one transaction, so a crash loses nothing.

    A writer wakes nobody. Polling costs it nothing, gathers many writes into one batch, and finds what a dead replica
    left.
    """

    def __init__(self, database: Database, queue: sa.Table, handle: BatchHandler, *, seconds: float) -> None:
        self._database = database
        self._queue = queue.name
        self._handle = handle
        self._seconds = seconds
        # Waiters are served in order, so tenants take turns, a batch at a time.
        self._slots = asyncio.Semaphore(_TENANTS_AT_ONCE)
        self._busy: dict[str, asyncio.Task[None]] = {}

    async def run(self) -> NoReturn:
        waiting_tenants = sa.text(WAITING_TENANTS.format(queue=self._queue))
        while True:
            with contextlib.suppress(DatabaseUnavailable):
                async with self._database.across_tenants() as connection:
                    for tenant in await connection.scalars(waiting_tenants):
                        self.catch_up(tenant)
            await asyncio.sleep(self._seconds)

    def catch_up(self, tenant: str) -> asyncio.Task[None]:
        """Starts to work through a tenant's queue, unless this replica is doing so already."""
        if tenant not in self._busy:
            # A new context, so that the work is not logged or traced as part of the call that asked for it.
            self._busy[tenant] = asyncio.create_task(self._work_through(tenant), context=contextvars.Context())
        return self._busy[tenant]

    async def close(self) -> None:
        working = [task for task in self._busy.values() if task.cancel()]
        await asyncio.gather(*working, return_exceptions=True)

    async def _work_through(self, tenant: str) -> None:
        try:
            has_more = True
            while has_more:
                async with self._slots, self._database.transaction(service_caller(tenant)) as tx:
                    has_more = await self._handle(tx)
        except ErasureUnderWay:
            pass
        except OUTAGE_ERRORS as error:
            log.warning("indexing_delayed", queue=self._queue, tenant=tenant, reason=error.reason)
        except Exception as error:
            logs.unexpected(error)
            await asyncio.sleep(_SECONDS_AFTER_FAILURE)
        finally:
            del self._busy[tenant]
