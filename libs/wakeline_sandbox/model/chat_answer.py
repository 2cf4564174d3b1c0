"""Answers in OpenAI's Chat Completions format."""

import json
import secrets
import time
from collections.abc import Iterator

from wakeline_sandbox.model.answer import Json, pieces
from wakeline_sandbox.model.conversation import Reply
from wakeline_sandbox.model.openai_chat import ChatRequest
from wakeline_sandbox.model.token_usage import Usage


class ChatAnswer:
    """OpenAI gives no thinking here, so a reply that has some is written as compatible servers write it."""

    def __init__(self, request: ChatRequest, reply: Reply, usage: Usage) -> None:
        self._reply = reply
        self._streams_usage = bool(request.stream_options and request.stream_options.include_usage)
        self._envelope = {
            "id": f"chatcmpl-{secrets.token_hex(12)}",
            "created": int(time.time()),
            "model": request.model,
        }
        self._finish_reason = "length" if reply.is_cut_off else "tool_calls" if reply.calls else "stop"
        self._calls: list[Json] = [
            {
                "id": f"call_{secrets.token_hex(12)}",
                "type": "function",
                "function": {"name": call.name, "arguments": call.written},
            }
            for call in reply.calls
        ]
        self._usage = {
            "prompt_tokens": usage.input,
            "completion_tokens": usage.output,
            "total_tokens": usage.input + usage.output,
            "prompt_tokens_details": {"cached_tokens": usage.cached},
            "completion_tokens_details": {"reasoning_tokens": usage.reasoning},
        }

    def whole(self) -> Json:
        message: Json = {"role": "assistant", "content": self._reply.text, "refusal": None}
        if self._reply.thinking:
            message["reasoning_content"] = self._reply.thinking
        if self._calls:
            message["tool_calls"] = self._calls
        choice = {"index": 0, "message": message, "finish_reason": self._finish_reason, "logprobs": None}
        return {**self._envelope, "object": "chat.completion", "choices": [choice], "usage": self._usage}

    def events(self) -> Iterator[str]:
        for delta in self._deltas():
            yield self._event(choices=[{"index": 0, "delta": delta, "finish_reason": None}])
        yield self._event(choices=[{"index": 0, "delta": {}, "finish_reason": self._finish_reason}])
        if self._streams_usage:
            yield self._event(choices=[], usage=self._usage)
        yield "data: [DONE]\n\n"

    def _deltas(self) -> Iterator[Json]:
        yield {"role": "assistant", "content": ""}
        yield from ({"reasoning_content": piece} for piece in pieces(self._reply.thinking))
        yield from ({"content": piece} for piece in pieces(self._reply.text))
        for index, call in enumerate(self._calls):
            yield {"tool_calls": [{**call, "index": index, "function": {**call["function"], "arguments": ""}}]}
            for piece in pieces(call["function"]["arguments"]):
                yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}

    def _event(self, **content: object) -> str:
        return f"data: {json.dumps({**self._envelope, 'object': 'chat.completion.chunk', **content})}\n\n"
