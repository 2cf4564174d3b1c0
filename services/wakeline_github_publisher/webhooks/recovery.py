"""Fetches the webhooks that GitHub failed to deliver, periodically and on request. GitHub never retries one."""

import contextlib
from dataclasses import dataclass
from datetime import timedelta

from wakeline_chassis.database.database import Database
from wakeline_chassis.errors import InvalidArgument
from wakeline_chassis.identity.caller import Caller, service_caller
from wakeline_chassis.work.lease import Lease
from wakeline_github_publisher import work_kinds
from wakeline_github_publisher.connections.management import get_connection
from wakeline_github_publisher.github import app_api
from wakeline_github_publisher.github.client_factory import ClientFactory
from wakeline_github_publisher.github.errors import AccessWithdrawn
from wakeline_github_publisher.store.queries import connections, deliveries
from wakeline_github_publisher.webhooks import payloads
from wakeline_github_publisher.webhooks.store_delivery import store_delivery

# Each search overlaps the previous one, to allow for lag in GitHub's list and for clock skew.
_OVERLAP = timedelta(minutes=10)


@dataclass(frozen=True)
class DeliveryRecovery:
    database: Database
    github: ClientFactory

    async def recover(self, caller: Caller, connection_id: str) -> int:
        async with self.database.transaction(caller) as tx:
            connection, began = await get_connection(tx, connection_id), tx.now
        installation = self.github.installation(caller.tenant, connection)
        # Webhooks from before the connection was created are skipped. GitHub's times are in whole seconds.
        since = max(connection.recovered_time - _OVERLAP, connection.create_time.replace(microsecond=0))
        recovered = 0
        for failed in reversed([each async for each in app_api.failed_deliveries(installation, since)]):
            async with self.database.transaction(caller) as tx:
                if await deliveries.find(tx, delivery_id=failed.delivery_id):
                    continue
            document = await app_api.payload(installation, failed)
            try:
                payload = payloads.parse(document)
            except InvalidArgument:
                continue  # The webhook endpoint would have refused this payload too.
            async with self.database.transaction(caller) as tx:
                recovered += await store_delivery(tx, connection, failed.delivery_id, failed.event, payload, document)
        async with self.database.transaction(caller) as tx:
            await connections.update(tx, connection, recovered_time=began)
        return recovered


@dataclass(frozen=True)
class RecoveryWorker:
    recovery: DeliveryRecovery
    interval: timedelta

    async def __call__(self, lease: Lease) -> None:
        async with lease.transaction() as tx:
            connection = await connections.get(tx, connection_id=lease.subject)
        if connection.is_deleted:
            return
        due = connection.recovered_time + self.interval
        if due <= tx.now:
            # An App whose key was revoked can fetch nothing until its connection gets a new key.
            with contextlib.suppress(AccessWithdrawn):
                await self.recovery.recover(service_caller(lease.tenant), lease.subject)
            due = tx.now + self.interval
        async with lease.transaction() as tx:
            tx.schedule(work_kinds.RECOVERY, lease.subject, due)
