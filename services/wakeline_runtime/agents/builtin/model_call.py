"""Makes one model call, with retries, and records each attempt in the trajectory."""

import asyncio
import time
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from wakeline._usage_tally import TOKENS
from wakeline.history.v1.entry_pb2 import Entry
from wakeline.trajectory.v1 import observation_pb2 as observed
from wakeline.type.v1.usage_pb2 import Usage
from wakeline_chassis.retry import Backoff
from wakeline_runtime.agents.builtin.provider_backend import Backend
from wakeline_runtime.agents.model_call_recorder import CallObserver
from wakeline_runtime.config.agents_schema import Api
from wakeline_runtime.models.call_types import Reply
from wakeline_runtime.models.model_failure import Cause, ModelFailure
from wakeline_runtime.prompts import Prompt
from wakeline_runtime.transcript import trajectory_steps
from wakeline_runtime.turn.store import TurnStore


class RetryPolicy(NamedTuple):
    backoff: Backoff
    attempts: int


_RETRY = RetryPolicy(Backoff(first=0.5, longest=8), 5)
# A rate limit is counted by the minute, so these attempts must outlast one.
_RETRY_RATE_LIMITED = RetryPolicy(Backoff(first=1, longest=40), 9)
# An overload often lasts for minutes. These attempts take about five.
_RETRY_OVERLOADED = RetryPolicy(Backoff(first=1, longest=30), 16)
_LONGEST_RETRY_AFTER = 120
_CANCELLED = {"outcome": observed.OUTCOME_FAILED, "failure_kind": observed.FAILURE_KIND_CANCELLED}


def retry_policy(failure: ModelFailure) -> RetryPolicy:
    if failure.cause is Cause.OVERLOADED:
        return _RETRY_OVERLOADED
    return _RETRY_RATE_LIMITED if failure.kind == observed.FAILURE_KIND_RATE_LIMITED else _RETRY


class ModelCall:
    def __init__(self, store: TurnStore, backend: Backend, stage: str, prompt: Prompt | None) -> None:
        self._store = store
        self._backend = backend
        self._observer = CallObserver(store.state, store.state.run.model, stage, prompt, backend.provider.price)
        self.call_id = self._observer.call_id
        self._streams_text = stage != "summary"
        # A call that follows a malformed reply is recorded as a repair.
        self._generation = int(self._streams_text and store.state.run.malformed_replies > 0)
        self._attempt = 0
        self._failures = Counter[RetryPolicy]()
        self._began = time.monotonic()
        self._waited = self._generating = timedelta()
        # The characters received in each failed attempt that the provider may still bill.
        self.lost: list[int] = []
        self._received_chars = 0
        self._usage = Usage()
        self._service_tier = ""

    async def make(self, api: Api, body: bytes) -> Reply:
        """Returns the model's reply, and the caller must then call `finish`. Or records and raises the last failure."""
        while True:
            try:
                reply = await self._try(api, body)
            except ModelFailure as failure:
                await self._after_failure(failure)
            else:
                self._usage, self._service_tier = reply.usage, reply.service_tier
                return reply

    def finish(self, reply: Sequence[Entry], *, last_sent: str, failure_kind: int | None = None) -> None:
        """Records the end of a call that got a reply. `failure_kind` says why the reply is unusable, if it is."""
        if failure_kind:
            outcome = {"outcome": observed.OUTCOME_FAILED, "failure_kind": failure_kind}
        else:
            outcome = {"outcome": observed.OUTCOME_SUCCEEDED}
        self._finish({**outcome, "dispatched": True}, reply, last_sent)

    async def _try(self, api: Api, body: bytes) -> Reply:
        store, asked, is_sent = self._store, time.monotonic(), False
        self._attempt += 1
        self._began, self._received_chars, message_id = asked, 0, f"{self.call_id}.{self._attempt}"

        def on_text(text: str, thinking: bool) -> None:
            self._received_chars += len(text)
            if self._streams_text:
                store.state.stream_text(message_id, text, thinking)

        try:
            async with self._backend.capacity:
                waited = timedelta(seconds=time.monotonic() - asked)
                self._waited += waited
                # Commit before sending, so that a crash during the call shows as incomplete usage rather than as none.
                started = self._event(observed.CALL_EVENT_KIND_ATTEMPT_STARTED, dispatched=True, capacity_wait=waited)
                self._observer.record([started])
                is_sent = True
                await store.commit()
                self._began = time.monotonic()
                return await self._backend.model.reply(api, body, on_text)
        except asyncio.CancelledError:
            self._cancelled(is_sent=is_sent)
            raise

    async def _after_failure(self, failure: ModelFailure) -> None:
        self._store.state.withdraw_stream()
        if failure.may_be_billed:
            self.lost.append(self._received_chars)
        outcome: dict[str, Any] = {
            "outcome": observed.OUTCOME_FAILED,
            "dispatched": failure.was_dispatched,
            "failure_kind": failure.kind,
            "status_code": failure.status_code,
        }
        policy = retry_policy(failure)
        self._failures[policy] += 1
        if not failure.is_transient or self._failures[policy] >= policy.attempts:
            self._give_up({**outcome, "retries_exhausted": failure.is_transient})
            raise failure
        delay = max(policy.backoff.delay(self._failures[policy]), min(failure.retry_after, _LONGEST_RETRY_AFTER))
        self._observer.record([self._attempt_finished(retry_delay=timedelta(seconds=delay), **outcome)])
        try:
            await self._store.commit()
            await asyncio.sleep(delay)
        except asyncio.CancelledError:
            self._give_up(_CANCELLED, in_attempt=False)
            raise

    def _cancelled(self, *, is_sent: bool) -> None:
        if is_sent:
            self.lost.append(self._received_chars)
        self._give_up({**_CANCELLED, "dispatched": is_sent})

    def _give_up(self, outcome: dict[str, Any], in_attempt: bool = True) -> None:
        for name in TOKENS:
            count = getattr(self._usage, name)
            count.known = count.complete = not self.lost
        self._finish(outcome, (), "", in_attempt)

    def _finish(self, outcome: dict[str, Any], reply: Sequence[Entry], last_sent: str, in_attempt: bool = True) -> None:
        usage, end = self._usage, datetime.now(UTC)
        usage.simulated = self._backend.provider.simulated
        if self.lost:
            for name in TOKENS:
                getattr(usage, name).complete = False
        if in_attempt:
            self._observer.record([self._attempt_finished(**outcome)])
        finished = self._event(
            observed.CALL_EVENT_KIND_CALL_FINISHED,
            # A wall clock can step back.
            duration=max(end - self._observer.start, timedelta()),
            generation_time=self._generating,
            capacity_wait=self._waited,
            attempts=self._attempt,
            transient_retries=self._attempt - 1,
            structural_repairs=self._generation,
            usage=usage,
            service_tier=self._service_tier,
            **outcome,
        )
        failure_kind = outcome.get("failure_kind")
        self._observer.record([finished], end_time=end, failure_kind=failure_kind)
        step = trajectory_steps.model_call(
            self.call_id,
            self._store.state.run.model,
            self._observer.start,
            end,
            reply,
            last_sent,
            failed=bool(failure_kind),
        )
        self._store.state.record_steps(step)

    def _attempt_finished(self, **fields: Any) -> observed.CallEvent:
        took = timedelta(seconds=time.monotonic() - self._began)
        if fields.get("dispatched"):
            fields["generation_time"] = took
            self._generating += took
        return self._event(observed.CALL_EVENT_KIND_ATTEMPT_FINISHED, duration=took, **fields)

    def _event(self, kind: observed.CallEventKind.ValueType, **fields: Any) -> observed.CallEvent:
        return self._observer.event(kind, attempt=self._attempt, generation=self._generation, **fields)
