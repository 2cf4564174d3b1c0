from grpc import StatusCode

from tests.contract.rpcs import Sample
from wakeline.history.v1 import service_pb2 as pb

SERVICE = "wakeline.history.v1.SessionHistoryService"
SERVERS = ["session-history"]


def entry(entry_id, text):
    return {"entry_id": entry_id, "kind": "ENTRY_KIND_USER", "parts": [{"text": text}]}


def seed(world):
    history = world.tenant.member().history
    for session_id in ("taken", "private"):
        history.CreateSession(pb.CreateSessionRequest(session_id=session_id))
    history.AppendEntries(pb.AppendEntriesRequest(session_id="private", entries=[entry("large", "secret" * 10**5)]))
    (large,) = history.ListEntries(pb.ListEntriesRequest(session_id="private")).entries
    world.content_id = large.parts[0].reference.content_id


SAMPLES = {
    "CreateSession": Sample(
        lambda world: pb.CreateSessionRequest(session_id="taken"),
        other_tenant=StatusCode.OK,
        other_member=StatusCode.ALREADY_EXISTS,
    ),
    "GetSession": Sample(
        lambda world: pb.GetSessionRequest(session_id=world.run.session_id), lambda world: world.task.task_id
    ),
    "AppendEntries": Sample(lambda world: pb.AppendEntriesRequest(session_id="private", entries=[entry("a", "Hi")])),
    "ListEntries": Sample(
        lambda world: pb.ListEntriesRequest(session_id=world.run.session_id), lambda world: world.pull.head_sha
    ),
    "ReadContent": Sample(
        lambda world: pb.ReadContentRequest(session_id="private", content_id=world.content_id), lambda world: "secret"
    ),
}
