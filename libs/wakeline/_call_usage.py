"""Computes the token and attempt counts of one model call. The recorder and the trajectory service both use it."""

from collections.abc import Mapping

from wakeline._usage_tally import CACHE_WRITE_1H, TOKENS, Tally
from wakeline.trajectory.v1.observation_pb2 import CALL_EVENT_KIND_CALL_FINISHED, CallEvent, ModelCall

MAX_CALL_EVENTS = 200
MAX_TOKENS = 10**12


def event_order(event: CallEvent) -> tuple[int, int, int]:
    return event.time.seconds, event.time.nanos, event.sequence


def terminal_event(call: ModelCall) -> CallEvent | None:
    """Returns the call's last CALL_FINISHED event, whose usage is the total for the whole call."""
    return next((event for event in reversed(call.events) if event.kind == CALL_EVENT_KIND_CALL_FINISHED), None)


def inclusive(counts: Mapping[str, int]) -> dict[str, int]:
    """Returns token counts in which input includes cached tokens, and output includes reasoning tokens.

    A part that exceeds its total shows that the source left it out of the total, so it is added.
    """
    corrected = dict(counts)
    for total, part in (
        ("input", counts.get("cached", 0) + counts.get("cache_write", 0)),
        ("output", counts.get("reasoning", 0)),
    ):
        if total in counts and part > counts[total]:
            corrected[total] += part
    return corrected


def tally_of(call: ModelCall) -> Tally:
    """Counts a call's attempts and tokens. If the call may have been billed, its cost is marked as missing."""
    terminal = terminal_event(call) or CallEvent()
    attempts = _count_attempts(call, terminal)
    reported = {name: getattr(terminal.usage, name) for name in TOKENS}
    counts = inclusive({name: count.value for name, count in reported.items() if count.known})
    # Reported tokens prove that the request reached the provider, even if no event is marked as dispatched.
    dispatched = any(event.dispatched for event in call.events) or any(counts.values())
    if not (attempts["provider_attempts"] and dispatched):
        return attempts
    tokens = [Tally.figure(name, counts.get(name), whole=count.complete) for name, count in reported.items()]
    one_hour = min(terminal.usage.cache_write_1h, counts.get("cache_write", 0))
    rest = {"cost_gaps": 1, "simulated": terminal.usage.simulated, CACHE_WRITE_1H: one_hour}
    return Tally.total([*tokens, rest] if call.aggregate else [*tokens, rest, attempts])


def _count_attempts(call: ModelCall, terminal: CallEvent) -> Tally:
    """Counts a call's attempts and retries. Events may be lost, so each generation counts as its highest attempt."""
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
