"""A Messages request, and the rules by which Anthropic would refuse one."""

import hashlib
import itertools
import json
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from wakeline_sandbox.model import token_usage
from wakeline_sandbox.model.conversation import Conversation, Event, ModelTurn, Reply, ToolUse, UserText
from wakeline_sandbox.model.errors import ApiError
from wakeline_sandbox.model.reasoning_signatures import Verifier
from wakeline_sandbox.model.wire_format import ModelRequest, Strict, ToolName

MAX_CACHE_BREAKPOINTS = 4

_AS_BLOCKS = BeforeValidator(lambda given: [{"type": "text", "text": given}] if isinstance(given, str) else given)
_BY_TYPE = Field(discriminator="type")


class _Cacheable(Strict):
    # Left out of every dump, because moving a breakpoint changes neither a signature nor a count.
    cache_control: dict[str, str] | None = Field(None, exclude=True)


class _Text(_Cacheable):
    type: Literal["text"]
    text: str = Field(pattern=r"\S")


class _Media(_Cacheable):
    type: Literal["image", "document"]
    source: dict[str, Any]


class _Thinking(Strict):
    type: Literal["thinking"]
    thinking: str
    signature: str


class _RedactedThinking(Strict):
    type: Literal["redacted_thinking"]
    data: str


class _Use(_Cacheable):
    type: Literal["tool_use"]
    id: str = Field(pattern=r"^[A-Za-z0-9_-]+$")
    name: ToolName
    input: dict[str, Any]


class _Result(_Cacheable):
    type: Literal["tool_result"]
    tool_use_id: str
    content: Annotated[list[Annotated[_Text | _Media, _BY_TYPE]], _AS_BLOCKS] = Field(default_factory=list)
    is_error: bool = False


_Block = _Text | _Media | _Thinking | _RedactedThinking | _Use | _Result


class _Message(Strict):
    role: Literal["user", "assistant"]
    content: Annotated[list[Annotated[_Block, _BY_TYPE]], Field(min_length=1), _AS_BLOCKS]


class _Tool(_Cacheable):
    name: ToolName
    description: str | None = None
    input_schema: dict[str, Any]


class _ToolChoice(Strict):
    type: Literal["auto", "any", "tool", "none"]


class MessagesRequest(ModelRequest):
    max_tokens: int = Field(ge=1)
    system: Annotated[list[_Text], _AS_BLOCKS] = Field(default_factory=list)
    messages: list[_Message] = Field(min_length=1)
    tools: list[_Tool] = Field(default_factory=list)
    tool_choice: _ToolChoice | None = None
    cache_control: dict[str, str] | None = None

    def conversation(self, seals: Verifier) -> Conversation:
        names = [tool.name for tool in self.tools]
        if len(set(names)) < len(names):
            raise ApiError("Tool names must be unique.", "tools")
        if any(tool.input_schema.get("type") != "object" for tool in self.tools):
            raise ApiError("The type of an input_schema must be 'object'.", "tools")
        if self.tool_choice and not self.tools:
            raise ApiError("It may only be specified while providing tools.", "tool_choice")
        if self._breakpoints() > MAX_CACHE_BREAKPOINTS:
            raise ApiError(f"A maximum of {MAX_CACHE_BREAKPOINTS} blocks with cache_control may be provided.")
        if self.messages[0].role != "user" or self.messages[-1].role != "user":
            raise ApiError("The conversation must begin and end with a user message.", "messages")
        self._check_signatures(seals)
        return Conversation(names, self._events(), bool(self.tool_choice and self.tool_choice.type == "none"))

    def usage(self, reply: Reply) -> token_usage.Usage:
        prompt = [(False, each.size()) for each in (*self.tools, *self.system)]
        prompt += [(message.role == "assistant", message.size()) for message in self.messages]
        return token_usage.simulate(prompt, reply, caches=self._breakpoints() > 0, bills_writes=True)

    def digest(self) -> str:
        """What the thinking that answers this request is bound to."""
        *_, whole = self._prefixes()
        return whole

    def _blocks(self) -> Iterator[tuple[str, _Block]]:
        yield from (("system", block) for block in self.system)
        yield from ((message.role, block) for message in self.messages for block in message.content)

    def _prefixes(self) -> Iterator[str]:
        """A digest of what comes before each block, and then one of everything."""
        digest = hashlib.sha256(" ".join([self.model, *(tool.model_dump_json() for tool in self.tools)]).encode())
        for role, block in self._blocks():
            yield digest.hexdigest()
            digest.update(f"{role} {block.model_dump_json()}".encode())
        yield digest.hexdigest()

    def _breakpoints(self) -> int:
        marked = (self, *self.tools, *(block for _, block in self._blocks()))
        return sum(bool(getattr(each, "cache_control", None)) for each in marked)

    def _check_signatures(self, seals: Verifier) -> None:
        for (_, block), prefix in zip(self._blocks(), self._prefixes(), strict=False):
            if isinstance(block, _Thinking) and not seals.accepts_signature(block.signature, prefix, block.thinking):
                raise ApiError("Invalid `signature` in `thinking` block. It or what precedes it differs.", "messages")
            if isinstance(block, _RedactedThinking) and not seals.accepts_signature(block.data, prefix, ""):
                raise ApiError("Invalid `data` in `redacted_thinking` block.", "messages")

    def _events(self) -> list[Event]:
        events: list[Event] = []
        unanswered: dict[str, _Use] = {}
        used: set[str] = set()
        # Messages of one role in a row are one turn.
        for role, messages in itertools.groupby(self.messages, lambda message: message.role):
            blocks = [block for message in messages for block in message.content]
            if role == "user":
                events += _user_events(blocks, unanswered)
                continue
            if any(isinstance(block, _Media | _Result) for block in blocks):
                raise ApiError("Media and `tool_result` blocks go only in user messages.", "messages")
            if isinstance(blocks[-1], _Thinking | _RedactedThinking):
                raise ApiError("The final block in an assistant message cannot be `thinking`.", "messages")
            for use in (block for block in blocks if isinstance(block, _Use)):
                if use.id in used:
                    raise ApiError("`tool_use` ids must be unique.", "messages")
                used.add(use.id)
                unanswered[use.id] = use
            events.append(ModelTurn())
        return events


def _user_events(blocks: list[_Block], unanswered: dict[str, _Use]) -> Iterator[Event]:
    for block in blocks:
        if isinstance(block, _Result):
            if not (use := unanswered.pop(block.tool_use_id, None)):
                raise ApiError(f"No `tool_use` in the previous message awaits {block.tool_use_id}.", "messages")
            text = "\n".join(part.text for part in block.content if isinstance(part, _Text))
            yield ToolUse(use.name, json.dumps(use.input), text)
        elif unanswered:
            break
        elif isinstance(block, _Text):
            yield UserText(block.text)
        elif not isinstance(block, _Media):
            raise ApiError(f"`{block.type}` blocks go only in assistant messages.", "messages")
    if unanswered:
        problem = f"`tool_use` ids were found without `tool_result` blocks immediately after: {', '.join(unanswered)}."
        raise ApiError(problem, "messages")
