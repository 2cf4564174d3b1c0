"""`WakelineSession` and the Agents SDK's `SQLAlchemySession`, each in a process of its own."""

from functools import partial

from tests.bench.measurements import Figure, alternate

PEER = "SQLAlchemySession"
ROUNDS = 7


class SessionStores:
    def __init__(self, stage, **settings):
        platform = stage.platform(**settings)
        self._programs = (
            stage.program("session_workload", "wakeline", platform.home, platform.token(role="member")),
            stage.program("session_workload", "peer", stage.database(), peer="openai-agents"),
        )

    def filled(self, entries):
        for ask in self._programs:
            ask("fill", entries=entries)
        return self

    def compare(self, unit, work, **arguments):
        ours, theirs = alternate(ROUNDS, *(partial(ask, work, **arguments) for ask in self._programs))
        return Figure("Wakeline", unit, ours), Figure(PEER, unit, theirs)

    def floor(self, step, work, times):
        """A step that Wakeline cannot do without, beside the peer's whole work."""
        ours, theirs = self._programs
        floor, whole = alternate(
            ROUNDS, partial(ours, "only", step=step, times=times), partial(theirs, work, times=times)
        )
        return Figure("Wakeline", "ms", floor), Figure(PEER, "ms", whole)
