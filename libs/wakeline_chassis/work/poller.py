"""Finds the events and the work that another replica left, so that the relay and the workers need no timers."""

import asyncio
import contextlib
from collections.abc import Callable
from datetime import timedelta
from typing import NoReturn

import asyncpg
import sqlalchemy as sa

from wakeline_chassis.database.database import Database
from wakeline_chassis.database.engine import DatabaseUnavailable, connect, is_pooled
from wakeline_chassis.retry import OUTAGE
from wakeline_chassis.wakeup import Wakeup

# Only for what a replica that died has left, and behind a pooler, where no call is heard.
SWEEP_SECONDS = 5
# A replica that stays full calls, and one that is called looks, no more often than this.
_REST_SECONDS = 0.05
_ANSWER_SECONDS = 10
_FAILURES = (OSError, asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError)

# Work that falls due before the next sweep counts, so that its worker can wait for the very moment.
_LEFT = """
    SELECT EXISTS (SELECT FROM outbox), ARRAY(
        SELECT kind FROM unnest($1::text[]) AS served (kind)
        WHERE (SELECT min(coalesce(lease_end_time, due_time)) FROM work WHERE work.kind = served.kind) <= now() + $2
    )
"""
# In a transaction of its own, because NOTIFY holds a global lock until its transaction has committed.
_CALL = sa.text("SELECT pg_notify(current_schema(), '')")


class WorkPoller:
    """A replica that is full, or is stopping, calls the others. The call carries nothing: they look for themselves."""

    def __init__(self, database: Database, worker_url: str) -> None:
        self._database = database
        self._url = worker_url
        # By kind of work, what wakes its worker.
        self.workers: dict[str, Callable[[], None]] = {}
        self.help_wanted = Wakeup()
        self._called = Wakeup()

    async def run(self) -> NoReturn:
        async with asyncio.TaskGroup() as running:
            running.create_task(self._call_when_wanted())
            while True:
                with contextlib.suppress(*_FAILURES):
                    await self._watch()
                # While it cannot look, they must look for themselves.
                self._wake(has_events=True, kinds=list(self.workers))
                await asyncio.sleep(OUTAGE.longest)

    async def call_others(self) -> None:
        """Only a hint. If it is lost, their next sweep does the same."""
        with contextlib.suppress(DatabaseUnavailable, TimeoutError):
            async with asyncio.timeout(1), self._database.across_tenants() as connection:
                await connection.execute(_CALL)

    async def _call_when_wanted(self) -> NoReturn:
        while True:
            await self.help_wanted.wait()
            await self.call_others()
            await asyncio.sleep(_REST_SECONDS)

    async def _watch(self) -> NoReturn:
        connection = await connect(self._url, answer_seconds=_ANSWER_SECONDS)
        try:
            if not is_pooled(self._url):
                channel = await connection.fetchval("SELECT current_schema()")
                await connection.add_listener(channel, lambda *_: self._called.notify())
            while True:
                ((has_events, kinds),) = await connection.fetch(
                    _LEFT, list(self.workers), timedelta(seconds=SWEEP_SECONDS)
                )
                self._wake(has_events=has_events, kinds=kinds)
                await asyncio.sleep(_REST_SECONDS)
                await self._called.wait(SWEEP_SECONDS)
        finally:
            connection.terminate()

    def _wake(self, *, has_events: bool, kinds: list[str]) -> None:
        if has_events:
            self._database.outbox_filled.notify()
        for kind in kinds:
            self.workers[kind]()
