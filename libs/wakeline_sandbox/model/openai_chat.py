"""The stand-in model's OpenAI Chat Completions API: validates requests as a provider would, and builds responses."""

import json
import secrets
import time
from collections.abc import Iterator
from typing import Any, Literal

from pydantic import Field

from wakeline_sandbox.model import token_usage
from wakeline_sandbox.model.conversation_types import Conversation, Event, ModelTurn, Reply, ToolUse, UserText
from wakeline_sandbox.model.provider_api_base import ApiError, Json, ModelRequest, Strict, ToolName, pieces
from wakeline_sandbox.model.reasoning_signatures import Verifier
from wakeline_sandbox.model.token_usage import Usage

MAX_CALL_ID_CHARACTERS = 40
MAX_CONTENT_CHARACTERS = 10_485_760


class _Part(Strict):
    type: Literal["text", "refusal", "image_url", "input_audio", "file"]
    text: str = ""


class _Invocation(Strict):
    name: ToolName
    arguments: str


class _Call(Strict):
    id: str = Field(min_length=1, max_length=MAX_CALL_ID_CHARACTERS)
    type: Literal["function"]
    function: _Invocation


class _Message(Strict):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[_Part] | None = None
    tool_calls: list[_Call] | None = Field(default=None, min_length=1)
    tool_call_id: str | None = None

    @property
    def text(self) -> str:
        if isinstance(self.content, list):
            return "\n".join(part.text for part in self.content if part.text)
        return self.content or ""


class _Function(Strict):
    name: ToolName
    description: str | None = None
    parameters: dict[str, Any] | None = None


class _Tool(Strict):
    type: Literal["function"]
    function: _Function


class _StreamOptions(Strict):
    include_usage: bool | None = None


class ChatRequest(ModelRequest):
    messages: list[_Message] = Field(min_length=1)
    tools: list[_Tool] | None = None
    tool_choice: str | dict[str, Any] | None = None
    stream_options: _StreamOptions | None = None

    def conversation(self, verifier: Verifier) -> Conversation:
        if self.stream_options and not self.stream:
            raise ApiError("'stream_options' is only allowed when 'stream' is true.", "stream_options")
        if self.tool_choice and not self.tools:
            raise ApiError("'tool_choice' is only allowed when 'tools' are specified.", "tool_choice")
        events: list[Event] = []
        unanswered: dict[str | None, _Invocation] = {}
        for index, message in enumerate(self.messages):
            param = f"messages[{index}]"
            _check_content(message, f"{param}.content")
            if message.role == "tool":
                call = unanswered.pop(message.tool_call_id, None)
                if call is None:
                    raise ApiError("A message with role 'tool' must answer a preceding message's 'tool_calls'.", param)
                events.append(ToolUse(call.name, call.arguments, message.text))
                continue
            _check_answered(unanswered, param)
            calls = message.tool_calls or []
            unanswered = {call.id: call.function for call in calls}
            if len(unanswered) < len(calls) or (calls and message.role != "assistant"):
                raise ApiError("'tool_calls' must be an assistant's, and have distinct ids.", param)
            if message.role in ("user", "assistant"):
                events.append(UserText(message.text) if message.role == "user" else ModelTurn())
        _check_answered(unanswered, "messages")
        tools = [tool.function.name for tool in self.tools or []]
        instructions = "\n".join(each.text for each in self.messages if each.role in ("system", "developer"))
        return Conversation(tools, events, self.tool_choice == "none", instructions)

    def usage(self, reply: Reply) -> token_usage.Usage:
        prompt = [(False, tool.size()) for tool in self.tools or []]
        prompt += [(message.role == "assistant", message.size()) for message in self.messages]
        return token_usage.simulate(prompt, reply, caches=True, bills_writes=False)


def _check_content(message: _Message, param: str) -> None:
    if message.content is None and not message.tool_calls:
        raise ApiError(f"Invalid '{param}': expected a string, got null.", param)
    if len(message.text) > MAX_CONTENT_CHARACTERS:
        problem = f"Invalid '{param}': longer than {MAX_CONTENT_CHARACTERS} characters."
        raise ApiError(problem, param, code="string_above_max_length")
    parts = message.content if isinstance(message.content, list) else []
    if message.role != "user" and any(part.type not in ("text", "refusal") for part in parts):
        raise ApiError(f"Invalid '{param}': images, audio and files go only in user messages.", param)


def _check_answered(unanswered: dict[str | None, _Invocation], param: str) -> None:
    if unanswered:
        raise ApiError(
            "An assistant message with 'tool_calls' must be followed by a tool message for each id."
            f" These have none: {', '.join(map(str, unanswered))}.",
            param,
        )


class ChatAnswer:
    """A Chat Completions response. Reasoning goes in `reasoning_content`, as OpenAI-compatible servers send it."""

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
                "function": {"name": call.name, "arguments": call.arguments_text},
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

    def body(self) -> Json:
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
