"""The disk that a LangGraph thread takes, beside its text.

It counts what every table and index grows by, the search index included. The database already holds a thread of one
turn, because a table's first row costs 50 kB whatever its size. As a check on that subtraction, the whole schema is
also measured with nothing subtracted: with that one thread, and with as much text as the `storage` row has.
"""

import itertools

from tests.bench.conversations import conversation, megabytes, text_size
from tests.bench.measurements import Result
from tests.bench.platform_and_peers import stored_bytes, wait_until_indexed

TURNS, THREADS = 200, 10
# What LangGraph documents for keeping checkpoints small, by the arguments of `langgraph_chat`.
PEER_SETTINGS = {
    "defaults": {},
    "exit": {"durability": "exit"},
    "DeltaChannel, exit": {"durability": "exit", "delta": True},
}


def measure(stage):
    turns, platform = conversation(TURNS), stage.platform()
    url = platform.status().postgres.url

    def once_indexed():
        wait_until_indexed(url)
        return stored_bytes(url, "session_history")

    chat = stage.framework_program("langgraph_chat", "wakeline", platform.home)
    before, after = _sizes(chat, turns, once_indexed)
    yield Result("langgraph-storage", megabytes("Wakeline", after - before), text_size(turns), at_most=4)
    yield Result("langgraph-storage: the whole schema", megabytes("Wakeline", after), text_size(turns))
    others = [conversation(TURNS, seed=10 + number) for number in range(THREADS - 1)]
    for number, other in enumerate(others):
        chat("configure", thread_id=f"conversation-{number}")
        chat("play", turns=other)
    whole, text = megabytes("Wakeline", once_indexed()), text_size([*turns, *itertools.chain(*others)])
    yield Result(f"langgraph-storage: the whole schema, {THREADS} threads", whole, text, at_most=4)
    for name, settings in PEER_SETTINGS.items():
        chat = stage.framework_program("langgraph_chat", "peer", peer := stage.database())
        before, after = _sizes(chat, turns, lambda peer=peer: stored_bytes(peer, "public"), **settings)
        grown = megabytes("PostgresSaver", after - before)
        yield Result(f"langgraph-storage: PostgresSaver, {name}", grown, text_size(turns))


def _sizes(chat, turns, size, **settings):
    """Returns the size before the conversation and after it."""
    chat("configure", thread_id="first", **settings)
    chat("play", turns=conversation(1, seed=2))
    before = size()
    chat("configure", **settings)
    chat("play", turns=turns)
    assert chat("texts") == [text for turn in turns for text in turn], "The conversation was not kept."
    return before, size()
