"""Parses OpenAI Chat Completions responses, including the variations of compatible providers and gateways."""

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from wakeline._ids_and_utf8 import encodable
from wakeline.history.v1.entry_pb2 import (
    ENTRY_KIND_ASSISTANT,
    ENTRY_KIND_THINKING,
    ENTRY_KIND_TOOL_CALL,
    ChatFields,
    Seal,
)
from wakeline.type.v1.usage_pb2 import Usage
from wakeline_runtime.models import dialects
from wakeline_runtime.models.call_types import OnText, Reply
from wakeline_runtime.models.chat_tool_calls import ChatCall, ChatCalls
from wakeline_runtime.models.dialects import RETURNED_FIELDS, STREAMED_KEYS
from wakeline_runtime.models.stream_reader import Reader
from wakeline_runtime.models.usage import openai_usage

_Json = dict[str, Any]


class ChatCompletionsReader(Reader):
    def __init__(self, on_text: OnText) -> None:
        super().__init__(on_text)
        # The thinking entry comes first, because its `Seal` stores the provider's extra fields for the whole message.
        self._thinking, self._answer = self._begin(ENTRY_KIND_THINKING), self._begin(ENTRY_KIND_ASSISTANT)
        self._calls = ChatCalls()
        self._fields = ProviderFields()
        self._has_content = False
        self._reported = Usage()

    def reply(self) -> Reply:
        calls = self._calls.assembled()
        for call in calls:
            draft = self._begin(ENTRY_KIND_TOOL_CALL)
            draft.call_id, draft.name = call.call_id, call.name
            self._add(draft, call.arguments)
        self._thinking.seal = self._fields.seal(calls)
        # Some servers give no finish reason. A gateway also sends `[DONE]` when its upstream breaks off, but no usage.
        seems_whole = self._reported.output.known or any(call.has_whole_arguments for call in calls[-1:])
        if self.has_stream_ended and not self.is_finished and seems_whole:
            self._is_cut_off = False
        return super().reply()

    def _read(self, event: dict[str, Any]) -> None:
        choice = next(iter(event.get("choices") or ()), None) or {}
        self._service_tier = event.get("service_tier") or self._service_tier
        # Groq and Moonshot report usage in nonstandard places.
        if reported := event.get("usage") or (event.get("x_groq") or {}).get("usage") or choice.get("usage"):
            usage = openai_usage(reported, "prompt_tokens", "completion_tokens")
            self._reported = usage if usage.ListFields() else self._reported
        # A whole `message` may come instead of deltas, or repeat them at the end.
        if delta := choice.get("delta") or (not self._has_content and choice.get("message")):
            self._read_delta(delta, is_whole=not choice.get("delta"))
        reason = str(choice.get("finish_reason") or "").lower().partition(":")[0]
        if choice.get("error") or reason in dialects.ERROR_REASONS:
            raise self.failure(choice.get("error") or {"code": reason})
        if reason in dialects.REFUSAL_REASONS:
            self._refusal = self._refusal or ""
        if reason:
            self._is_cut_off = self._is_cut_off or reason in dialects.CUT_OFF_REASONS + dialects.REFUSAL_REASONS

    def _read_response(self, response: dict[str, Any]) -> None:
        self._read(response)

    def _read_delta(self, delta: dict[str, Any], *, is_whole: bool) -> None:
        if field := next((name for name in dialects.REASONING_FIELDS if delta.get(name)), None):
            self._fields.reasoning_field = field
            self._add(self._thinking, delta[field])
        self._fields.add(delta)
        self._read_content(delta.get("content"))
        if refusal := delta.get("refusal"):
            self._count(refusal)
            self._refusal = (self._refusal or "") + refusal
        calls = delta.get("tool_calls") or (
            [{"function": delta["function_call"]}] if delta.get("function_call") else []
        )
        for position, call in enumerate(calls):
            self._calls.add({"index": position, **call} if is_whole else call)
        self._has_content |= bool(calls or self._answer.pieces)
        self._has_output |= self._has_content

    def _read_content(self, content: Any, *, is_thinking: bool = False) -> None:
        """Reads message content: a string, or the nested list of typed parts that Mistral and Databricks send."""
        if not isinstance(content, list):
            self._add(self._thinking if is_thinking else self._answer, content)
            return
        for part in content:
            if isinstance(part, dict) and part.get("type") in ("thinking", "reasoning"):
                self._read_content(part.get("thinking") or part.get("summary") or part.get("text"), is_thinking=True)
            else:
                self._read_content(part.get("text") if isinstance(part, dict) else part, is_thinking=is_thinking)

    def _usage(self) -> Usage:
        return self._reported


class ProviderFields:
    """Collects a provider's nonstandard message fields, which later requests must send back."""

    def __init__(self) -> None:
        # The field in which the server sends reasoning as plain text.
        self.reasoning_field = ""
        self._pieces: dict[str, list[Any]] = defaultdict(list)

    def add(self, delta: _Json) -> None:
        for name in RETURNED_FIELDS:
            if value := delta.get(name):
                self._pieces[name].append(value)

    def seal(self, calls: Sequence[ChatCall]) -> Seal | None:
        message = {name: _merge_field(pieces) for name, pieces in self._pieces.items()}
        of_calls = [_encoded(call.fields) for call in calls]
        fields = ChatFields(
            # OpenRouter's `reasoning_details` holds the text as well.
            text_field="" if "reasoning_details" in message else self.reasoning_field,
            message=_encoded(message),
            tool_calls=of_calls if any(of_calls) else (),
        )
        return Seal(chat_fields=fields) if fields.ListFields() else None


def _merge_field(pieces: list[Any]) -> object:
    """Merges the streamed deltas of one field. List items are joined; for any other type the last value wins."""
    if not all(isinstance(piece, list) for piece in pieces):
        return pieces[-1]
    items: list[list[_Json]] = []
    for part in (part for piece in pieces for part in piece):
        if items and _continues(items[-1][-1], part):
            items[-1].append(part)
        else:
            items.append([part])
    return list(map(_merge_item, items))


def _continues(last: _Json, part: _Json) -> bool:
    """Returns whether a delta continues the previous list item. An item that has its signature is complete."""
    is_open = not last.get("signature") and any(isinstance(last.get(key), str) for key in STREAMED_KEYS)
    return is_open and all(last.get(key) == part.get(key) for key in ("type", "index"))


def _merge_item(parts: list[_Json]) -> _Json:
    item = parts[0] | {key: value for part in parts for key, value in part.items() if value}
    for key in STREAMED_KEYS:
        if isinstance(item.get(key), str):
            earlier, last = "".join(part.get(key) or "" for part in parts[:-1]), parts[-1].get(key) or ""
            # LiteLLM repeats the whole text beside the signature.
            item[key] = last if last == earlier and item.get("signature") else earlier + last
    return item


def _encoded(fields: _Json) -> str:
    return encodable(json.dumps(fields, ensure_ascii=False)) if fields else ""
