"""Removes the rows of a tenant's deleted, expired and erased runs, in transactions of bounded size."""

from wakeline_chassis.work.lease import Lease
from wakeline_trajectory.store import purge_queue


async def purge(lease: Lease) -> None:
    async with lease.transaction() as tx:
        if await purge_queue.purge_batch(tx):
            # Reschedule instead of looping, so that a tenant with millions of rows does not starve the others.
            tx.schedule(purge_queue.PURGE, purge_queue.PURGE_SUBJECT)
