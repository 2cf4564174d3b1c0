"""The provider-independent types of a model call: request options, the reply, and the `Model` protocol."""

import enum
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from wakeline.history.v1.entry_pb2 import ENTRY_KIND_TOOL_CALL, Entry
from wakeline.type.v1.usage_pb2 import Usage
from wakeline_runtime.config.agents_schema import Api
from wakeline_runtime.tools.interface import ToolSpec


class Workaround(enum.StrEnum):
    """An adjustment to model requests for a server that rejects the standard form. Values are stored: do not rename."""

    NO_ENCRYPTED_REASONING = "no_encrypted_reasoning"
    NO_REASONING_SUMMARY = "no_reasoning_summary"
    NO_STREAM_OPTIONS = "no_stream_options"
    REASONING_OFF = "reasoning_off"
    # `max_tokens` in place of `max_completion_tokens`.
    MAX_TOKENS_FIELD = "max_tokens_field"
    # An assistant's message between a tool's result and a user's message.
    ASSISTANT_AFTER_TOOL = "assistant_after_tool"
    # These two supply fields that a provider requires on tool calls made by another model.
    PLACEHOLDER_SIGNATURES = "placeholder_signatures"
    EMPTY_REASONING_CONTENT = "empty_reasoning_content"


@dataclass(frozen=True, slots=True)
class RequestOptions:
    """Everything besides the conversation that determines a model request's body. Stored so it can be rebuilt."""

    api: Api
    model: str
    tools: Sequence[ToolSpec] = ()
    effort: str = ""
    max_output_tokens: int | None = None
    # A final user message that asks for a text answer. Tools stay in the request to keep the prompt cache valid.
    closing_question: str = ""
    # With a closing question, whether `tool_choice` forbids calls.
    forbids_calls: bool = True
    workarounds: Sequence[Workaround] = ()
    # Other sessions begin with the same first block of their first message, so it is worth caching by itself.
    shares_first_block: bool = False


@dataclass(frozen=True, slots=True)
class Reply:
    # At least one thinking, text or tool call entry, in the provider's order. Entries have no ids yet, and their
    # provenance has only `item_id` and `phase`. Tool call arguments are unparsed and may not be valid JSON.
    entries: Sequence[Entry]
    usage: Usage
    # True if the provider truncated the reply, for example at the token limit.
    is_cut_off: bool = False
    # The stated reason, possibly empty, if the model or a content filter refused to answer. Otherwise None.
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
        """Sends exactly this request body once, with no retry, and returns the reply. Raises `ModelFailure`."""

    async def close(self) -> None: ...
