from grpc import StatusCode

from tests.contract.rpc_catalog import Sample, Write, setting
from wakeline.erasure.v1 import service_pb2 as pb
from wakeline_chassis.services import SERVICES

SERVICE = "wakeline.erasure.v1.ErasureService"
SERVERS = list(SERVICES)

# Another tenant erases its own user of that name.
SAMPLES = {
    "Erase": Sample(
        lambda world: pb.EraseRequest(erasure_id="departure", user="departed", goal=pb.STAGE_FINISHED),
        lambda world: world.tenant.name,
        other_tenant=StatusCode.OK,
        write=Write(
            setting(user="another"), new_id="erasure_id", not_content=("erasure_id", "goal"), can_block_tenant=True
        ),
    ),
}
