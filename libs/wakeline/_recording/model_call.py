"""Records one model call and its attempts, including retries and repairs of malformed output."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from wakeline._call_usage import MAX_CALL_EVENTS, MAX_TOKENS, inclusive
from wakeline._recording import sanitize
from wakeline._usage_tally import CACHE_WRITE_1H, TOKENS, Tally
from wakeline.trajectory.v1 import observation_pb2 as observed
from wakeline.trajectory.v1.run_pb2 import StepText

_TRANSIENT = {
    observed.FAILURE_KIND_UNREACHABLE,
    observed.FAILURE_KIND_TIMEOUT,
    observed.FAILURE_KIND_RATE_LIMITED,
    observed.FAILURE_KIND_PROVIDER_ERROR,
}


@dataclass(slots=True)
class Attempt:
    """One request to the provider. Only `answered` and `malformed` are public."""

    reply: StepText | None = None
    tokens: dict[str, int] = field(default_factory=dict)
    failure_kind: observed.FailureKind.ValueType = observed.FAILURE_KIND_UNSPECIFIED
    status_code: int = 0
    was_answered: bool = False
    service_tier: str = ""
    other_charges: bool = False

    def answered(
        self,
        reply: object = None,
        *,
        input_tokens: int | None = None,
        output_tokens: int | None = None,
        cached_tokens: int | None = None,
        cache_write_tokens: int | None = None,
        reasoning_tokens: int | None = None,
        cache_write_1h_tokens: int | None = None,
        service_tier: str | None = None,
        other_charges: bool = False,
    ) -> None:
        """Records the provider's reply and token counts. A count that is omitted is unknown.

        Input includes both cache counts, and output includes reasoning. `cache_write_1h_tokens` is the part of
        `cache_write_tokens` that is cached for one hour. `service_tier` is the tier that the response names.
        `other_charges` says that the provider also billed for something else, such as audio or a web search.
        """
        given = map(sanitize.count, (input_tokens, output_tokens, cached_tokens, cache_write_tokens, reasoning_tokens))
        self.reply, self.was_answered = sanitize.text(reply), True
        self.tokens = inclusive({name: count for name, count in zip(TOKENS, given, strict=True) if count is not None})
        if one_hour := sanitize.count(cache_write_1h_tokens):
            self.tokens[CACHE_WRITE_1H] = one_hour
        self.service_tier, self.other_charges = sanitize.name("service_tier", service_tier), bool(other_charges)

    def malformed(self) -> None:
        """Marks the reply as lacking the requested structure, so that the next attempt counts as a repair."""
        self.failure_kind = observed.FAILURE_KIND_MALFORMED_OUTPUT

    @property
    def dispatched(self) -> bool:
        return self.failure_kind != observed.FAILURE_KIND_UNREACHABLE

    def usage(self) -> Tally:
        # A provider does not bill a request that it answers with an error, but may bill one whose reply was lost.
        if not self.was_answered and (self.status_code or not self.dispatched):
            return Tally()
        figures = (Tally.figure(name, self.tokens.get(name)) for name in TOKENS)
        return Tally.total([*figures, {CACHE_WRITE_1H: self.tokens.get(CACHE_WRITE_1H, 0)}])


class Call:
    """A model call, as yielded by `Recorder.model_call`. Its usage is the sum over its attempts, including repairs.

    Only `attempt` and `call_id` are public.
    """

    def __init__(self, call_id: str, labels: dict[str, Any], observe: Callable[[observed.CallEvent], None]) -> None:
        self.call_id = call_id
        self._labels = labels
        self._observe = observe
        self._lock = threading.Lock()
        self._began = time.monotonic()
        self._sequence = self._attempts = self._generation = self._in_generation = self._in_flight = 0
        self._usage = Tally()
        self._service_tiers: set[str] = set()
        self._other_charges = False
        self._waited = self._generating = timedelta()
        self._last: tuple[Attempt, float] | None = None
        self.reply: StepText | None = None

    @contextmanager
    def attempt(self, *, capacity_wait: float = 0) -> Iterator[Attempt]:
        """Records one request to the provider. `capacity_wait` is its wait, in seconds, for a rate limiter."""
        attempt, began, waited = Attempt(), time.monotonic(), sanitize.seconds(capacity_wait) or timedelta()
        with self._lock:
            delay = None
            if self._last and self._last[0].failure_kind == observed.FAILURE_KIND_MALFORMED_OUTPUT:
                self._generation, self._in_generation = self._generation + 1, 0
            elif self._last:
                delay = max(timedelta(), timedelta(seconds=began - self._last[1]) - waited)
            self._last = None
            self._attempts += 1
            self._in_flight += 1
            self._in_generation += 1
            self._waited += waited
            fields = {"generation": self._generation, "attempt": self._in_generation, "capacity_wait": waited}
            self._emit_event(observed.CALL_EVENT_KIND_ATTEMPT_STARTED, dispatched=True, retry_delay=delay, **fields)
        try:
            yield attempt
        except BaseException as error:
            if attempt.tokens and not sanitize.is_cancellation(error):
                attempt.malformed()
            else:
                attempt.failure_kind, attempt.status_code = sanitize.failure(error)
            raise
        finally:
            self._attempt_ended(attempt, timedelta(seconds=time.monotonic() - began), fields)

    def _attempt_ended(self, attempt: Attempt, duration: timedelta, fields: dict[str, Any]) -> None:
        with self._lock:
            self._last = attempt, time.monotonic()
            self._in_flight -= 1
            self._usage += attempt.usage()
            if attempt.tokens:
                self._service_tiers.add(attempt.service_tier)
            self._other_charges |= attempt.other_charges
            self._generating += duration
            self.reply = attempt.reply or self.reply
            timing = {"duration": duration + fields["capacity_wait"], "generation_time": duration}
            self._emit_event(observed.CALL_EVENT_KIND_ATTEMPT_FINISHED, **fields, **timing, **_outcome(attempt))

    def terminal_event(self, error: BaseException | None) -> observed.CallEvent:
        with self._lock:
            last = self._last[0] if self._last else Attempt()
            if error and not last.failure_kind:
                last = Attempt(failure_kind=sanitize.failure(error)[0])
            usage = (self._usage + Tally.gap() if self._in_flight else self._usage).usage()
            usage.ClearField("total")
            for count in (getattr(usage, name) for name in TOKENS):
                count.complete &= count.value <= MAX_TOKENS
                count.value = min(count.value, MAX_TOKENS)
            usage.cache_write_1h = min(usage.cache_write_1h, MAX_TOKENS)
            return self._next_event(
                observed.CALL_EVENT_KIND_CALL_FINISHED,
                **_outcome(last) | {"dispatched": self._attempts > 0 and last.dispatched},
                generation=self._generation,
                attempt=self._in_generation,
                attempts=self._attempts,
                structural_repairs=self._generation,
                transient_retries=max(0, self._attempts - self._generation - 1),
                retries_exhausted=last.failure_kind in _TRANSIENT,
                duration=timedelta(seconds=time.monotonic() - self._began),
                capacity_wait=self._waited,
                generation_time=self._generating,
                usage=usage,
                other_charges=self._other_charges,
                # Tokens from several service tiers are summed together, so no single tier's price applies.
                service_tier="mixed" if len(self._service_tiers) > 1 else "".join(self._service_tiers),
            )

    def _emit_event(self, kind: observed.CallEventKind.ValueType, **fields: Any) -> None:
        # The last slot is reserved for the terminal event, whose totals include the attempts that were not recorded.
        if self._sequence < MAX_CALL_EVENTS - 1:
            self._observe(self._next_event(kind, **fields))

    def _next_event(self, kind: observed.CallEventKind.ValueType, **fields: Any) -> observed.CallEvent:
        self._sequence += 1
        return observed.CallEvent(sequence=self._sequence, kind=kind, time=sanitize.now(), **self._labels | fields)


def _outcome(attempt: Attempt) -> dict[str, Any]:
    return {
        "outcome": observed.OUTCOME_FAILED if attempt.failure_kind else observed.OUTCOME_SUCCEEDED,
        "dispatched": attempt.dispatched,
        "failure_kind": attempt.failure_kind,
        "status_code": attempt.status_code,
    }
