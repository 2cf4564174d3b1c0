"""The provider-independent conversation and reply types that the stand-in model works with."""

import json
from dataclasses import dataclass
from typing import Any

MODEL_NAME = "stand-in"


@dataclass(frozen=True)
class UserText:
    text: str


@dataclass(frozen=True)
class ModelTurn:
    """Marks the place of one model response in a conversation."""


@dataclass(frozen=True)
class ToolUse:
    """A completed tool call. Its arguments and result are text, which may not be valid JSON."""

    name: str
    arguments: str
    result: str


Event = UserText | ModelTurn | ToolUse


@dataclass(frozen=True)
class Conversation:
    tools: list[str]
    """The names of the tools that the request offers to the model."""
    events: list[Event]
    forbids_calls: bool = False
    """True if the request sets the tool choice to `none`."""
    instructions: str = ""
    """The system prompt."""

    @property
    def uses(self) -> list[ToolUse]:
        return [event for event in self.events if isinstance(event, ToolUse)]

    @property
    def user_texts(self) -> list[str]:
        return [event.text for event in self.events if isinstance(event, UserText)]

    @property
    def turns(self) -> int:
        return sum(isinstance(event, ModelTurn) for event in self.events)


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: dict[str, Any] | str
    """The tool call's arguments. A string is sent unchanged, so that tests can send invalid JSON."""

    @property
    def arguments_text(self) -> str:
        return self.arguments if isinstance(self.arguments, str) else json.dumps(self.arguments, ensure_ascii=False)


@dataclass(frozen=True)
class Reply:
    text: str
    calls: tuple[ToolCall, ...] = ()
    thinking: str = ""
    is_cut_off: bool = False
