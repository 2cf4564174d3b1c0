from grpc import StatusCode

from tests.contract.rpc_catalog import Sample, Write, listing, setting
from tests.support.sql import sql
from wakeline.runtime.v1 import service_pb2 as pb
from wakeline.trajectory.v1.service_pb2 import ListObservationsRequest

SERVICE = "wakeline.runtime.v1.RuntimeService"
SERVERS = ["runtime"]


def launch(execution_id):
    return pb.LaunchRequest(execution_id=execution_id, profile="reviewer", prompt="A private question")


def seed(world):
    runtime = world.tenant.member().runtime
    for execution_id in ("taken", "doomed", "asked"):
        runtime.Launch(launch(execution_id))
    world.idle_run_id = runtime.Launch(launch("idle")).run_id
    events = list(runtime.SubscribeEvents(pb.SubscribeEventsRequest(execution_id="idle", until_idle=True)))
    world.before_run = next(each.event.sequence for each in events if world.idle_run_id in str(each)) - 1
    observed = world.tenant.operator.trajectory.ListObservations(ListObservationsRequest(run_id=world.run.run_id))
    world.call_id = observed.calls[-1].call_id
    # Only an outside agent asks for permission, and the platform has none.
    asked = "INSERT INTO runtime.permissions VALUES ($1, 'idle', 'asked', '', 1)"
    sql(world.tenant.platform.status().postgres.url, asked, world.tenant.name)


SAMPLES = {
    "Launch": Sample(
        lambda world: launch("taken"),
        other_tenant=StatusCode.OK,
        other_member=StatusCode.ALREADY_EXISTS,
        write=Write(setting(prompt="Other"), new_id="execution_id", not_content=("execution_id",)),
    ),
    "Resume": Sample(
        lambda world: pb.ResumeRequest(execution_id="idle", input_id="next", prompt="Another"),
        write=Write(setting(prompt="Other"), new_id="input_id", not_content=("execution_id", "input_id")),
    ),
    "Run": Sample(
        lambda world: pb.RunRequest(resume=pb.ResumeRequest(execution_id="asked", input_id="run", prompt="Another")),
        lambda world: "asked",
        empty=StatusCode.INVALID_ARGUMENT,
        write=Write(setting(resume={"prompt": "Other"}), new_id="resume.input_id", not_content=("launch",)),
        ends_soon=True,
    ),
    "Stop": Sample(
        lambda world: pb.StopRequest(execution_id="doomed", reason="Enough"),
        lambda world: "Enough",
        write=Write(setting(reason="Other"), StatusCode.OK),
    ),
    "GetExecution": Sample(
        lambda world: pb.GetExecutionRequest(execution_id=world.run.execution_id), lambda world: world.run.run_id
    ),
    "ListExecutions": listing(lambda world: pb.ListExecutionsRequest(), lambda world: world.run.execution_id),
    "SubscribeEvents": Sample(
        lambda world: pb.SubscribeEventsRequest(execution_id="idle", after_sequence=world.before_run),
        lambda world: world.idle_run_id,
    ),
    "ReadTurnText": Sample(
        lambda world: pb.ReadTurnTextRequest(execution_id="idle", run_id=world.idle_run_id, text="TURN_TEXT_PROMPT"),
        lambda world: "A private question",
    ),
    "SetMcpMode": Sample(
        lambda world: pb.SetMcpModeRequest(execution_id="idle", mcp_mode="default"),
        write=Write(setting(mcp_mode="unknown"), StatusCode.INVALID_ARGUMENT),
    ),
    "AnswerPermission": Sample(
        lambda world: pb.AnswerPermissionRequest(execution_id="idle", permission_id="asked", allow=True),
        write=Write(lambda request: request.ClearField("allow"), StatusCode.OK),
    ),
    "ReadModelRequest": Sample(
        lambda world: pb.ReadModelRequestRequest(run_id=world.run.run_id, call_id=world.call_id),
        lambda world: world.pull.head_sha,
    ),
    # Profiles belong to the deployment, so every caller sees the same ones.
    "ListProfiles": listing(lambda world: pb.ListProfilesRequest(), lambda world: None),
}
