"""What a request to a model holds besides the conversation, and what comes back."""

import enum
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from wakeline.history.v1.entry_pb2 import ENTRY_KIND_TOOL_CALL, Entry
from wakeline.type.v1.usage_pb2 import Usage
from wakeline_runtime.config.profiles import Api
from wakeline_runtime.tools.interface import ToolSpec


class Workaround(enum.StrEnum):
    """A change to the usual request, for a server that refuses that. The values are stored."""

    NO_ENCRYPTED_REASONING = "no_encrypted_reasoning"
    NO_REASONING_SUMMARY = "no_reasoning_summary"
    NO_STREAM_OPTIONS = "no_stream_options"
    REASONING_OFF = "reasoning_off"
    # `max_tokens` in place of `max_completion_tokens`.
    MAX_TOKENS_FIELD = "max_tokens_field"
    # An assistant's message between a tool's result and a user's message.
    ASSISTANT_AFTER_TOOL = "assistant_after_tool"
    # These two fill in for tool calls that another model made.
    PLACEHOLDER_SIGNATURES = "placeholder_signatures"
    EMPTY_REASONING_CONTENT = "empty_reasoning_content"


@dataclass(frozen=True, slots=True)
class RequestOptions:
    """With the rendered session, these alone decide the body. They are stored, so that it can be rebuilt."""

    api: Api
    model: str
    tools: Sequence[ToolSpec] = ()
    effort: str = ""
    max_output_tokens: int | None = None
    # Sent after the conversation as the user's, to be answered in words. The tools stay, for the cache's sake.
    closing_question: str = ""
    # With a closing question, whether `tool_choice` forbids calls.
    forbids_calls: bool = True
    workarounds: Sequence[Workaround] = ()


@dataclass(frozen=True, slots=True)
class Reply:
    # Thinking, text and tool calls, in the provider's order, and at least one. They have no ids yet, and of their
    # provenance only `item_id` and `phase`. A call's arguments are as the model wrote them, which may not be JSON.
    entries: Sequence[Entry]
    usage: Usage
    # The provider ended it early, such as at its token limit.
    is_cut_off: bool = False
    # Set if the model or the provider's filter refused to answer. It is the reason that was given, and may be empty.
    refusal: str | None = None
    # The provider's name for the tier that served and billed the call, if it said.
    service_tier: str = ""

    @property
    def calls(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.kind == ENTRY_KIND_TOOL_CALL]


# Takes each piece of text as it arrives, and whether it is thinking.
OnText = Callable[[str, bool], None]


class Model(Protocol):
    async def reply(self, api: Api, body: bytes, on_text: OnText) -> Reply:
        """One attempt, which sends exactly this body. Raises `ModelFailure`."""

    async def close(self) -> None: ...
