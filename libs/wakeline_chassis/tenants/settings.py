"""A tenant's settings, as they are stored."""

from dataclasses import dataclass
from datetime import timedelta

from wakeline_chassis.database.records import from_row, to_row
from wakeline_chassis.database.tables import tenant_settings
from wakeline_chassis.database.transaction import Transaction

# A service that deletes by age handles this kind of work: `host.add_worker(RETENTION, ...)`. It is scheduled when the
# tenant's retention changes, and its handler schedules it again for when the next thing can expire.
RETENTION = "retention"
RETENTION_SUBJECT = "tenant"


@dataclass(frozen=True, slots=True)
class TenantSettings:
    retention: timedelta | None = None
    calls_per_second: int | None = None
    revision: int = 0

    @property
    def etag(self) -> str:
        return str(self.revision)


async def read(tx: Transaction) -> TenantSettings:
    row = await tx.first(tenant_settings.select().where(tx.in_tenant(tenant_settings)))
    return from_row(TenantSettings, row) if row else TenantSettings()


async def retention(tx: Transaction) -> timedelta | None:
    """None means for ever. The row stays locked, so nothing is deleted under a retention that was since lifted."""
    query = tenant_settings.select().where(tx.in_tenant(tenant_settings)).with_for_update(read=True)
    row = await tx.first(query)
    return from_row(TenantSettings, row).retention if row else None


async def lock(tx: Transaction) -> TenantSettings:
    await tx.insert_new(tenant_settings, to_row(TenantSettings()))
    locked = await tx.execute(tenant_settings.select().where(tx.in_tenant(tenant_settings)).with_for_update())
    return from_row(TenantSettings, locked.one())


async def write(tx: Transaction, settings: TenantSettings) -> None:
    await tx.execute(tenant_settings.update().where(tx.in_tenant(tenant_settings)).values(to_row(settings)))
