"""The results of `client.explain`: what a run did, and what one of its model calls was sent and answered."""

import copy
import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from wakeline._chat_messages import parsed, role_of, text_of
from wakeline._entry_text_and_media import text_of as text_of_entry
from wakeline._errors import WakelineError
from wakeline.history.v1 import entry_pb2
from wakeline.history.v1.entry_pb2 import Entry
from wakeline.publisher.v1.assessment_pb2 import Finding
from wakeline.publisher.v1.service_pb2 import GetPublicationResponse
from wakeline.trajectory.v1.observation_pb2 import ModelCall
from wakeline.trajectory.v1.run_pb2 import STEP_KIND_MODEL_CALL, STEP_KIND_OTHER, Run, Step
from wakeline.type.v1.usage_pb2 import UsageSummary

MODEL_OUTPUT = (entry_pb2.ENTRY_KIND_THINKING, entry_pb2.ENTRY_KIND_ASSISTANT, entry_pb2.ENTRY_KIND_TOOL_CALL)
_ROLES = {
    entry_pb2.ENTRY_KIND_SYSTEM: "system",
    entry_pb2.ENTRY_KIND_TOOL_RESULT: "tool",
    **dict.fromkeys(MODEL_OUTPUT, "assistant"),
}


@dataclass
class RunExplanation:
    """What a run was asked, did and concluded, gathered from all services."""

    run: Run
    # The review that the run submitted, with what became of it.
    review: GetPublicationResponse | None = None
    # Why the run ended early, if the runtime ran it and it is its execution's last turn.
    error: str = ""
    steps: Sequence[Step] = ()
    # The attempts, usage and cost of each model call.
    calls: Sequence[ModelCall] = ()
    # If no step holds the prompt, as in a trace, the messages that the first model call was sent.
    first_messages: Sequence[Any] = ()
    # With `replies=True`, the messages that the model answered with in a trace, by call id.
    replies: dict[str, list[Any]] = field(default_factory=dict)
    # The parts that are absent because their service failed, by field name.
    unavailable: dict[str, WakelineError] = field(default_factory=dict)
    # The runs that this one started, oldest first. If it started more than 1,000, these are the latest.
    children: Sequence[Run] = ()
    # If there are children, the usage and cost of the run and all its descendants, not only its subruns.
    total: UsageSummary | None = None

    @property
    def run_with_children(self) -> Run:
        """A copy of the run whose counts, usage and cost include those of its descendants."""
        whole = copy.copy(self.run)
        if total := self.total:
            whole.model_calls, whole.provider_attempts = total.model_calls, total.provider_attempts
            whole.transient_retries, whole.structural_repairs = total.transient_retries, total.structural_repairs
            whole.usage.CopyFrom(total.usage)
            whole.cost.CopyFrom(total.cost)
        return whole

    @property
    def question(self) -> str:
        """The text of the user's last message in `first_messages`."""
        return text_of([message for message in self.first_messages if role_of(message) == "user"][-1:])

    @property
    def model_calls(self) -> list[list[Step]]:
        """The steps of each model call, in order. A trace may describe one call in several spans."""
        calls: dict[str, list[Step]] = {}
        for step in self.steps:
            # A model span without a call id only wraps other calls.
            if step.kind == STEP_KIND_MODEL_CALL and (step.call_id or not self.run.traced):
                calls.setdefault(step.call_id or step.step_id, []).append(step)
        return list(calls.values())

    @property
    def notices(self) -> list[Step]:
        """The steps that report what the runtime did by itself, such as leaving a tool out."""
        is_runtime_run = self.run.execution_id and not self.run.traced
        return [step for step in self.steps if is_runtime_run and step.kind == STEP_KIND_OTHER]


@dataclass
class FindingExplanation:
    """A finding, with the review that it is part of and the step that made it."""

    finding: Finding
    review: GetPublicationResponse
    # The run that holds `step`: the one that submitted the review, or one of its children.
    run_id: str
    # The model call, or the tool call if no model call was recorded. None if neither was.
    step: Step | None


@dataclass
class ModelInput:
    """What one model call was sent: its rebuilt request, else its recorded messages, else the session up to it."""

    run: Run
    step: Step
    # The request's body if the runtime rebuilt it, or else the messages that were recorded. It may be empty.
    json: str = ""
    # For a rebuilt request: the SHA-256 of what was sent, and whether `json` matches it.
    digest: str = ""
    is_exact: bool = False
    # If there is no `json`, the session's entries up to the call.
    entries: Sequence[Entry] = ()
    has_earlier_entries: bool = False
    # The sources that could not be read because their service failed, by field name.
    unavailable: dict[str, WakelineError] = field(default_factory=dict)

    @functools.cached_property
    def body(self) -> dict[str, Any]:
        """The rebuilt request, parsed. It is empty if the request was not rebuilt."""
        return dict(parsed(self.json)) if self.digest else {}

    @property
    def messages(self) -> list[Any]:
        """The conversation as a list of messages with the instructions first, whatever its source."""
        if not self.digest:
            return message_list(self.json) or _as_messages(self.entries)
        instructions = self.body.get("system") or self.body.get("instructions")
        conversation = self.body.get("messages") or self.body.get("input") or []
        return [{"role": "system", "content": instructions}] * bool(instructions) + list(conversation)


@dataclass
class ModelReply:
    """What one model call answered."""

    # The thinking, text and tool calls that it added to its session. A large part is a reference.
    entries: Sequence[Entry] = ()
    # The messages that a trace recorded for it.
    json: str = ""
    text: str = ""
    # The sources that could not be read because their service failed, by field name.
    unavailable: dict[str, WakelineError] = field(default_factory=dict)

    @property
    def messages(self) -> list[Any]:
        return message_list(self.json) or [{"role": "assistant", "content": self.text}] * bool(self.text)


def message_list(recorded: str) -> list[Any]:
    """Parses recorded messages. A single message, or a text that is not JSON, becomes a list of one."""
    value = parsed(recorded) if recorded else []
    return value if isinstance(value, list) else [value]


def _as_messages(entries: Iterable[Entry]) -> list[Any]:
    """Converts entries to messages in the format of OpenTelemetry's GenAI conventions."""
    return [{"role": _ROLES.get(entry.kind, "user"), "parts": [_as_part(entry)]} for entry in entries]


def _as_part(entry: Entry) -> dict[str, str]:
    text, tool = text_of_entry(entry), {"id": entry.tool_call.call_id, "name": entry.tool_call.name}
    match entry.kind:
        case entry_pb2.ENTRY_KIND_TOOL_CALL:
            return {"type": "tool_call", **tool, "arguments": text}
        case entry_pb2.ENTRY_KIND_TOOL_RESULT:
            return {"type": "tool_call_response", **tool, "response": text}
    return {"type": "reasoning" if entry.kind == entry_pb2.ENTRY_KIND_THINKING else "text", "content": text}
