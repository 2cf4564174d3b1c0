"""Answers in OpenAI's Chat Completions format, whole or streamed."""

import asyncio
import json
import secrets
import time
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, field
from typing import Any

from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route

from wakeline_sandbox.model import reviewer, tokens
from wakeline_sandbox.model.chat_errors import InvalidRequest
from wakeline_sandbox.model.chat_request import ChatRequest
from wakeline_sandbox.model.conversation import MODEL_NAME

PIECES_PER_VALUE = 4
MAX_PIECE_CHARACTERS = 4096

_Json = dict[str, Any]


@dataclass(frozen=True)
class _Completion:
    text: str
    calls: list[_Json]
    usage: _Json
    id: str = field(default_factory=lambda: f"chatcmpl-{secrets.token_hex(12)}")
    created: int = field(default_factory=lambda: int(time.time()))

    def whole(self) -> _Json:
        message: _Json = {"role": "assistant", "content": self.text, "refusal": None}
        if self.calls:
            message["tool_calls"] = self.calls
        choice = {"index": 0, "message": message, "finish_reason": self._finish_reason, "logprobs": None}
        return self._envelope("chat.completion", choices=[choice], usage=self.usage)

    async def events(self, *, with_usage: bool) -> AsyncIterator[str]:
        for delta in self._deltas():
            yield self._event(choices=[{"index": 0, "delta": delta, "finish_reason": None}])
        yield self._event(choices=[{"index": 0, "delta": {}, "finish_reason": self._finish_reason}])
        if with_usage:
            yield self._event(choices=[], usage=self.usage)
        yield "data: [DONE]\n\n"

    @property
    def _finish_reason(self) -> str:
        return "tool_calls" if self.calls else "stop"

    def _deltas(self) -> Iterator[_Json]:
        yield {"role": "assistant", "content": ""}
        yield from ({"content": piece} for piece in _pieces(self.text))
        for index, call in enumerate(self.calls):
            yield {"tool_calls": [{**call, "index": index, "function": {**call["function"], "arguments": ""}}]}
            for piece in _pieces(call["function"]["arguments"]):
                yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}

    def _event(self, **content: object) -> str:
        return f"data: {json.dumps(self._envelope('chat.completion.chunk', **content))}\n\n"

    def _envelope(self, kind: str, **content: object) -> _Json:
        return {"id": self.id, "object": kind, "created": self.created, "model": MODEL_NAME, **content}


async def _create_completion(request: Request) -> Response:
    # Parsing megabytes and running ruff would hold up every other caller.
    return await asyncio.to_thread(_respond, await request.body())


def _respond(body: bytes) -> Response:
    try:
        request = ChatRequest.parse(body)
        conversation = request.conversation()
    except InvalidRequest as invalid:
        return JSONResponse(invalid.body, invalid.status)
    reply = reviewer.reply_to(conversation)
    calls = [
        {
            "id": f"call_{secrets.token_hex(12)}",
            "type": "function",
            "function": {"name": call.name, "arguments": json.dumps(call.arguments, ensure_ascii=False)},
        }
        for call in reply.calls
    ]
    completion = _Completion(reply.text, calls, _usage(request, len(reply.text) + len(json.dumps(calls))))
    if not request.stream:
        return JSONResponse(completion.whole())
    with_usage = bool(request.stream_options and request.stream_options.include_usage)
    return StreamingResponse(completion.events(with_usage=with_usage), media_type="text/event-stream")


def _usage(request: ChatRequest, written_characters: int) -> _Json:
    characters = sum(len(tool.model_dump_json(exclude_none=True)) for tool in request.tools or [])
    earlier_prompt = 0
    for message in request.messages:
        if message.role == "assistant":
            earlier_prompt = characters
        characters += len(message.model_dump_json(exclude_none=True))
    prompt, completion = tokens.count(characters), tokens.count(written_characters)
    return {
        "prompt_tokens": prompt,
        "completion_tokens": completion,
        "total_tokens": prompt + completion,
        "prompt_tokens_details": {"cached_tokens": tokens.cached(tokens.count(earlier_prompt))},
        "completion_tokens_details": {"reasoning_tokens": 0},
    }


def _pieces(text: str) -> list[str]:
    size = min(len(text) // PIECES_PER_VALUE + 1, MAX_PIECE_CHARACTERS)
    return [text[start : start + size] for start in range(0, len(text), size)]


ROUTES = [Route("/v1/chat/completions", _create_completion, methods=["POST"])]
