"""Records the steps and model calls of one run of a user's own agent loop."""

import asyncio
import copy
import threading
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

from wakeline._call_usage import event_order, tally_of
from wakeline._client import Client
from wakeline._recording import sanitize
from wakeline._recording.model_call import Call
from wakeline._recording.sender import Sender
from wakeline._usage_tally import Tally
from wakeline.trajectory.v1 import run_pb2
from wakeline.trajectory.v1.observation_pb2 import CallContext, CallEvent, ModelCall, PromptMetadata
from wakeline.trajectory.v1.run_pb2 import RunRecord, Step
from wakeline.type.v1 import termination_pb2
from wakeline.type.v1.termination_pb2 import Termination
from wakeline.type.v1.usage_pb2 import UsageSummary

_MAX_LABELS = 64
_MAX_CALLS = 250_000
_MAX_INDEX = 2**31 - 1


@dataclass(frozen=True, slots=True)
class Snapshot:
    """A copy of the model calls and usage recorded so far. The cost is unknown, as only the service has prices."""

    # The calls are in the order in which they began, and each call's events are in time order.
    calls: tuple[ModelCall, ...]
    summary: UsageSummary


@dataclass(slots=True)
class ToolUse:
    """The outcome of a tool call. Set `result`, and also `failed` if the tool failed without raising."""

    result: object = None
    failed: bool = False


class Recorder:
    """Records one run. It is thread-safe, and only `flush` and `close` wait for the network."""

    def __init__(
        self,
        client: Client | None = None,
        *,
        run_id: str = "",
        name: str = "",
        agent_id: str = "",
        agent_version: str = "",
        tier: str = "",
        model: str = "",
        owner: str = "",
        session_id: str = "",
        parent_run_id: str = "",
        labels: Mapping[str, str] | None = None,
        buffer_bytes: int = 64 * 2**20,
        close_timeout: float = 10,
    ) -> None:
        """Starts a run.

        Args:
            client: A blocking client, even in an asyncio program. By default the recorder opens its own.
            model: The run's model, and the default for its calls.
            buffer_bytes: The size of the send buffer. Records that do not fit are dropped, and the run is incomplete.
            close_timeout: Seconds that `close` waits for the service.
        """
        self.run_id = run_id or uuid.uuid4().hex
        ids: dict[str, Any] = {
            "run_id": self.run_id,
            "agent_id": agent_id,
            "agent_version": agent_version,
            "tier": tier,
            "model": model,
            "owner": owner,
            "session_id": session_id,
            "parent_run_id": parent_run_id,
        }
        _validate(client, ids, labels or {})
        header = RunRecord(**ids, name=sanitize.title(name), labels=labels, start_time=sanitize.now())
        self._client, self._owns_client = client or Client(), client is None
        self._sender = Sender(self._client, header, buffer_bytes)
        self._model = model
        self._close_timeout = close_timeout
        self._lock = threading.Lock()
        self._calls: dict[str, ModelCall] = {}
        self._steps = 0
        self._ended = False

    @property
    def dropped(self) -> int:
        """The number of records that were lost. If it is above zero, the stored run is marked incomplete."""
        return self._sender.dropped

    def instructions(self, text: object) -> None:
        self._record_text(run_pb2.STEP_KIND_INSTRUCTIONS, text)

    def prompt(self, text: object) -> None:
        self._record_text(run_pb2.STEP_KIND_PROMPT, text)

    @contextmanager
    def model_call(
        self,
        messages: object = None,
        *,
        model: str = "",
        backend: str = "",
        profile: str = "",
        stage: str = "",
        section: int | None = None,
        batch: int | None = None,
        prompt_id: str = "",
        prompt_version: str = "",
        prompt_hash: str = "",
    ) -> Iterator[Call]:
        """Records a model call. `messages` are its input in any provider's format, and become the step's text."""
        named = {"backend": backend, "profile": profile, "model": model or self._model}
        labels = {field: sanitize.name(field, value) for field, value in named.items()}
        section, batch = sanitize.count(section, _MAX_INDEX), sanitize.count(batch, _MAX_INDEX)
        step = self._begin_step(run_pb2.STEP_KIND_MODEL_CALL, name=labels["model"], messages=sanitize.text(messages))
        call_id = step.call_id = step.step_id
        self._observe(
            ModelCall(
                call_id=call_id,
                start_time=step.start_time,
                context=CallContext(stage=sanitize.name("stage", stage), section=section, batch=batch),
                prompt=PromptMetadata(
                    id=sanitize.name("prompt_id", prompt_id),
                    version=sanitize.name("prompt_version", prompt_version),
                    hash=sanitize.name("prompt_hash", prompt_hash),
                ),
            )
        )
        call = Call(call_id, labels, lambda event: self._observe(ModelCall(call_id=call_id, events=[event])))
        try:
            yield call
        except BaseException as error:
            self._end_call(step, call, call.terminal_event(error))
            raise
        self._end_call(step, call, call.terminal_event(None))

    @contextmanager
    def tool_call(self, name: str, arguments: object = None, *, asked_by: Call | None = None) -> Iterator[ToolUse]:
        call_id = asked_by.call_id if asked_by else ""
        step = self._begin_step(
            run_pb2.STEP_KIND_TOOL_CALL, name=sanitize.title(name), input=sanitize.text(arguments), call_id=call_id
        )
        tool = ToolUse()
        try:
            yield tool
        except BaseException as error:
            tool.result, tool.failed = type(error).__name__ if tool.result is None else tool.result, True
            raise
        finally:
            self._end_step(step, output=sanitize.text(tool.result), failed=bool(tool.failed))

    def snapshot(self) -> Snapshot:
        with self._lock:
            calls = [copy.copy(self._calls[call_id]) for call_id in sorted(self._calls)]
        for call in calls:
            call.events.sort(key=event_order)
        beyond_limit = Tally.gap() if len(calls) == _MAX_CALLS else Tally()
        return Snapshot(tuple(calls), Tally.total([Tally(runs=1), beyond_limit, *map(tally_of, calls)]).summary())

    def flush(self, timeout: float = 10) -> bool:
        """Waits until everything recorded so far is stored. Returns False on a timeout or if a record was dropped."""
        return self._sender.flush(timeout) and not self.dropped

    def close(self, termination: Termination.ValueType = termination_pb2.TERMINATION_COMPLETED) -> bool:
        """Ends the run, and returns whether all of it was stored."""
        with self._lock:
            if not self._ended:
                self._sender.update_header(
                    RunRecord(end_time=sanitize.now(), termination=termination, step_total=self._steps)
                )
            self._ended = True
        sent = self._sender.flush(self._close_timeout)
        if not sent:
            sanitize.log.warning("The run %s was not sent in full. %s", self.run_id, self._sender.last_error)
        self._sender.stop()
        if self._owns_client:
            self._client.close()
        return sent and not self.dropped

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if error is None:
            self.close()
        else:
            stopped = sanitize.is_cancellation(error)
            self.close(termination_pb2.TERMINATION_STOPPED if stopped else termination_pb2.TERMINATION_FAILED)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, _: object, error: BaseException | None, __: object) -> None:
        await asyncio.to_thread(self.__exit__, None, error, None)

    def _record_text(self, kind: run_pb2.StepKind.ValueType, text: object) -> None:
        self._end_step(self._begin_step(kind, input=sanitize.text(text)))

    def _begin_step(self, kind: run_pb2.StepKind.ValueType, **fields: Any) -> Step:
        with self._lock:
            # A step is counted when it begins, so that one still open when the run ends is reported as missing.
            self._steps += 1
            return Step(step_id=f"{self._steps:06}", kind=kind, start_time=sanitize.now(), **fields)

    def _end_step(self, step: Step, **fields: Any) -> None:
        step.MergeFrom(Step(end_time=sanitize.now(), **fields))
        self._sender.put(RunRecord(steps=[step]))

    def _end_call(self, step: Step, call: Call, last: CallEvent) -> None:
        self._observe(
            ModelCall(call_id=call.call_id, end_time=last.time, failure_kind=last.failure_kind, events=[last])
        )
        self._end_step(step, output=call.reply, failed=bool(last.failure_kind))

    def _observe(self, part: ModelCall) -> None:
        with self._lock:
            if part.call_id in self._calls or len(self._calls) < _MAX_CALLS:
                self._calls.setdefault(part.call_id, ModelCall()).MergeFrom(part)
        self._sender.put(RunRecord(calls=[part]))


def _validate(client: object, ids: Mapping[str, object], labels: Mapping[str, str]) -> None:
    """Raises for arguments that would make the service refuse every record, so that the agent fails early."""
    if not isinstance(client, Client | None):
        raise TypeError("A Recorder sends from a thread. Give it a wakeline.Client, or none.")
    if len(labels) > _MAX_LABELS:
        raise ValueError(f"A run may have {_MAX_LABELS} labels.")
    invalid = [field for field, value in ids.items() if not sanitize.is_id(value)]
    invalid += ["A label" for label in labels.items() if not all(part and sanitize.is_id(part) for part in label)]
    if invalid:
        raise ValueError(f"{invalid[0]} must be a string of 1 to 256 bytes, with no control character.")
