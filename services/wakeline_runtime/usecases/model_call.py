"""One logical call to the model, with its retries, observed."""

import asyncio
import itertools
import uuid
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from wakeline.history.v1.entry_pb2 import ENTRY_KIND_ASSISTANT, Entry
from wakeline.trajectory.v1 import observation_pb2 as observed
from wakeline.type.v1.usage_pb2 import Usage
from wakeline_chassis.backoff import Backoff
from wakeline_chassis.times import duration, timestamp
from wakeline_runtime.domain import review_prompt, steps, transcript
from wakeline_runtime.domain.model import Model, ModelFailure, ToolSpec
from wakeline_runtime.domain.profiles import Provider
from wakeline_runtime.usecases.journal import Journal

# Each with its number of attempts. A rate limit is counted by the minute, so those must outlast one.
_RETRY = Backoff(first=0.5, longest=8), 5
_RETRY_RATE_LIMITED = Backoff(first=1, longest=40), 9
_LONGEST_RETRY_AFTER = 120
_COUNTS = ("input", "output", "cached", "cache_write", "reasoning")


class ModelCall:
    def __init__(self, journal: Journal, model: Model, provider: Provider) -> None:
        self._journal = journal
        self._model = model
        self._provider = provider
        # It sorts in the order of calling. The random part keeps a call that a crash cut off apart from its repeat.
        self._call_id = f"{transcript.model_calls(journal.transcript) + 1:05}-{uuid.uuid4().hex[:12]}"
        self._start = datetime.now(UTC)
        self.was_cut_off = False
        self._sequence = itertools.count(1)
        self._attempt = 0
        self._lost_an_answer = False
        self._generating = timedelta()

    async def make(self, tools: Sequence[ToolSpec]) -> list[Entry]:
        """The entries of the model's reply. Raises the last `ModelFailure` if there is none."""
        run = self._journal.run
        while True:
            self._attempt += 1
            # Committed first, so that a crash in mid-call shows as usage that is incomplete, not as none.
            await self._observe(self._event(observed.CALL_EVENT_KIND_ATTEMPT_STARTED, dispatched=True))
            began = datetime.now(UTC)
            try:
                reply = await self._model.reply(run.model, self._journal.transcript, tools)
            except ModelFailure as failure:
                await self._after_failure(failure, began)
                continue
            self.was_cut_off = reply.is_cut_off and not reply.calls
            entries = transcript.of_reply(run, self._call_id, reply)
            outcome = {"outcome": observed.OUTCOME_SUCCEEDED, "dispatched": True}
            said = entries[0] if entries[0].kind == ENTRY_KIND_ASSISTANT else None
            await self._finish(began, outcome, reply.usage, said)
            return entries

    async def _after_failure(self, failure: ModelFailure, began: datetime) -> None:
        self._lost_an_answer |= failure.may_be_billed
        outcome: dict[str, Any] = {
            "outcome": observed.OUTCOME_FAILED,
            "dispatched": failure.was_dispatched,
            "failure_kind": failure.kind,
            "status_code": failure.status_code,
        }
        backoff, attempts = _RETRY_RATE_LIMITED if failure.kind == observed.FAILURE_KIND_RATE_LIMITED else _RETRY
        if not failure.is_transient or self._attempt >= attempts:
            usage = Usage()
            for name in _COUNTS:
                getattr(usage, name).known = getattr(usage, name).complete = not self._lost_an_answer
            await self._finish(began, {**outcome, "retries_exhausted": failure.is_transient}, usage, None)
            raise failure
        delay = max(backoff.delay(self._attempt), min(failure.retry_after, _LONGEST_RETRY_AFTER))
        await self._observe(self._attempt_finished(began, retry_delay=timedelta(seconds=delay), **outcome))
        await asyncio.sleep(delay)

    async def _finish(self, began: datetime, outcome: dict[str, Any], usage: Usage, said: Entry | None) -> None:
        usage.simulated = self._provider.simulated
        if self._lost_an_answer:
            for name in _COUNTS:
                getattr(usage, name).complete = False
        call = self._call(
            self._attempt_finished(began, **outcome),
            self._event(
                observed.CALL_EVENT_KIND_CALL_FINISHED,
                self._start,
                generation_time=self._generating,
                attempts=self._attempt,
                transient_retries=self._attempt - 1,
                usage=usage,
                **outcome,
            ),
        )
        end = datetime.now(UTC)
        call.end_time.FromDatetime(end)
        call.failure_kind = outcome.get("failure_kind", observed.FAILURE_KIND_UNSPECIFIED)
        model, last_sent = self._journal.run.model, self._journal.transcript[-1]
        step = steps.model_call(
            self._call_id, model, self._start, end, said, last_sent=last_sent, failed=bool(call.failure_kind)
        )
        await self._journal.record(calls=[call], steps=[step])

    def _attempt_finished(self, began: datetime, **fields: Any) -> observed.CallEvent:
        event = self._event(observed.CALL_EVENT_KIND_ATTEMPT_FINISHED, began, **fields)
        if event.dispatched:
            event.generation_time.CopyFrom(event.duration)
            self._generating += event.duration.ToTimedelta()
        return event

    async def _observe(self, event: observed.CallEvent) -> None:
        await self._journal.record(calls=[self._call(event)])

    def _call(self, *events: observed.CallEvent) -> observed.ModelCall:
        return observed.ModelCall(
            call_id=self._call_id,
            context=observed.CallContext(stage="review"),
            prompt=review_prompt.METADATA,
            start_time=timestamp(self._start),
            events=events,
            price=self._provider.price.as_message() if self._provider.price else None,
        )

    def _event(
        self, kind: observed.CallEventKind.ValueType, since: datetime | None = None, **fields: Any
    ) -> observed.CallEvent:
        now = datetime.now(UTC)
        return observed.CallEvent(
            sequence=next(self._sequence),
            kind=kind,
            time=timestamp(now),
            backend=self._journal.run.provider,
            profile=self._journal.execution.profile,
            model=self._journal.run.model,
            attempt=self._attempt,
            # A wall clock can step back.
            duration=duration(max(now - since, timedelta())) if since else None,
            **fields,
        )
