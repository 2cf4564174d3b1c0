"""A conversation, apart from any provider's format."""

from dataclasses import dataclass
from typing import Any

MODEL_NAME = "stand-in"


@dataclass(frozen=True)
class ToolUse:
    """A call that was made, with its result. Both are text, which need not be JSON."""

    name: str
    arguments: str
    result: str


@dataclass(frozen=True)
class Conversation:
    tools: list[str]
    """The names of the tools on offer."""
    uses: list[ToolUse]
    turns: int
    """How many times the model has answered."""
    prompt: str
    """What the user first said."""


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: dict[str, Any]


@dataclass(frozen=True)
class Reply:
    text: str
    calls: tuple[ToolCall, ...] = ()
