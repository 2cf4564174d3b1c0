"""Finds the events and jobs that other replicas left, by polling and LISTEN, so that workers need no timers."""

import asyncio
import contextlib
from collections.abc import Callable
from datetime import timedelta
from typing import NoReturn

import sqlalchemy as sa

from wakeline_chassis.database.database import Database
from wakeline_chassis.database.engine import DRIVER_ERRORS, DatabaseUnavailable, connect, is_pooled
from wakeline_chassis.retry import OUTAGE
from wakeline_chassis.wakeup import Wakeup

# Polling finds what a dead replica left. It also replaces LISTEN, which does not work behind a pooler.
POLL_SECONDS = 5
# The least time between two notifications sent, or between two polls that notifications trigger.
_MIN_INTERVAL_SECONDS = 0.05
_COMMAND_SECONDS = 10

# Work that falls due before the next poll counts too, so that its worker can wait for the exact moment.
_PENDING = """
    SELECT EXISTS (SELECT FROM outbox), ARRAY(
        SELECT kind FROM unnest($1::text[]) AS served (kind)
        WHERE (SELECT min(coalesce(lease_end_time, due_time)) FROM work WHERE work.kind = served.kind) <= now() + $2
    )
"""
# In a transaction of its own, because NOTIFY holds a global lock until its transaction has committed.
_NOTIFY = sa.text("SELECT pg_notify(current_schema(), '')")


class WorkPoller:
    """Wakes this replica's relay and workers when work is pending. A full or stopping replica NOTIFYs the others."""

    def __init__(self, database: Database, worker_url: str) -> None:
        self._database = database
        self._url = worker_url
        # The function that wakes each kind of work's worker.
        self.workers: dict[str, Callable[[], None]] = {}
        self.help_wanted = Wakeup()
        self._notified = Wakeup()

    async def run(self) -> NoReturn:
        async with asyncio.TaskGroup() as running:
            running.create_task(self._notify_when_needed())
            while True:
                with contextlib.suppress(OSError, *DRIVER_ERRORS):
                    await self._poll()
                # While polling fails, the relay and the workers must query for themselves.
                self._wake(has_events=True, kinds=list(self.workers))
                await asyncio.sleep(OUTAGE.longest)

    async def notify_replicas(self) -> None:
        """Sends a NOTIFY that makes other replicas poll now. If it is lost, their next regular poll finds the work."""
        with contextlib.suppress(DatabaseUnavailable, TimeoutError):
            async with asyncio.timeout(1), self._database.across_tenants() as connection:
                await connection.execute(_NOTIFY)

    async def _notify_when_needed(self) -> NoReturn:
        while True:
            await self.help_wanted.wait()
            await self.notify_replicas()
            await asyncio.sleep(_MIN_INTERVAL_SECONDS)

    async def _poll(self) -> NoReturn:
        connection = await connect(self._url, answer_seconds=_COMMAND_SECONDS)
        try:
            if not is_pooled(self._url):
                channel = await connection.fetchval("SELECT current_schema()")
                await connection.add_listener(channel, lambda *_: self._notified.notify())
            while True:
                ((has_events, kinds),) = await connection.fetch(
                    _PENDING, list(self.workers), timedelta(seconds=POLL_SECONDS)
                )
                self._wake(has_events=has_events, kinds=kinds)
                await asyncio.sleep(_MIN_INTERVAL_SECONDS)
                await self._notified.wait(POLL_SECONDS)
        finally:
            connection.terminate()

    def _wake(self, *, has_events: bool, kinds: list[str]) -> None:
        if has_events:
            self._database.outbox_filled.notify()
        for kind in kinds:
            self.workers[kind]()
