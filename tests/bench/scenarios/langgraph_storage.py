"""The disk that a LangGraph thread takes, beside its text. It counts what every table and index grew by."""

from tests.bench.conversations import conversation, megabytes, text_size
from tests.bench.measurements import Result
from tests.bench.platform_and_peers import stored_bytes

TURNS = 200
# What LangGraph documents for keeping checkpoints small, by the arguments of `langgraph_chat`.
PEER_SETTINGS = {
    "defaults": {},
    "exit": {"durability": "exit"},
    "DeltaChannel, exit": {"durability": "exit", "delta": True},
}


def measure(stage):
    turns, platform = conversation(TURNS), stage.platform()
    url = platform.status().postgres.url
    empty = stored_bytes(url, "session_history")
    _play(stage.framework_program("langgraph_chat", "wakeline", platform.home), turns)
    stored = stored_bytes(url, "session_history")
    yield Result("langgraph-storage", megabytes("Wakeline", stored - empty), text_size(turns), at_most=4)
    yield Result("langgraph-storage: with the empty schema", megabytes("Wakeline", stored), text_size(turns))
    for name, settings in PEER_SETTINGS.items():
        chat = stage.framework_program("langgraph_chat", "peer", url := stage.database())
        # Its first answer comes once its tables exist.
        chat("configure")
        empty = stored_bytes(url, "public")
        _play(chat, turns, **settings)
        grown = megabytes("PostgresSaver", stored_bytes(url, "public") - empty)
        yield Result(f"langgraph-storage: PostgresSaver, {name}", grown, text_size(turns))


def _play(chat, turns, **settings):
    chat("configure", **settings)
    chat("play", turns=turns)
    assert chat("texts") == [text for turn in turns for text in turn], "The conversation was not kept."
