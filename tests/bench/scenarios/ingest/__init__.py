"""Spans of real agents' traces, from the first byte sent until all are readable."""

from tests.bench.measurements import Figure, Result, Skipped, alternate
from tests.bench.scenarios.ingest.receivers import SENDERS, Phoenix, Wakeline
from tests.bench.scenarios.ingest.trace_exports import Copier
from tests.support.trace_builders import CAPTURES

ROUNDS = 3
# The size of a full batch in OpenTelemetry's SDKs.
BATCH = 512


def measure(stage):
    if not CAPTURES.exists():
        raise Skipped(f"The captures of real agents' traces are not in {CAPTURES}.")
    copier, peer, wakeline = Copier(), Phoenix(stage), Wakeline(stage)

    def compare(name, spans_in_each, our_exports, their_exports, **target):
        """Compares the receivers. Each gets enough exports to keep it busy for some seconds."""
        ours, theirs = alternate(
            ROUNDS,
            lambda: wakeline.spans_a_second(copier.exports(our_exports, spans_in_each)),
            lambda: peer.spans_a_second(copier.exports(their_exports, spans_in_each)),
        )
        details = {"senders": SENDERS, "exports_a_round": {"Wakeline": our_exports, "Phoenix": their_exports}}
        figures = Figure("Wakeline", "spans/s", ours), Figure("Phoenix", "spans/s", theirs)
        return Result(name, *figures, details=details, **target)

    yield compare("ingest", BATCH, 32, SENDERS, at_least=30)
    yield compare("ingest, single traces", 1, 400, 32)
