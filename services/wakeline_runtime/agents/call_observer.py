"""The observations of one model call, by an agent of either kind."""

import itertools
import uuid
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from wakeline._text import is_observable
from wakeline.trajectory.v1 import observation_pb2 as observed
from wakeline_chassis.protobuf import timestamp
from wakeline_runtime.config.profiles import Price
from wakeline_runtime.prompts import Prompt
from wakeline_runtime.turn.state import TurnState


class CallObserver:
    def __init__(
        self, state: TurnState, model: str, stage: str, prompt: Prompt | None = None, price: Price | None = None
    ) -> None:
        self._state = state
        self.start = datetime.now(UTC)
        # It sorts in the order of calling. The random part keeps it unique in a session that several runs wrote.
        self.call_id = f"{state.begin_model_call():05}-{uuid.uuid4().hex[:12]}"
        self._header = observed.ModelCall(
            call_id=self.call_id,
            context=observed.CallContext(stage=stage),
            prompt=prompt.metadata if prompt and is_observable(prompt.version) else None,
            start_time=timestamp(self.start),
            price=price.as_message() if price else None,
        )
        # The trajectory service would refuse the whole part, steps and all, for a name that is shaped like a key.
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
