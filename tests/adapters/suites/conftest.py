"""Fixtures for the adapters' suites. `frameworks_environment.py` gives them a tenant through the environment."""

import os
import re
import uuid
from collections import Counter
from pathlib import Path

import pytest

import wakeline
from wakeline._entry_text_and_media import text_of
from wakeline.history.v1 import service_pb2 as pb
from wakeline.history.v1.entry_pb2 import EntryKind

GUIDES = Path(__file__).parents[3] / "docs" / "adapters"


class Observer:
    """Looks at sessions, and changes them, as the console or another program would."""

    def __init__(self, client):
        self.client = client

    def transcript(self, session_id):
        kinds = {number: name.removeprefix("ENTRY_KIND_").lower() for name, number in EntryKind.items()}
        return [(kinds[entry.kind], text_of(entry)) for entry in self.client.entries(session_id)]

    def texts(self, session_id):
        return [text for _, text in self.transcript(session_id)]

    def session(self, session_id):
        return self.client.history.GetSession(pb.GetSessionRequest(session_id=session_id)).session

    def rendered(self, session_id):
        request = pb.RenderContextRequest(session_id=session_id, format="CONTEXT_FORMAT_CHAT_COMPLETIONS")
        return self.client.render(request).arguments()["messages"]

    def fork(self, session_id, position):
        checkpoint_id = list(self.client.entries(session_id))[position - 1].checkpoint_id
        fork_id = uuid.uuid4().hex
        request = pb.ForkSessionRequest(session_id=fork_id, source_session_id=session_id, checkpoint_id=checkpoint_id)
        return self.client.history.ForkSession(request).session.session_id

    def rewind(self, session_id, position):
        request = pb.RewindSessionRequest(session_id=session_id, request_id=uuid.uuid4().hex, position=position)
        self.client.history.RewindSession(request)

    def rename(self, session_id):
        fields = {"request_id": uuid.uuid4().hex, "update_mask": {"paths": ["name"]}, "name": "Renamed"}
        self.client.history.UpdateSession(pb.UpdateSessionRequest(session_id=session_id, **fields))

    def runs(self, session_id):
        return {entry.run_id for entry in self.client.entries(session_id)}


@pytest.fixture
def name():
    """An id that no other test uses."""
    return uuid.uuid4().hex


@pytest.fixture
def client():
    with wakeline.Client() as client:
        yield client


@pytest.fixture
def other_process():
    """A client that shares no cache with `client`."""
    with wakeline.Client() as client:
        yield client


@pytest.fixture
async def async_client():
    async with wakeline.AsyncClient() as client:
        yield client


@pytest.fixture
def observer():
    with wakeline.Client() as client:
        yield Observer(client)


@pytest.fixture
def ann():
    """What the member `ann` sees."""
    with wakeline.Client(token=os.environ["TOKEN_OF_ANN"]) as client:
        yield Observer(client)


@pytest.fixture
def calls(client):
    """Counts the RPCs that `client` makes, by name."""
    counted = Counter()
    for rpc, method in list(vars(client.history).items()):
        setattr(
            client.history,
            rpc,
            lambda request, rpc=rpc, send=method, **options: counted.update([rpc]) or send(request, **options),
        )
    return counted


@pytest.fixture
def run_guide():
    def run(guide):
        examples = re.findall(r"```python\n(.*?)```", (GUIDES / guide).read_text(), re.DOTALL)
        assert any("assert " in example for example in examples)
        exec("\n".join(examples), {"__name__": "guide"})  # noqa: S102

    return run
