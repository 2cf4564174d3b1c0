"""Removes the runs that have not changed for longer than their tenant's retention period."""

from datetime import timedelta

from wakeline_chassis.tenants import settings
from wakeline_chassis.tenants.settings import RETENTION, RETENTION_SUBJECT
from wakeline_chassis.work.lease import Lease
from wakeline_trajectory.usecases import delete_runs

# A run outlives its retention period by at most this, or by half of the period if that is less.
_SWEEP_EVERY = timedelta(minutes=10)


async def expire(lease: Lease) -> None:
    async with lease.transaction() as tx:
        if retention := await settings.retention(tx):
            more = await delete_runs.expire(tx, tx.now - retention)
            tx.schedule(RETENTION, RETENTION_SUBJECT, tx.now if more else tx.now + min(_SWEEP_EVERY, retention / 2))
