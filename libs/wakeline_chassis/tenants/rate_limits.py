"""Keeps this replica's admission in step with the tenants' own rate limits."""

import asyncio
import contextlib
from typing import NoReturn

import sqlalchemy as sa

from wakeline_chassis.admission import Admission
from wakeline_chassis.database.database import Database
from wakeline_chassis.database.engine import DatabaseUnavailable
from wakeline_chassis.database.tables import tenant_settings

_REFRESH_SECONDS = 2.5
_RATES = sa.select(tenant_settings.c.tenant_id, tenant_settings.c.calls_per_second).where(
    tenant_settings.c.calls_per_second.is_not(None)
)


class RateLimitRefresher:
    """Read on a timer, because a limit that cost a query for each call would not shield the database."""

    def __init__(self, database: Database, admission: Admission) -> None:
        self._database = database
        self._admission = admission
        # An older reading must never land on top of a newer one.
        self._reading = asyncio.Lock()

    async def run(self) -> NoReturn:
        while True:
            await self.refresh()
            await asyncio.sleep(_REFRESH_SECONDS)

    async def refresh(self) -> None:
        """While the database is away, the last limits hold."""
        with contextlib.suppress(DatabaseUnavailable):
            async with self._reading, self._database.across_tenants() as connection:
                rows = await connection.execute(_RATES)
                self._admission.own_rates = {row.tenant_id: row.calls_per_second for row in rows}
