from grpc import StatusCode

from tests.contract.rpcs import Sample
from tests.support.tenant import AUTHOR, CONNECTION
from wakeline.publisher.v1 import admin_pb2 as pb

SERVICE = "wakeline.publisher.v1.GitHubAdminService"
SERVERS = ["github-publisher"]


def update(world):
    created = world.tenant.connection_request()
    return pb.UpdateConnectionRequest(
        connection_id=CONNECTION, etag="1", settings=created.settings, credentials=created.credentials
    )


SAMPLES = {
    # Even with the App's key, another tenant cannot take the installation.
    "CreateConnection": Sample(lambda world: world.tenant.connection_request(), other_tenant=StatusCode.ALREADY_EXISTS),
    "GetConnection": Sample(lambda world: pb.GetConnectionRequest(connection_id=CONNECTION), lambda world: "[bot]"),
    "UpdateConnection": Sample(update, lambda world: "[bot]"),
    "LinkAccount": Sample(
        lambda world: pb.LinkAccountRequest(connection_id=CONNECTION, link={"github_account_id": 7, "user": AUTHOR})
    ),
    "GetDelivery": Sample(
        lambda world: pb.GetDeliveryRequest(delivery_id=world.pull.delivery_id), lambda world: world.task.task_id
    ),
}
