from grpc import StatusCode

from tests.contract.rpc_catalog import Sample, Write, listing, setting
from wakeline.trajectory.v1 import feedback_pb2 as pb
from wakeline.trajectory.v1.service_pb2 import RecordRunsRequest

SERVICE = "wakeline.trajectory.v1.FeedbackService"
SERVERS = ["trajectory"]


def seed(world):
    client = world.tenant.member()
    client.trajectory.RecordRuns(RecordRunsRequest(runs=[{"run_id": "judged"}]))
    for name, value in (("helpful", False), ("score", 0.5), ("tone", "curt")):
        client.add_feedback("judged", name, value, comment="A private remark")


SAMPLES = {
    "SetFeedback": Sample(
        lambda world: pb.SetFeedbackRequest(run_id="judged", name="correct", value={"boolean": True}),
        write=Write(setting(comment="On second thought"), conflict=StatusCode.OK, new_id="name"),
    ),
    "ListFeedback": Sample(lambda world: pb.ListFeedbackRequest(run_id="judged"), lambda world: "A private remark"),
    "BatchListFeedback": listing(
        lambda world: pb.BatchListFeedbackRequest(run_ids=["missing", "judged"]), lambda world: "A private remark"
    ),
    "DeleteFeedback": Sample(
        lambda world: pb.DeleteFeedbackRequest(run_id="judged", name="withdrawn"),
        write=Write(not_content=("step_id", "finding_key", "name", "author"), varies=("deleted",)),
    ),
}
