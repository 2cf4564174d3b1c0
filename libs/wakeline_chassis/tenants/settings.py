"""Reads and writes a tenant's stored settings."""

from dataclasses import dataclass
from datetime import timedelta

from wakeline_chassis.database.records import Records, from_row, to_row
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
