from grpc import StatusCode

from tests.contract.rpc_catalog import Sample, Write, listing, setting
from tests.support.tenant import AUTHOR
from wakeline.trajectory.v1 import regression_set_pb2 as pb
from wakeline.trajectory.v1.service_pb2 import RecordRunsRequest

SERVICE = "wakeline.trajectory.v1.RegressionSetService"
SERVERS = ["trajectory"]

_RUNS = ["saved-first", "saved-second", "saved-third"]


def seed(world):
    client = world.tenant.member()
    client.trajectory.RecordRuns(RecordRunsRequest(runs=[{"run_id": each} for each in _RUNS]))
    for name in ("refunds", "growing", "shrinking"):
        client.create_regression_set(name, description="A private purpose")
    client.add_to_regression_set("refunds", _RUNS)


SAMPLES = {
    "CreateRegressionSet": Sample(
        lambda world: pb.CreateRegressionSetRequest(name="created", description="Why"),
        other_tenant=StatusCode.OK,
        other_member=StatusCode.OK,
        write=Write(setting(description="Another reason"), new_id="name", not_content=("name", "owner")),
    ),
    "GetRegressionSet": Sample(
        lambda world: pb.GetRegressionSetRequest(name="refunds", owner=AUTHOR), lambda world: "A private purpose"
    ),
    "ListRegressionSets": listing(lambda world: pb.ListRegressionSetsRequest(), lambda world: "A private purpose"),
    "UpdateRegressionSet": Sample(
        lambda world: pb.UpdateRegressionSetRequest(name="growing", owner=AUTHOR, exempt_from_retention=True),
        lambda world: "A private purpose",
        write=Write(setting(exempt_from_retention=False), conflict=StatusCode.OK),
    ),
    "DeleteRegressionSet": Sample(
        lambda world: pb.DeleteRegressionSetRequest(name="withdrawn", owner=AUTHOR),
        other_tenant=StatusCode.OK,
        other_member=StatusCode.OK,
        write=Write(not_content=("name", "owner"), varies=("deleted",)),
    ),
    "AddRegressionSetRuns": Sample(
        lambda world: pb.AddRegressionSetRunsRequest(name="growing", owner=AUTHOR, run_ids=_RUNS),
        lambda world: "A private purpose",
        write=Write(not_content=("name", "owner"), varies=("added",)),
    ),
    "RemoveRegressionSetRuns": Sample(
        lambda world: pb.RemoveRegressionSetRunsRequest(name="shrinking", owner=AUTHOR, run_ids=_RUNS),
        lambda world: "A private purpose",
        write=Write(setting(lost=True), conflict=StatusCode.OK, varies=("removed",)),
    ),
    "ListRegressionSetRuns": Sample(
        lambda world: pb.ListRegressionSetRunsRequest(name="refunds", owner=AUTHOR), lambda world: _RUNS[0]
    ),
}
