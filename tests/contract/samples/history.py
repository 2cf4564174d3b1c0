from grpc import StatusCode

from tests.contract.rpc_catalog import Sample, Write, listing, setting
from tests.support.tenant import AUTHOR
from wakeline.history.v1 import service_pb2 as pb

SERVICE = "wakeline.history.v1.SessionHistoryService"
SERVERS = ["session-history"]


def entry(entry_id, text):
    return {"entry_id": entry_id, "kind": "ENTRY_KIND_USER", "parts": [{"text": text}]}


def seed(world):
    history = world.tenant.member().history
    for session_id in ("taken", "private", "revised", "doomed"):
        history.CreateSession(pb.CreateSessionRequest(session_id=session_id))
    history.AppendEntries(pb.AppendEntriesRequest(session_id="private", entries=[entry("large", "secret" * 10**5)]))
    (large,) = history.ListEntries(pb.ListEntriesRequest(session_id="private")).entries
    history.CreateSession(pb.CreateSessionRequest(session_id="cleared"))
    for name in "abc":
        history.AppendEntries(pb.AppendEntriesRequest(session_id="cleared", entries=[entry(name, "secret")]))
        history.RewindSession(pb.RewindSessionRequest(session_id="cleared", request_id=name, position=0))
    shared = [
        {"app": "shop", "scope": f"STATE_SCOPE_{scope}", "key": "k", "value": b"secret"} for scope in ("USER", "APP")
    ]
    state = [{"key": key, "value": b"secret"} for key in "abc"]
    for session_id in ("secret-cart", "secret-list"):
        history.CreateSession(pb.CreateSessionRequest(session_id=session_id, state=state, shared_state=shared))
        history.AppendEntries(
            pb.AppendEntriesRequest(session_id=session_id, entries=[entry("a", "Hi") | {"run_id": "run"}])
        )
    world.content_id = large.parts[0].reference.content_id


SAMPLES = {
    "CreateSession": Sample(
        lambda world: pb.CreateSessionRequest(session_id="taken"),
        other_tenant=StatusCode.OK,
        other_member=StatusCode.ALREADY_EXISTS,
        write=Write(setting(name="Other"), new_id="session_id", not_content=("session_id",)),
    ),
    "GetSession": Sample(
        lambda world: pb.GetSessionRequest(session_id=world.run.session_id), lambda world: world.task.task_id
    ),
    "LoadSession": Sample(
        lambda world: pb.LoadSessionRequest(
            session_id="secret-cart", owner=AUTHOR, start_position=1, max_state_values=2, app="shop"
        ),
        lambda world: "secret",
    ),
    "ListState": listing(
        lambda world: pb.ListStateRequest(session_ids=["secret-cart", "secret-list"]), lambda world: "secret"
    ),
    "ListSharedState": listing(
        lambda world: pb.ListSharedStateRequest(app="shop", owner=AUTHOR), lambda world: "secret"
    ),
    "ListRunEntries": listing(lambda world: pb.ListRunEntriesRequest(run_id="run"), lambda world: "secret"),
    "ForkSession": Sample(
        lambda world: pb.ForkSessionRequest(session_id="fork", source_session_id=world.run.session_id),
        lambda world: world.run.session_id,
        write=Write(setting(name="Other"), new_id="session_id", not_content=("session_id",)),
    ),
    "ListSessions": listing(lambda world: pb.ListSessionsRequest(), lambda world: world.run.session_id),
    "UpdateSession": Sample(
        lambda world: pb.UpdateSessionRequest(
            session_id="revised", request_id="update", update_mask={"paths": ["name"]}, name="Renamed"
        ),
        write=Write(setting(name="Other"), new_id="request_id", not_content=("session_id", "request_id")),
    ),
    "RewindSession": Sample(
        lambda world: pb.RewindSessionRequest(session_id="revised", request_id="rewind", position=0),
        write=Write(setting(position=1), new_id="request_id", not_content=("session_id", "request_id")),
    ),
    "ListEarlierHeads": Sample(lambda world: pb.ListEarlierHeadsRequest(session_id="cleared"), lambda world: "secret"),
    "DeleteSession": Sample(
        lambda world: pb.DeleteSessionRequest(session_id="doomed"), write=Write(not_content=("etag",))
    ),
    "WatchSession": Sample(lambda world: pb.WatchSessionRequest(session_id="private", after_position=1)),
    "RenderContext": Sample(
        lambda world: pb.RenderContextRequest(session_id="private", format="CONTEXT_FORMAT_RESPONSES"),
        lambda world: "secret",
    ),
    "AppendEntries": Sample(
        lambda world: pb.AppendEntriesRequest(session_id="private", entries=[entry("a", "Hi")]),
        write=Write(
            lambda request: request.entries[0].parts.add(text="More"),
            new_id="entries.entry_id",
            not_content=(
                *("session_id", "entries", "branch_from_checkpoint_id", "branch_from_position"),
                *("expected_head_position", "expected_checkpoint_id", "expected_revision"),
            ),
        ),
    ),
    # Errors are reported inside the response, and only the owner's response holds a checkpoint.
    "BatchAppendEntries": listing(
        lambda world: pb.BatchAppendEntriesRequest(requests=[{"session_id": "private", "entries": [entry("b", "Hi")]}]),
        lambda world: world.content_id.partition(".")[0],
        # A conflict is reported inside the response, which tests/history covers.
        write=Write(
            lambda request: request.requests[0].entries[0].parts.add(text="More"),
            StatusCode.OK,
            new_id="requests.entries.entry_id",
        ),
    ),
    "ListEntries": Sample(
        lambda world: pb.ListEntriesRequest(session_id=world.run.session_id), lambda world: world.pull.head_sha
    ),
    "ReadContent": Sample(
        lambda world: pb.ReadContentRequest(session_id="private", content_id=world.content_id), lambda world: "secret"
    ),
}
