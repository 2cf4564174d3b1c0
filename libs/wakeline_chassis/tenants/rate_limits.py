"""Loads the tenants' rate limit overrides from the database into this replica's admission control."""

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
    """Polls the tenants' rate limits on a timer, because a query for each call would not protect the database."""

    def __init__(self, database: Database, admission: Admission) -> None:
        self._database = database
        self._admission = admission
        # An older result must never overwrite a newer one.
        self._reading = asyncio.Lock()

    async def run(self) -> NoReturn:
        while True:
            await self.refresh()
            await asyncio.sleep(_REFRESH_SECONDS)

    async def refresh(self) -> None:
        """Reloads the tenants' rate limits. While the database is unavailable, the last ones stay in force."""
        with contextlib.suppress(DatabaseUnavailable):
            async with self._reading, self._database.across_tenants() as connection:
                rows = await connection.execute(_RATES)
                self._admission.rate_overrides = {row.tenant_id: row.calls_per_second for row in rows}
