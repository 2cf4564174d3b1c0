"""OpenAI's Chat Completions, which most providers and gateways also speak."""

import asyncio
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import httpx2
import openai

from wakeline.history.v1 import entry_pb2
from wakeline.history.v1.entry_pb2 import Entry
from wakeline.trajectory.v1 import observation_pb2 as observed
from wakeline.type.v1.usage_pb2 import TokenCount, Usage
from wakeline_chassis.text import encodable, is_id
from wakeline_runtime.domain.model import ModelFailure, Reply, RequestedCall, ToolSpec
from wakeline_runtime.domain.profiles import Provider
from wakeline_runtime.domain.transcript import text_of

# What one append to a session can hold, with room to spare.
MAX_REPLY_CHARS = 4 * 2**20
MAX_CALLS = 512

_CONNECT_SECONDS = 10
_MAX_TOKENS = 10**12
_HINTS = {
    "context_length_exceeded": "The conversation is longer than the model's context.",
    "insufficient_quota": "The account has no quota left.",
    "model_not_found": "It has no model of that name.",
}
_ROLES = {
    entry_pb2.ENTRY_KIND_SYSTEM: "system",
    entry_pb2.ENTRY_KIND_USER: "user",
    entry_pb2.ENTRY_KIND_ASSISTANT: "assistant",
}


class ChatCompletions:
    def __init__(self, provider: Provider, api_key: str | None) -> None:
        self._timeout = provider.timeout_seconds
        self._client = openai.AsyncOpenAI(
            base_url=str(provider.base_url),
            # Given none, the SDK would take OPENAI_API_KEY and send it to whichever provider this is.
            api_key=api_key or "none",
            # Retries are the loop's, so that each one is observed.
            max_retries=0,
            timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
        )

    async def close(self) -> None:
        await self._client.close()

    async def reply(self, model: str, transcript: Sequence[Entry], tools: Sequence[ToolSpec]) -> Reply:
        request: dict[str, Any] = {
            "messages": _messages(transcript),
            "tools": [_tool(tool) for tool in tools] or openai.omit,
            "stream_options": {"include_usage": True},
        }
        streamed = _StreamedReply()
        try:
            async with asyncio.timeout(self._timeout):
                async with await self._client.chat.completions.create(model=model, stream=True, **request) as chunks:
                    async for chunk in chunks:
                        streamed.add(chunk)
            return streamed.whole()
        except openai.APIStatusError as error:
            raise _refusal(error.response, error.code) from None
        except TimeoutError:
            raise ModelFailure(observed.FAILURE_KIND_TIMEOUT) from None
        # The SDK does not check a provider's chunks, so a malformed one shows as one of the plain errors.
        except (openai.APIError, httpx2.HTTPError, ValueError, TypeError, AttributeError) as error:
            unreachable = isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout)
            kind = observed.FAILURE_KIND_UNREACHABLE if unreachable else observed.FAILURE_KIND_BROKEN_RESPONSE
            raise ModelFailure(kind) from None


@dataclass
class _StreamedCall:
    call_id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)

    def whole(self) -> RequestedCall:
        call_id = self.call_id if is_id(self.call_id) else f"call_{uuid.uuid4().hex}"
        return RequestedCall(call_id, self.name if is_id(self.name) else "unnamed", encodable("".join(self.arguments)))


class _StreamedReply:
    def __init__(self) -> None:
        self._text: list[str] = []
        self._calls: list[_StreamedCall] = []
        self._at_index: dict[object, _StreamedCall] = {}
        self._usage: Any = None
        self._chars = 0
        self._finish_reason = ""

    def add(self, chunk: Any) -> None:
        self._usage = chunk.usage or self._usage
        for choice in (chunk.choices or [])[:1]:
            self._finish_reason = choice.finish_reason or self._finish_reason
            if choice.delta:
                self._keep(self._text, choice.delta.content or choice.delta.refusal)
                for delta in choice.delta.tool_calls or []:
                    self._add_to_call(delta)

    def whole(self) -> Reply:
        if not self._finish_reason:
            raise ModelFailure(observed.FAILURE_KIND_BROKEN_RESPONSE)
        calls = [call.whole() for call in self._calls]
        return Reply(
            encodable("".join(self._text)),
            calls,
            _usage(self._usage),
            self._finish_reason in ("length", "content_filter"),
        )

    def _add_to_call(self, delta: Any) -> None:
        call = self._at_index.get(delta.index)
        # Some providers give every call the same index, or none. Then a new id and a name begin the next call.
        is_named = delta.function and delta.function.name
        if call is None or (is_named and delta.id and call.call_id and delta.id != call.call_id):
            call = self._at_index[delta.index] = _StreamedCall()
            self._calls.append(call)
        call.call_id = delta.id or call.call_id
        if delta.function:
            call.name = delta.function.name or call.name
            self._keep(call.arguments, delta.function.arguments)

    def _keep(self, pieces: list[str], piece: str | None) -> None:
        self._chars += len(piece or "")
        if self._chars > MAX_REPLY_CHARS or len(self._calls) > MAX_CALLS:
            raise ModelFailure(observed.FAILURE_KIND_BROKEN_RESPONSE)
        if piece:
            pieces.append(piece)


def _messages(transcript: Sequence[Entry]) -> list[dict[str, Any]]:
    messages: list[dict[str, Any]] = []
    for entry in transcript:
        if entry.kind == entry_pb2.ENTRY_KIND_TOOL_CALL:
            if messages[-1]["role"] != "assistant":
                messages.append({"role": "assistant", "content": None})
            function = {"name": entry.tool_call.name, "arguments": text_of(entry)}
            call = {"id": entry.tool_call.call_id, "type": "function", "function": function}
            messages[-1].setdefault("tool_calls", []).append(call)
        elif entry.kind == entry_pb2.ENTRY_KIND_TOOL_RESULT:
            messages.append({"role": "tool", "tool_call_id": entry.tool_call.call_id, "content": text_of(entry)})
        elif entry.kind in _ROLES:
            messages.append({"role": _ROLES[entry.kind], "content": text_of(entry)})
    return messages


def _tool(tool: ToolSpec) -> dict[str, Any]:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", "function": function}


def _usage(reported: Any) -> Usage:
    def count(*path: str) -> TokenCount | None:
        value = reported
        for name in path:
            value = getattr(value, name, None)
        is_count = type(value) is int and 0 <= value <= _MAX_TOKENS
        return TokenCount(value=value, known=True, complete=True) if is_count else None

    return Usage(
        input=count("prompt_tokens"),
        output=count("completion_tokens"),
        cached=count("prompt_tokens_details", "cached_tokens"),
        cache_write=count("prompt_tokens_details", "cache_write_tokens"),
        reasoning=count("completion_tokens_details", "reasoning_tokens"),
    )


def _refusal(response: httpx2.Response, code: object) -> ModelFailure:
    status = response.status_code
    if status == 429 and code != "insufficient_quota":
        kind = observed.FAILURE_KIND_RATE_LIMITED
    elif status in (401, 403):
        kind = observed.FAILURE_KIND_UNAUTHORIZED
    elif status >= 500 or status in (408, 409):
        kind = observed.FAILURE_KIND_PROVIDER_ERROR
    else:
        kind = observed.FAILURE_KIND_REJECTED
    waits = (
        (response.headers.get(header, ""), unit) for header, unit in (("retry-after-ms", 0.001), ("retry-after", 1))
    )
    retry_after = next((float(value) * unit for value, unit in waits if value.isdecimal()), 0)
    return ModelFailure(kind, status_code=status, retry_after=retry_after, hint=_HINTS.get(str(code), ""))
