"""Fetches the webhooks that did not arrive. GitHub never sends one again by itself."""

from dataclasses import dataclass
from datetime import timedelta

from wakeline_chassis.database.database import Database
from wakeline_chassis.errors import InvalidArgument
from wakeline_chassis.identity.caller import Caller
from wakeline_github_publisher.connections.management import existing
from wakeline_github_publisher.github import app_api
from wakeline_github_publisher.github.client_factory import GitHub
from wakeline_github_publisher.store.records import connections, deliveries
from wakeline_github_publisher.webhooks import payloads
from wakeline_github_publisher.webhooks.intake import receive

# For GitHub's list lagging, and for its clock differing from ours.
_OVERLAP = timedelta(minutes=10)


@dataclass(frozen=True)
class Recovery:
    database: Database
    github: GitHub

    async def recover(self, caller: Caller, connection_id: str) -> int:
        async with self.database.transaction(caller) as tx:
            connection, began = await existing(tx, connection_id), tx.now
        installation = self.github.installation(caller.tenant, connection)
        # Not what happened before the connection, when nobody had asked for reviews. GitHub counts whole seconds.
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
                continue  # It would have been refused at the door too.
            async with self.database.transaction(caller) as tx:
                recovered += await receive(tx, connection, failed.delivery_id, failed.event, payload, document)
        async with self.database.transaction(caller) as tx:
            await connections.update(tx, connection, recovered_time=began)
        return recovered
