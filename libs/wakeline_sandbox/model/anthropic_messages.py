"""The stand-in model's Anthropic Messages API: validates requests as Anthropic would, and builds responses."""

import hashlib
import itertools
import json
import secrets
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from wakeline_sandbox.model import reasoning_signatures, token_usage
from wakeline_sandbox.model.conversation_types import Conversation, Event, ModelTurn, Reply, ToolCall, ToolUse, UserText
from wakeline_sandbox.model.provider_api_base import ApiError, Json, ModelRequest, Strict, ToolName, named_event, pieces
from wakeline_sandbox.model.reasoning_signatures import Verifier
from wakeline_sandbox.model.token_usage import Usage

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

    def conversation(self, verifier: Verifier) -> Conversation:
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
        self._check_signatures(verifier)
        forbids_calls = bool(self.tool_choice and self.tool_choice.type == "none")
        return Conversation(names, self._events(), forbids_calls, "\n".join(block.text for block in self.system))

    def usage(self, reply: Reply) -> token_usage.Usage:
        prompt = [(False, each.size()) for each in (*self.tools, *self.system)]
        prompt += [(message.role == "assistant", message.size()) for message in self.messages]
        return token_usage.simulate(prompt, reply, caches=self._breakpoints() > 0, bills_writes=True)

    def digest(self) -> str:
        """Returns a hash of the whole request, which the signature of the response's thinking block covers."""
        *_, last = self._prefixes()
        return last

    def _blocks(self) -> Iterator[tuple[str, _Block]]:
        yield from (("system", block) for block in self.system)
        yield from ((message.role, block) for message in self.messages for block in message.content)

    def _prefixes(self) -> Iterator[str]:
        """Yields a hash of everything before each content block, and finally a hash of the whole request."""
        digest = hashlib.sha256(" ".join([self.model, *(tool.model_dump_json() for tool in self.tools)]).encode())
        for role, block in self._blocks():
            yield digest.hexdigest()
            digest.update(f"{role} {block.model_dump_json()}".encode())
        yield digest.hexdigest()

    def _breakpoints(self) -> int:
        marked = (self, *self.tools, *(block for _, block in self._blocks()))
        return sum(bool(getattr(each, "cache_control", None)) for each in marked)

    def _check_signatures(self, verifier: Verifier) -> None:
        for (_, block), prefix in zip(self._blocks(), self._prefixes(), strict=False):
            if isinstance(block, _Thinking) and not verifier.accepts_signature(block.signature, prefix, block.thinking):
                raise ApiError("Invalid `signature` in `thinking` block. It or what precedes it differs.", "messages")
            if isinstance(block, _RedactedThinking) and not verifier.accepts_signature(block.data, prefix, ""):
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


class MessagesAnswer:
    def __init__(self, request: MessagesRequest, reply: Reply, usage: Usage) -> None:
        self._stop = {
            "stop_reason": "max_tokens" if reply.is_cut_off else "tool_use" if reply.calls else "end_turn",
            "stop_sequence": None,
        }
        self._envelope = {
            "id": f"msg_{secrets.token_hex(12)}",
            "type": "message",
            "role": "assistant",
            "model": request.model,
        }
        self._input = {
            "input_tokens": usage.input - usage.cached - usage.cache_write,
            "cache_read_input_tokens": usage.cached,
            "cache_creation_input_tokens": usage.cache_write,
        }
        self._output = {"output_tokens": usage.output, "output_tokens_details": {"thinking_tokens": usage.reasoning}}
        # Each block, with the text that streams into it.
        self._blocks: list[tuple[Json, str]] = []
        if thinking := reply.thinking:
            signature = reasoning_signatures.signature(request.digest(), thinking)
            self._blocks.append(({"type": "thinking", "thinking": thinking, "signature": signature}, thinking))
        if reply.text:
            self._blocks.append(({"type": "text", "text": reply.text}, reply.text))
        self._blocks += [(_tool_use_block(call), call.arguments_text) for call in reply.calls]

    def body(self) -> Json:
        content = [block for block, _ in self._blocks]
        return {**self._envelope, **self._stop, "content": content, "usage": self._input | self._output}

    def events(self) -> Iterator[str]:
        # Output counts are cumulative. Sending a non-zero first count exposes clients that add it to the last.
        begun: Json = {"content": [], **dict.fromkeys(self._stop), "usage": {**self._input, "output_tokens": 1}}
        yield named_event("message_start", message=self._envelope | begun)
        yield named_event("ping")
        for index, (block, text) in enumerate(self._blocks):
            written = ("thinking", "signature", "text", "input")
            empty = {name: type(block[name])() for name in written if name in block}
            yield named_event("content_block_start", index=index, content_block=block | empty)
            yield from (named_event("content_block_delta", index=index, delta=each) for each in _deltas(block, text))
            yield named_event("content_block_stop", index=index)
        yield named_event("message_delta", delta=self._stop, usage=self._output)
        yield named_event("message_stop")


def _tool_use_block(call: ToolCall) -> Json:
    given = None
    with suppress(ValueError, RecursionError):
        given = json.loads(call.arguments_text)
    use = {"type": "tool_use", "id": f"toolu_{secrets.token_hex(12)}", "name": call.name}
    return {**use, "input": given if isinstance(given, dict) else {}}


def _deltas(block: Json, text: str) -> Iterator[Json]:
    kind = block["type"]
    if kind == "tool_use":
        # A call without arguments streams only the empty piece that begins every call.
        for piece in ["", *pieces("" if text == "{}" else text)]:
            yield {"type": "input_json_delta", "partial_json": piece}
    else:
        yield from ({"type": f"{kind}_delta", kind: piece} for piece in pieces(text))
    if kind == "thinking":
        yield {"type": "signature_delta", "signature": block["signature"]}
