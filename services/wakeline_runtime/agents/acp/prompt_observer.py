"""Records an ACP prompt as one model call, since the protocol does not report the agent's own model requests."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from wakeline.history.v1.entry_pb2 import Entry
from wakeline.trajectory.v1 import observation_pb2 as observed
from wakeline.type.v1.usage_pb2 import Usage
from wakeline_chassis.protobuf import timestamp
from wakeline_runtime.agents.call_observer import CallObserver
from wakeline_runtime.transcript import trajectory_steps
from wakeline_runtime.turn.state import TurnState


class PromptObserver:
    def __init__(self, state: TurnState, model: str, *, stage: str) -> None:
        """Records the call's start. Commit it before prompting, so a crash shows as unknown usage, not as none."""
        self._state = state
        self._model = model
        self._observer = CallObserver(state, model, stage)
        self.call_id = self._observer.call_id
        self._observer.record([self._event(observed.CALL_EVENT_KIND_ATTEMPT_STARTED)])

    def record_partial_reply(self, reply: Sequence[Entry], since: datetime) -> None:
        """Records a reply before a tool call. Its step has no call id, or each step would show the call's usage."""
        now = datetime.now(UTC)
        step = trajectory_steps.model_call(
            reply[0].entry_id, self._model, since, now, reply, last_sent="", failed=False
        )
        step.ClearField("call_id")
        self._state.record_steps(step)

    def finish(
        self,
        reply: Sequence[Entry],
        since: datetime,
        usage: Usage,
        failure: observed.FailureKind.ValueType = observed.FAILURE_KIND_UNSPECIFIED,
    ) -> None:
        end = datetime.now(UTC)
        outcome = {
            "outcome": observed.OUTCOME_FAILED if failure else observed.OUTCOME_SUCCEEDED,
            "failure_kind": failure,
            # A wall clock can step back.
            "duration": max(end - self._observer.start, timedelta()),
        }
        events = [
            self._event(observed.CALL_EVENT_KIND_ATTEMPT_FINISHED, **outcome),
            self._event(observed.CALL_EVENT_KIND_CALL_FINISHED, attempts=1, usage=usage, **outcome),
        ]
        self._observer.record(events, end_time=timestamp(end), failure_kind=failure)
        step = trajectory_steps.model_call(
            self.call_id, self._model, since, end, reply, last_sent="", failed=bool(failure)
        )
        self._state.record_steps(step)

    def _event(self, kind: observed.CallEventKind.ValueType, **fields: Any) -> observed.CallEvent:
        return self._observer.event(kind, attempt=1, dispatched=True, **fields)
