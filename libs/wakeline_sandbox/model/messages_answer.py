"""Answers in Anthropic's Messages format."""

import json
import secrets
from collections.abc import Iterator
from contextlib import suppress

from wakeline_sandbox.model import reasoning_signatures
from wakeline_sandbox.model.answer import Json, named_event, pieces
from wakeline_sandbox.model.anthropic_messages import MessagesRequest
from wakeline_sandbox.model.conversation import Reply, ToolCall
from wakeline_sandbox.model.token_usage import Usage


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
        self._blocks += [(_use(call), call.written) for call in reply.calls]

    def whole(self) -> Json:
        content = [block for block, _ in self._blocks]
        return {**self._envelope, **self._stop, "content": content, "usage": self._input | self._output}

    def events(self) -> Iterator[str]:
        # The first count of output is a running total, like the last, and adding the two is a common mistake.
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


def _use(call: ToolCall) -> Json:
    given = None
    with suppress(ValueError, RecursionError):
        given = json.loads(call.written)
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
