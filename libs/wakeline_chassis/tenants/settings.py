"""Reads and writes the tenants' stored settings, and keeps this replica's rate limits in step with them."""

import asyncio
import contextlib
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from typing import NoReturn

import sqlalchemy as sa

from wakeline_chassis.call_admission import Admission
from wakeline_chassis.database.database import Database
from wakeline_chassis.database.engine import DatabaseUnavailable
from wakeline_chassis.database.record_mapper import Records, from_row, to_row
from wakeline_chassis.database.tables import tenant_settings
from wakeline_chassis.database.transaction import Transaction

# A service that deletes by age handles this kind of work: `host.add_worker(RETENTION, ...)`. It is scheduled when the
# tenant's retention changes, and its handler schedules it again for when the next thing can expire.
RETENTION = "retention"
RETENTION_SUBJECT = "tenant"
_REFRESH_SECONDS = 2.5
_RATES = sa.select(tenant_settings.c.tenant_id, tenant_settings.c.calls_per_second).where(
    tenant_settings.c.calls_per_second.is_not(None)
)


@dataclass(frozen=True, slots=True)
class TenantSettings:
    retention: timedelta | None = None
    calls_per_second: int | None = None
    revision: int = 0
    search_disabled: bool = False
    # In US dollars.
    daily_spend_threshold: Decimal | None = None

    @property
    def etag(self) -> str:
        return str(self.revision)


_records = Records(tenant_settings, TenantSettings)


async def read(tx: Transaction) -> TenantSettings:
    return await _records.find(tx) or TenantSettings()


async def retention(tx: Transaction) -> timedelta | None:
    """Returns the tenant's retention period, or None for unlimited. Locks the row, so it cannot change mid-deletion."""
    row = await tx.first(_records.select(tx).with_for_update(read=True))
    return from_row(TenantSettings, row).retention if row else None


async def lock(tx: Transaction) -> TenantSettings:
    await _records.insert_new(tx, TenantSettings())
    return from_row(TenantSettings, (await tx.execute(_records.select(tx).with_for_update())).one())


async def write(tx: Transaction, settings: TenantSettings) -> None:
    await tx.execute(tenant_settings.update().where(tx.in_tenant(tenant_settings)).values(to_row(settings)))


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
