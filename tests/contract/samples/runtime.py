from tests.contract.rpcs import Sample, listing
from wakeline.runtime.v1 import service_pb2 as pb

SERVICE = "wakeline.runtime.v1.RuntimeService"
SERVERS = ["runtime"]

SAMPLES = {
    "GetExecution": Sample(
        lambda world: pb.GetExecutionRequest(execution_id=world.run.execution_id), lambda world: world.run.run_id
    ),
    "ListExecutions": listing(lambda world: pb.ListExecutionsRequest(), lambda world: world.run.execution_id),
    # Profiles are the deployment's, and no member's.
    "ListProfiles": listing(lambda world: pb.ListProfilesRequest(), lambda world: None),
}
