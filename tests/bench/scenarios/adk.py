"""What ADK's runner asks of a session service in one turn, at 200 turns: a load, and two appends."""

from functools import partial

from tests.bench.conversations import conversation
from tests.bench.measurements import Figure, Result, alternate

TURNS, ROUNDS, TURNS_PER_ROUND = 200, 7, 5


def measure(stage):
    services = (
        stage.framework_program("adk_sessions", "wakeline", stage.platform().home),
        stage.framework_program("adk_sessions", "peer", stage.database()),
    )
    # The counted rounds then lie evenly around turn 200.
    for service in services:
        service("play", turns=conversation(TURNS - TURNS_PER_ROUND * (ROUNDS + 2) // 2))
    more = conversation(TURNS_PER_ROUND, seed=2)
    warm, cold = (
        alternate(ROUNDS, *(partial(service, "play", turns=more, cold=cold) for service in services))
        for cold in (False, True)
    )
    yield _result("adk", warm, "turn", 0.7)
    yield _result("adk: append", warm, "append", 0.7)
    yield _result("adk: load", warm, "load", 0.7)
    yield _result("adk: load, cold cache", cold, "load")
    assert services[0]("texts") == services[1]("texts"), "The conversations differ."


def _result(name, rounds, part, target=None):
    ours, theirs = ([each[part] for each in side] for side in rounds)
    return Result(name, Figure("Wakeline", "ms", ours), Figure("DatabaseSessionService", "ms", theirs), at_most=target)
