"""Gauges for the outbox, parked events and due work. They are read from the database, so they outlive any replica."""

import asyncio
from collections.abc import Awaitable, Callable, Collection
from typing import Any, NoReturn

import sqlalchemy as sa
from prometheus_client import Gauge
from sqlalchemy.ext.asyncio import AsyncConnection

from wakeline_chassis.database.database import Database
from wakeline_chassis.database.engine import DatabaseUnavailable
from wakeline_chassis.database.tables import outbox, parked_events, work, work_available
from wakeline_chassis.telemetry import logs, metrics

# Sets gauges from a query that runs as the worker role.
Sampler = Callable[[AsyncConnection], Awaitable[None]]

_EVERY_SECONDS = 10

# Not in `metrics`: a gauge is exported as 0 once it is defined, and the console has no database to reach.
DATABASE_REACHABLE = Gauge("wakeline_database_reachable", "1 if this replica's last database sample succeeded.")

# Sampled from the database, so all of a service's replicas report the same. Take their `max`, not their `sum`.
OUTBOX_AGE = Gauge("wakeline_outbox_age_seconds", "The age of the oldest event that waits for the broker.")
PARKED_EVENTS = Gauge("wakeline_parked_events", "Events that are parked until someone replays them.")
WORK_DUE = Gauge("wakeline_work_due", "Background jobs that are due, and that no replica has claimed.", ["kind"])
WORK_OVERDUE = Gauge("wakeline_work_overdue_seconds", "How long the oldest unclaimed job has been due.", ["kind"])


def age_of_oldest(time: sa.ColumnElement[Any]) -> sa.ColumnElement[Any]:
    """Builds a SQL aggregate for the age in seconds of the oldest row, which is 0 if there are no rows."""
    return sa.func.coalesce(sa.extract("epoch", sa.func.now() - sa.func.min(time)), 0)


_EVENTS = sa.select(
    sa.select(age_of_oldest(outbox.c.create_time)).scalar_subquery(),
    sa.select(sa.func.count()).select_from(parked_events).scalar_subquery(),
)
_DUE = sa.select(sa.func.count(), age_of_oldest(work_available)).where(
    work.c.kind == sa.bindparam("kind"), work_available <= sa.func.now()
)


class Backlog:
    def __init__(self, database: Database, work_kinds: Collection[str]) -> None:
        self._database = database
        self._work_kinds = work_kinds
        self.samplers: list[Sampler] = [self._events, self._work]

    async def run(self) -> NoReturn:
        while True:
            await self.sample()
            await asyncio.sleep(_EVERY_SECONDS)

    async def sample(self) -> None:
        """Updates the backlog gauges. On failure they keep their last values, so an outage clears no alert."""
        reachable = False
        try:
            async with self._database.across_tenants() as connection:
                for sampler in self.samplers:
                    await sampler(connection)
            reachable = True
        except DatabaseUnavailable:
            pass
        except Exception as error:  # A gauge is no reason to stop serving.
            logs.unexpected(error)
        DATABASE_REACHABLE.set(reachable)

    async def _events(self, connection: AsyncConnection) -> None:
        age, parked = (await connection.execute(_EVENTS)).one()
        OUTBOX_AGE.set(age)
        PARKED_EVENTS.set(parked)

    async def _work(self, connection: AsyncConnection) -> None:
        # Querying one kind at a time reads only the due end of the index, however much is scheduled for later.
        for kind in self._work_kinds:
            due, overdue = (await connection.execute(_DUE, {"kind": kind})).one()
            WORK_DUE.labels(kind).set(due)
            WORK_OVERDUE.labels(kind).set(overdue)
            metrics.WORK_HELD.labels(kind)  # Creates the series, which sums need before the first claim.
