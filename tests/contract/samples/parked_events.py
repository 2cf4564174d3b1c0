from grpc import StatusCode

from tests.contract.rpc_catalog import Sample, listing
from tests.support.sql import sql
from wakeline.events.v1 import service_pb2 as pb

SERVICE = "wakeline.events.v1.ParkedEventService"
SERVERS = ["session-history", "trajectory", "github-publisher", "runtime"]


def seed(world):
    park = (
        "INSERT INTO parked_events SELECT $1, unnest('{stuck-event,another}'::text[]), 'unknown', '', 'INTERNAL', now()"
    )
    for server in SERVERS:
        sql(world.tenant.platform.database_urls(server).server, park, world.tenant.name, tenant=world.tenant.name)


SAMPLES = {
    "ListParkedEvents": listing(lambda world: pb.ListParkedEventsRequest(), lambda world: "stuck-event"),
    # The event is found but still unreadable, so it stays parked for the next test.
    "ReplayParkedEvent": Sample(
        lambda world: pb.ReplayParkedEventRequest(event_id="stuck-event"), owner=StatusCode.FAILED_PRECONDITION
    ),
}
