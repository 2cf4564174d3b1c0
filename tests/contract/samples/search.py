from tests.contract.rpc_catalog import listing
from tests.support.entry_builders import History, user
from tests.support.waiting import eventually
from tests.trajectory.run_builders import step
from wakeline.search.v1 import service_pb2 as pb
from wakeline.trajectory.v1.service_pb2 import RecordRunsRequest

SERVICE = "wakeline.search.v1.SearchService"
SERVERS = ["session-history", "trajectory"]


def seed(world):
    client, texts = world.tenant.member(), [f"The needle is in haystack {number}." for number in range(3)]
    History(client).create("searched")
    History(client).append(*map(user, texts), to="searched")
    steps = [step(str(number), text) for number, text in enumerate(texts)]
    client.trajectory.RecordRuns(RecordRunsRequest(runs=[{"run_id": "searched", "steps": steps}]))
    eventually(lambda: len(list(client.search("needle"))) == 2 * len(texts))


SAMPLES = {"Search": listing(lambda world: pb.SearchRequest(query="needle"), lambda world: "haystack")}
