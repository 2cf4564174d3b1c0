"""Records the events of one model call in the trajectory, for both kinds of agent."""

import itertools
import uuid
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from wakeline._ids_and_utf8 import is_observable
from wakeline.trajectory.v1 import observation_pb2 as observed
from wakeline_chassis.protobuf_conversion import timestamp
from wakeline_runtime.config.agents_schema import Price
from wakeline_runtime.prompts import Prompt
from wakeline_runtime.turn.state import TurnState


class CallObserver:
    def __init__(
        self, state: TurnState, model: str, stage: str, prompt: Prompt | None = None, price: Price | None = None
    ) -> None:
        self._state = state
        self.start = datetime.now(UTC)
        # Ids sort in call order. The random suffix keeps them unique in a session that several runs write to.
        self.call_id = f"{state.begin_model_call():05}-{uuid.uuid4().hex[:12]}"
        self._header = observed.ModelCall(
            call_id=self.call_id,
            context=observed.CallContext(stage=stage),
            prompt=prompt.metadata if prompt and is_observable(prompt.version) else None,
            start_time=timestamp(self.start),
            price=price.as_message() if price else None,
        )
        # Omit names that look like API keys, or the trajectory service would reject the whole record, steps included.
        names = {"backend": state.run.provider, "profile": state.execution.profile, "model": model}
        self._names: dict[str, Any] = {field: name for field, name in names.items() if is_observable(name)}
        self._sequence = itertools.count(1)

    def event(self, kind: observed.CallEventKind.ValueType, **fields: Any) -> observed.CallEvent:
        now = timestamp(datetime.now(UTC))
        return observed.CallEvent(sequence=next(self._sequence), kind=kind, time=now, **self._names, **fields)

    def record(self, events: Sequence[observed.CallEvent], **fields: Any) -> None:
        part = observed.ModelCall(events=events, **fields)
        part.MergeFrom(self._header)
        self._state.record_model_call(part)
