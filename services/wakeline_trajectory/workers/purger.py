"""Removes the rows of a tenant's deleted, expired and erased runs, in transactions of bounded size."""

from wakeline_chassis.work.lease import Lease
from wakeline_trajectory.domain import work
from wakeline_trajectory.store import purge_queue


async def purge(lease: Lease) -> None:
    async with lease.transaction() as tx:
        if await purge_queue.advance(tx):
            # Back in the queue, so that a tenant with millions of rows takes turns with the others.
            tx.schedule(work.PURGE, work.TENANT)
