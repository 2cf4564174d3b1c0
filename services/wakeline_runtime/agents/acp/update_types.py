"""The runtime's own types for what an ACP agent reports: text, tool calls, usage and the prompt's result."""

import json
import re
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from wakeline.history.v1.entry_pb2 import Activity, ToolTrace
from wakeline.type.v1 import termination_pb2
from wakeline.type.v1.usage_pb2 import TokenCount, Usage
from wakeline_runtime.config.agents_schema import ToolKind
from wakeline_runtime.errors import TurnFailed
from wakeline_runtime.models.model_failure import MAX_REPORTED_TOKENS
from wakeline_runtime.store.records import TurnResult, completed, failed
from wakeline_runtime.tools.interface import ToolResult

# The MCP server under which an agent gets the turn's tools.
SERVER_NAME = "wakeline"

# The ways in which agents join a server's name to a tool's.
_PROXIED_TOOL = re.compile(
    rf"(?:mcp__?)?{SERVER_NAME}(?:__|[_./])(?P<after>[\w-]+)|(?P<before>[\w-]+) \({SERVER_NAME} MCP Server\)"
)
# The tool names that every provider accepts.
_TOOL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_CHANGING = ("edit", "delete", "move")
_ACTIONS = {"execute": "run"}

_EARLY_STOPS = {
    "max_tokens": ("TOKEN_LIMIT", termination_pb2.TERMINATION_TOKEN_LIMIT, "met its own limit on tokens"),
    "max_turn_requests": ("STEP_LIMIT", termination_pb2.TERMINATION_STEP_LIMIT, "met its own limit on model calls"),
    "refusal": ("AGENT_REFUSED", termination_pb2.TERMINATION_FAILED, "refused to go on"),
    "cancelled": ("AGENT_CANCELLED", termination_pb2.TERMINATION_STOPPED, "cancelled its turn"),
}


class TextChunk(NamedTuple):
    text: str
    is_thought: bool
    # The agent's id for the message, if it sends one. A new id starts a new paragraph.
    message_id: str | None


@dataclass(frozen=True, slots=True)
class ToolCallReport:
    """An ACP agent's report about one of its tool calls. A field is None if the report omitted it."""

    call_id: str
    # The report starts a new call, even if an earlier call had the same id.
    is_new: bool = False
    # The call's name or else its title. Only the first counts, because later titles quote what a model wrote.
    label: str | None = None
    title: str | None = None
    kind: ToolKind | None = None
    status: str | None = None
    # A JSON object.
    raw_input: str | None = None
    raw_output: str | None = None
    content: str | None = None
    diff_paths: tuple[str, ...] | None = None
    locations: tuple[str, ...] | None = None

    def updated(self, update: Self) -> Self:
        given = {name: value for name in self.__dataclass_fields__ if (value := getattr(update, name)) is not None}
        return replace(self, **{**given, "label": self.label or update.label})

    @property
    def is_over(self) -> bool:
        return self.status in ("completed", "failed")

    @property
    def is_described(self) -> bool:
        """Whether the call can be recorded. Agents announce calls before their arguments, and entries are immutable."""
        return self.raw_input not in (None, "{}") or self.status not in (None, "pending")

    @property
    def proxied_tool(self) -> str | None:
        """The runtime tool that the call's label names, if any. A command or an edit never counts as one."""
        match = _PROXIED_TOOL.fullmatch(self.label or "") if self.kind in (None, "other") else None
        return (match["after"] or match["before"]) if match else None

    @property
    def name(self) -> str:
        return self.label if self.label and _TOOL_NAME.fullmatch(self.label) else self.kind or "other"

    @property
    def arguments(self) -> str:
        return self.raw_input or json.dumps({"title": self.title} if self.title else {}, ensure_ascii=False)

    @property
    def size(self) -> int:
        texts = (self.raw_input, self.raw_output, self.content, *(self.diff_paths or ()), *(self.locations or ()))
        return sum(len(text) for text in texts if text)

    @property
    def result(self) -> ToolResult:
        kind, has_failed = self.kind or "other", self.status == "failed"
        paths = list(dict.fromkeys((*(self.locations or ()), *(self.diff_paths or ()))))
        targets = paths if paths and kind != "execute" else [self.title or ""]
        changed = () if has_failed else paths if kind in _CHANGING else self.diff_paths
        activities = [Activity(action=_ACTIONS.get(kind, kind), target=target) for target in targets]
        trace = ToolTrace(activities=activities, changed_paths=changed)
        return ToolResult(self.content or self.raw_output or "", has_failed, trace)


class PermissionRequest(NamedTuple):
    call: ToolCallReport
    # Whether the agent offered an option that allows the call.
    can_allow: bool


class PromptResult(NamedTuple):
    stop_reason: str
    # Empty unless the agent put its usage on the answer, rather than in updates.
    usage: Usage


# A `Usage` holds the tokens of model calls that no earlier update reported.
Update = TextChunk | ToolCallReport | Usage


def add_usage(total: Usage, more: Usage) -> None:
    for field, count in more.ListFields():
        summed: TokenCount = getattr(total, field.name)
        summed.value = min(summed.value + count.value, MAX_REPORTED_TOKENS)
        summed.known = True


def turn_result(stop_reason: str, answer: str) -> TurnResult:
    if stop_reason not in _EARLY_STOPS:
        return completed(answer)
    reason, termination, what = _EARLY_STOPS[stop_reason]
    return failed(TurnFailed(reason, f"The agent {what}.", termination=termination), answer)


def output_limit_exceeded(what: str) -> TurnFailed:
    return TurnFailed("AGENT_OUTPUT_TOO_LARGE", f"The agent passed the limit of {what}.")
