"""What one model call adds to a sum. The recorder and the trajectory service both count by these rules."""

from collections.abc import Mapping

from wakeline._usage_tally import CACHE_WRITE_1H, TOKENS, Tally
from wakeline.trajectory.v1.observation_pb2 import CALL_EVENT_KIND_CALL_FINISHED, CallEvent, ModelCall

MAX_CALL_EVENTS = 200
MAX_TOKENS = 10**12


def event_order(event: CallEvent) -> tuple[int, int, int]:
    return event.time.seconds, event.time.nanos, event.sequence


def terminal_event(call: ModelCall) -> CallEvent | None:
    """The last one, whose usage is the total for the whole call."""
    return next((event for event in reversed(call.events) if event.kind == CALL_EVENT_KIND_CALL_FINISHED), None)


def inclusive(counts: Mapping[str, int]) -> dict[str, int]:
    """A part cannot exceed its whole. Where one does, the source left it out of the whole, and it is added."""
    mended = dict(counts)
    for whole, part in (
        ("input", counts.get("cached", 0) + counts.get("cache_write", 0)),
        ("output", counts.get("reasoning", 0)),
    ):
        if whole in counts and part > counts[whole]:
            mended[whole] += part
    return mended


def tally_of(call: ModelCall) -> Tally:
    """Its attempts and tokens. If it may have been billed, its cost is a gap, for whoever knows prices to fill."""
    terminal = terminal_event(call) or CallEvent()
    effort = _effort(call, terminal)
    reported = {name: getattr(terminal.usage, name) for name in TOKENS}
    counts = inclusive({name: count.value for name, count in reported.items() if count.known})
    # Tokens that a provider counted prove a dispatch, whether or not the writer flagged it.
    dispatched = any(event.dispatched for event in call.events) or any(counts.values())
    if not (effort["provider_attempts"] and dispatched):
        return effort
    tokens = [Tally.figure(name, counts.get(name), whole=count.complete) for name, count in reported.items()]
    one_hour = min(terminal.usage.cache_write_1h, counts.get("cache_write", 0))
    rest = {"cost_gaps": 1, "simulated": terminal.usage.simulated, CACHE_WRITE_1H: one_hour}
    return Tally.total([*tokens, rest] if call.aggregate else [*tokens, rest, effort])


def _effort(call: ModelCall, terminal: CallEvent) -> Tally:
    """Events may be missing, so the highest attempt of a generation stands for all before it."""
    attempts: dict[int, int] = {}
    for event in call.events:
        if event.attempt or event.dispatched or event.kind != CALL_EVENT_KIND_CALL_FINISHED:
            attempts[event.generation] = max(attempts.get(event.generation, 1), event.attempt)
    seen = sum(attempts.values())
    return Tally.of(
        {
            "model_calls": 1,
            "provider_attempts": max(seen, terminal.attempts),
            "transient_retries": max(seen - len(attempts), terminal.transient_retries),
            "structural_repairs": max([terminal.structural_repairs, *attempts]),
        }
    )
