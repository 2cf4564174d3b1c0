"""Parses responses from Anthropic's Messages API into session entries and token usage."""

import json
from typing import Any

from wakeline.history.v1.entry_pb2 import ENTRY_KIND_ASSISTANT, ENTRY_KIND_THINKING, ENTRY_KIND_TOOL_CALL, Seal
from wakeline.type.v1.usage_pb2 import Usage
from wakeline_runtime.models.call_types import OnText
from wakeline_runtime.models.stream_reader import Draft, Reader
from wakeline_runtime.models.usage import tokens

_KINDS = {
    "text": ENTRY_KIND_ASSISTANT,
    "thinking": ENTRY_KIND_THINKING,
    "redacted_thinking": ENTRY_KIND_THINKING,
    "tool_use": ENTRY_KIND_TOOL_CALL,
}
# Any other reason, such as `max_tokens`, `refusal` or `pause_turn`, leaves the reply unfinished.
_FINISHED = ("end_turn", "tool_use", "stop_sequence")


class MessagesReader(Reader):
    def __init__(self, on_text: OnText) -> None:
        super().__init__(on_text)
        self._blocks: dict[object, Draft] = {}
        # Each tool call's initial input, which is used if no JSON deltas follow.
        self._inputs: list[tuple[Draft, object]] = []
        self._reported: dict[str, object] = {}
        self._has_final_output = False

    def _read(self, event: dict[str, Any]) -> None:
        match event.get("type"):
            case "content_block_delta":
                if block := self._blocks.get(event["index"]):
                    self._add_to_block(block, event["delta"])
            case "content_block_start":
                self._start(event["index"], event["content_block"])
            case "message_start":
                self._merge_usage(event["message"].get("usage"))
            case "message_delta":
                self._merge_usage(event.get("usage"))
                self._has_final_output |= bool(tokens(event, "usage", "output_tokens"))
                self._finish(event["delta"])
            case "message_stop":
                self.has_stream_ended = True

    def _read_response(self, response: dict[str, Any]) -> None:
        for index, block in enumerate(response["content"]):
            self._start(index, block)
        self._read({"type": "message_delta", "delta": response, "usage": response.get("usage")})

    def _start(self, index: object, start: dict[str, Any]) -> None:
        if not (kind := _KINDS.get(start["type"])):
            return
        block = self._blocks[index] = self._begin(kind)
        # From here on the model may be generating hidden reasoning, which is billed.
        self._has_output = True
        if kind == ENTRY_KIND_TOOL_CALL:
            block.call_id, block.name = start.get("id") or "", start.get("name") or ""
            self._inputs.append((block, start.get("input") or {}))
        elif data := start.get("data"):
            self._count(data)
            block.seal = Seal(redacted_data=data)
        else:
            self._add_to_block(block, start)

    def _add_to_block(self, block: Draft, delta: dict[str, Any]) -> None:
        self._add(block, delta.get("text") or delta.get("thinking") or delta.get("partial_json"))
        if signature := delta.get("signature"):
            self._count(signature)
            block.seal = Seal(signature=signature)

    def _finish(self, delta: dict[str, Any]) -> None:
        if not (reason := delta.get("stop_reason")):
            return
        self._is_cut_off = is_cut_off = reason not in _FINISHED
        if reason == "refusal":
            details = delta.get("stop_details") or {}
            self._refusal = str(details.get("explanation") or details.get("category") or "")
        for call, given in self._inputs:
            # Do not let a call that was truncated before its arguments look like a call with no arguments.
            if not call.pieces and not (is_cut_off and call is self._drafts[-1]):
                self._add(call, json.dumps(given, ensure_ascii=False))

    def _merge_usage(self, usage: dict[str, object] | None) -> None:
        """Merges a usage report. Counts are cumulative, so a later value replaces an earlier one."""
        self._reported |= {name: count for name, count in (usage or {}).items() if count is not None}
        self._service_tier = "fast" if self._reported.get("speed") == "fast" else self._reported.get("service_tier")

    def _usage(self) -> Usage:
        usage = Usage(
            input=tokens(self._reported, "input_tokens"),
            output=tokens(self._reported, "output_tokens"),
            cached=tokens(self._reported, "cache_read_input_tokens"),
            cache_write=tokens(self._reported, "cache_creation_input_tokens"),
            reasoning=tokens(self._reported, "output_tokens_details", "thinking_tokens"),
        )
        if one_hour := tokens(self._reported, "cache_creation", "ephemeral_1h_input_tokens"):
            usage.cache_write_1h = min(one_hour.value, usage.cache_write.value)
        if usage.input.known:
            # Anthropic's `input_tokens` leaves out what was read from the cache or written to it.
            usage.input.value += usage.cached.value + usage.cache_write.value
        if usage.output.known:
            usage.output.complete = self._has_final_output
        return usage
