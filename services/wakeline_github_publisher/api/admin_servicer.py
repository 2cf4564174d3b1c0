"""`GitHubAdminService`."""

from dataclasses import dataclass

from wakeline.publisher.v1 import admin_pb2 as pb
from wakeline.publisher.v1 import connection_pb2
from wakeline_chassis.database.database import Database
from wakeline_chassis.identity.caller import Caller
from wakeline_chassis.times import timestamp
from wakeline_github_publisher.domain.connection import Connection
from wakeline_github_publisher.store.records import connections, deliveries
from wakeline_github_publisher.usecases.connections import Connections, link_account

SERVICE = pb.DESCRIPTOR.services_by_name["GitHubAdminService"]


@dataclass(frozen=True)
class AdminServicer:
    database: Database
    binding: Connections

    async def CreateConnection(
        self, request: pb.CreateConnectionRequest, caller: Caller
    ) -> pb.CreateConnectionResponse:
        return pb.CreateConnectionResponse(connection=_connection(await self.binding.create(caller, request)))

    async def GetConnection(self, request: pb.GetConnectionRequest, caller: Caller) -> pb.GetConnectionResponse:
        async with self.database.transaction(caller) as tx:
            connection = await connections.get(tx, connection_id=request.connection_id)
        return pb.GetConnectionResponse(connection=_connection(connection))

    async def UpdateConnection(
        self, request: pb.UpdateConnectionRequest, caller: Caller
    ) -> pb.UpdateConnectionResponse:
        return pb.UpdateConnectionResponse(connection=_connection(await self.binding.update(caller, request)))

    async def LinkAccount(self, request: pb.LinkAccountRequest, caller: Caller) -> pb.LinkAccountResponse:
        async with self.database.transaction(caller) as tx:
            await link_account(tx, request.connection_id, request.link)
        return pb.LinkAccountResponse()

    async def GetDelivery(self, request: pb.GetDeliveryRequest, caller: Caller) -> pb.GetDeliveryResponse:
        async with self.database.transaction(caller) as tx:
            delivery = await deliveries.get(tx, delivery_id=request.delivery_id)
        return pb.GetDeliveryResponse(
            delivery=connection_pb2.Delivery(
                delivery_id=delivery.delivery_id,
                event=delivery.event,
                status=delivery.status,
                reason=delivery.reason,
                task_ids=delivery.task_ids,
                receive_time=timestamp(delivery.receive_time),
            )
        )


def _connection(connection: Connection) -> connection_pb2.Connection:
    return connection_pb2.Connection(
        connection_id=connection.connection_id,
        owner=connection.owner,
        settings=connection.settings,
        app_login=connection.app_login,
        etag=connection.etag,
        create_time=timestamp(connection.create_time),
    )
