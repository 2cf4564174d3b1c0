"""`WakelineSession` and the Agents SDK's `SQLAlchemySession`, each in a process of its own."""

from functools import partial

from tests.bench.measurements import Figure, alternate
from tests.bench.platform_and_peers import wait_until_indexed

PEER = "SQLAlchemySession"
ROUNDS = 7


class SessionStores:
    def __init__(self, stage, **settings):
        self._stage, platform = stage, stage.platform(**settings)
        self._url = platform.status().postgres.url
        self._programs = (
            stage.program("session_workload", "wakeline", platform.home, platform.token(role="member")),
            stage.program("session_workload", "peer", stage.database(), peer="openai-agents"),
        )

    def filled(self, entries):
        for ask in self._programs:
            self._round(ask, "fill", entries=entries)
        return self

    def with_empty_service(self):
        service = self._stage.program("one_statement_service", self._stage.database())
        self._programs[0]("use_floor", address=service("address"))
        return self

    def compare(self, unit, work, **arguments):
        ours, theirs = alternate(ROUNDS, *(partial(self._round, ask, work, **arguments) for ask in self._programs))
        return Figure("Wakeline", unit, ours), Figure(PEER, unit, theirs)

    def floor(self, step, work, times):
        """A step that Wakeline cannot do without, beside the peer's whole work."""
        ours, theirs = self._programs
        floor, whole = alternate(
            ROUNDS, partial(ours, "only", step=step, times=times), partial(theirs, work, times=times)
        )
        return Figure("Wakeline", "ms", floor), Figure(PEER, "ms", whole)

    def _round(self, ask, work, **arguments):
        figure = ask(work, **arguments)
        # Otherwise the peer's round would share the machine with the indexing of what Wakeline's round wrote.
        wait_until_indexed(self._url)
        return figure
