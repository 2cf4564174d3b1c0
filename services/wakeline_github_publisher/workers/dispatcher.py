"""Acts on a pull request's stored webhooks."""

from dataclasses import dataclass

from wakeline.publisher.v1.connection_pb2 import DELIVERY_STATUS_PENDING
from wakeline_chassis.work.lease import Lease
from wakeline_github_publisher.domain.delivery import Delivery
from wakeline_github_publisher.github import reads, webhooks
from wakeline_github_publisher.github.errors import AccessWithdrawn, GitHubRefused, NotSent
from wakeline_github_publisher.github.gateway import GitHub
from wakeline_github_publisher.store.records import connections, deliveries
from wakeline_github_publisher.usecases.deliveries import act_on, settle

# A fresh token can be refused with 403 for a few seconds.
_REFUSALS_BEFORE_IGNORING = 5


@dataclass(frozen=True)
class Dispatcher:
    """It holds the pull request, not the delivery. Otherwise a slow read of an old head could cancel a new one."""

    github: GitHub

    async def __call__(self, lease: Lease) -> None:
        while True:
            async with lease.transaction() as tx:
                delivery = await deliveries.find(tx, subject=lease.subject, status=DELIVERY_STATUS_PENDING)
            if delivery is None:
                return
            await self._dispatch(lease, delivery)

    async def _dispatch(self, lease: Lease, delivery: Delivery) -> None:
        repository, number = webhooks.parse(delivery.payload).target()
        async with lease.transaction() as tx:
            connection = await connections.get(tx, connection_id=delivery.connection_id)
        try:
            pull = await reads.pull(self.github.repository(connection, repository.id, repository.full_name), number)
        except (AccessWithdrawn, GitHubRefused) as refusal:
            if getattr(refusal, "status_code", None) == 403 and lease.failures < _REFUSALS_BEFORE_IGNORING:
                raise NotSent(refusal.message) from None
            async with lease.transaction() as tx:
                await settle(tx, delivery, reason="pull_request_unreadable")
            return
        async with lease.transaction() as tx:
            await act_on(tx, delivery, connection, repository.id, pull)
