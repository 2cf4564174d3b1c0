"""Looks, for each connection in turn, for the webhooks that did not arrive."""

import contextlib
from dataclasses import dataclass
from datetime import timedelta

from wakeline_chassis.identity.caller import service_caller
from wakeline_chassis.work.lease import Lease
from wakeline_github_publisher import work_kinds
from wakeline_github_publisher.github.errors import AccessWithdrawn
from wakeline_github_publisher.store.records import connections
from wakeline_github_publisher.webhooks.recovery import Recovery


@dataclass(frozen=True)
class Recoverer:
    recovery: Recovery
    interval: timedelta

    async def __call__(self, lease: Lease) -> None:
        async with lease.transaction() as tx:
            connection = await connections.get(tx, connection_id=lease.subject)
        if connection.is_deleted:
            return
        due = connection.recovered_time + self.interval
        if due <= tx.now:
            # An App whose key was revoked has nothing to give until its connection is mended.
            with contextlib.suppress(AccessWithdrawn):
                await self.recovery.recover(service_caller(lease.tenant), lease.subject)
            due = tx.now + self.interval
        async with lease.transaction() as tx:
            tx.schedule(work_kinds.RECOVERY, lease.subject, due)
