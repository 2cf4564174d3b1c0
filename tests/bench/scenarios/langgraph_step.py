"""One invocation of a one-node graph on a thread of 200 turns: a read, three checkpoints and two tasks' writes."""

from functools import partial

from tests.bench.conversations import conversation
from tests.bench.measurements import Figure, Result, alternate

TURNS, ROUNDS, TURNS_PER_ROUND = 200, 7, 5


def measure(stage):
    chats = (
        stage.framework_program("langgraph_chat", "wakeline", stage.platform().home),
        stage.framework_program("langgraph_chat", "peer", stage.database()),
    )
    # The counted rounds then lie evenly around turn 200.
    turns = conversation(TURNS - TURNS_PER_ROUND * (ROUNDS + 2) // 2)
    for chat in chats:
        chat("configure")
        chat("play", turns=turns)
    more = conversation(TURNS_PER_ROUND, seed=2)
    for name, target, options in (("", 0.7, {}), (": cold cache", None, {"cold": True})):
        ours, theirs = alternate(ROUNDS, *(partial(chat, "play", turns=more, **options) for chat in chats))
        figures = Figure("Wakeline", "ms", ours), Figure("PostgresSaver", "ms", theirs)
        yield Result(f"langgraph-step{name}", *figures, at_most=target)
    assert chats[0]("texts") == chats[1]("texts"), "The conversations differ."
