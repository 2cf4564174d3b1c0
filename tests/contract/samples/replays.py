from tests.contract.rpc_catalog import Sample, Write, listing, setting
from tests.support.replays import Replays
from wakeline.runtime.v1 import replay_pb2 as pb
from wakeline.trajectory.v1.service_pb2 import RecordRunsRequest

SERVICE = "wakeline.runtime.v1.ReplayService"
SERVERS = ["runtime"]

# These runs have not ended, so a replay skips them and ends at once, however many replays the tests create.
SOURCES = ["private-source", "second-source", "third-source"]


def create(replay_id):
    return pb.CreateReplayRequest(replay_id=replay_id, run_ids=SOURCES, profile="reviewer")


def seed(world):
    client = world.tenant.member()
    client.trajectory.RecordRuns(RecordRunsRequest(runs=[{"run_id": run_id} for run_id in SOURCES]))
    for replay_id in ("private-replay", "cancelled", "deleted"):
        Replays(client).ended(client.replay_service.CreateReplay(create(replay_id)).replay)


SAMPLES = {
    "EstimateReplay": Sample(
        lambda world: pb.EstimateReplayRequest(run_ids=SOURCES, profile="reviewer"), lambda world: "SOURCE_NOT_ENDED"
    ),
    "CreateReplay": Sample(
        lambda world: create("private-replay"),
        write=Write(
            setting(concurrency=2),
            new_id="replay_id",
            not_content=("replay_id",),
            varies=("replay.status", "replay.end_time"),
        ),
    ),
    "GetReplay": Sample(lambda world: pb.GetReplayRequest(replay_id="private-replay"), lambda world: "reviewer"),
    "ListReplays": listing(lambda world: pb.ListReplaysRequest(), lambda world: "private-replay"),
    "ListReplayRuns": Sample(
        lambda world: pb.ListReplayRunsRequest(replay_id="private-replay"), lambda world: "private-source"
    ),
    "CancelReplay": Sample(lambda world: pb.CancelReplayRequest(replay_id="cancelled"), lambda world: "reviewer"),
    "DeleteReplay": Sample(lambda world: pb.DeleteReplayRequest(replay_id="deleted")),
}
