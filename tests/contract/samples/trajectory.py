from grpc import StatusCode

from tests.contract.rpc_catalog import Sample, Write, listing, setting
from tests.trajectory.run_builders import step
from wakeline.trajectory.v1 import service_pb2 as pb

SERVICE = "wakeline.trajectory.v1.TrajectoryService"
SERVERS = ["trajectory"]


def record(world):
    return pb.RecordRunsRequest(runs=[{"run_id": "recorded", "agent_id": "own-loop"}])


def seed(world):
    world.tenant.member().trajectory.RecordRuns(record(world))
    world.tenant.member().trajectory.RecordRuns(
        pb.RecordRunsRequest(runs=[{"run_id": "doomed"}, {"run_id": "kept", "agent_id": "private-agent"}])
    )
    worded = {"run_id": "worded", "steps": [step(name, "Private words") for name in "abc"]}
    world.tenant.member().trajectory.RecordRuns(pb.RecordRunsRequest(runs=[worded]))


SAMPLES = {
    "RecordRuns": Sample(
        record,
        other_tenant=StatusCode.OK,
        write=Write(
            lambda request: setting(agent_id="other")(request.runs[0]), new_id="runs.run_id", not_content=("runs",)
        ),
    ),
    "GetRun": Sample(
        lambda world: pb.GetRunRequest(run_id=world.run.run_id),
        lambda world: world.run.session_id,
        empty=StatusCode.NOT_FOUND,
    ),
    "ListRuns": listing(lambda world: pb.ListRunsRequest(), lambda world: world.run.run_id),
    "ListSteps": Sample(lambda world: pb.ListStepsRequest(run_id=world.run.run_id), lambda world: world.pull.head_sha),
    "BatchListSteps": listing(
        lambda world: pb.BatchListStepsRequest(run_ids=["worded", "missing", world.run.run_id]),
        lambda world: world.pull.head_sha,
    ),
    "ListStepTexts": Sample(
        lambda world: pb.ListStepTextsRequest(run_id="worded", step_ids=["c", "a", "b", "x"], part=pb.STEP_PART_INPUT),
        lambda world: "Private words",
    ),
    "ListObservations": Sample(
        lambda world: pb.ListObservationsRequest(run_id=world.run.run_id), lambda world: "stand-in"
    ),
    "GetStep": Sample(
        lambda world: pb.GetStepRequest(run_id=world.run.run_id, step_id=f"{world.run.run_id}.prompt"),
        lambda world: world.pull.head_sha,
    ),
    "ReadStep": Sample(
        lambda world: pb.ReadStepRequest(
            run_id=world.run.run_id, step_id=f"{world.run.run_id}.prompt", part=pb.STEP_PART_INPUT
        ),
        lambda world: world.pull.head_sha,
    ),
    "SummarizeUsage": listing(
        lambda world: pb.SummarizeUsageRequest(group_by=pb.USAGE_GROUPING_AGENT), lambda world: "private-agent"
    ),
    "DeleteRun": Sample(lambda world: pb.DeleteRunRequest(run_id="doomed")),
    "RecomputeRuns": Sample(
        lambda world: pb.RecomputeRunsRequest(),
        other_tenant=StatusCode.OK,
        write=Write(not_content=("after_run_id",)),
    ),
}
