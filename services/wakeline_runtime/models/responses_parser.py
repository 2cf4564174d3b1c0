"""Parses responses from OpenAI's Responses API into session entries and token usage."""

from typing import Any

from wakeline.history.v1.entry_pb2 import ENTRY_KIND_ASSISTANT, ENTRY_KIND_THINKING, ENTRY_KIND_TOOL_CALL, Seal
from wakeline.type.v1.usage_pb2 import Usage
from wakeline_runtime.models.call_types import OnText
from wakeline_runtime.models.stream_reader import Draft, Reader, as_text
from wakeline_runtime.models.usage import openai_usage

_KINDS = {"reasoning": ENTRY_KIND_THINKING, "message": ENTRY_KIND_ASSISTANT, "function_call": ENTRY_KIND_TOOL_CALL}
_DELTAS = {
    "response.output_text.delta": ENTRY_KIND_ASSISTANT,
    "response.refusal.delta": ENTRY_KIND_ASSISTANT,
    "response.reasoning_summary_text.delta": ENTRY_KIND_THINKING,
    "response.reasoning_text.delta": ENTRY_KIND_THINKING,
    "response.function_call_arguments.delta": ENTRY_KIND_TOOL_CALL,
}


class ResponsesReader(Reader):
    """Parses a Responses stream. Deltas give live text; each completed item then replaces its deltas."""

    def __init__(self, on_text: OnText) -> None:
        super().__init__(on_text)
        self._items: dict[object, Draft] = {}
        # For items with no unique index: maps the item's id, and the index it reused, to its key in `_items`.
        self._moved: dict[object, object] = {}
        self._reported: object = None

    def _read(self, event: dict[str, Any]) -> None:
        name = event.get("type", "")
        if name in ("response.completed", "response.incomplete", "response.failed"):
            self._finish(event["response"], name.removeprefix("response."))
            return
        index = self._index_of(event)
        if kind := _DELTAS.get(name):
            if index not in self._items:
                self._items[index] = self._begin(kind)
            self._add(self._items[index], event["delta"])
        elif name in ("response.output_item.added", "response.output_item.done"):
            self._take_item(index, event["item"], is_whole=name.endswith("done"))
        elif name == "response.reasoning_summary_part.added" and event.get("summary_index"):
            self._add(self._items[index], "\n\n")

    def _read_response(self, response: dict[str, Any]) -> None:
        self._finish(response, response["status"])

    def _index_of(self, event: dict[str, Any]) -> object:
        """Returns the key of an event's output item. Uses the item id if the server omits or reuses `output_index`."""
        index, item = event.get("output_index"), event.get("item") or {}
        item_id = event.get("item_id") or item.get("id") or item.get("call_id")
        if event.get("type") == "response.output_item.added" and (index is None or index in self._items):
            self._moved[index] = self._moved[item_id] = len(self._items), item_id
        return self._moved.get(item_id, self._moved.get(index, index))

    def _finish(self, response: dict[str, Any], outcome: str) -> None:
        if "failed" in (outcome, response.get("status")):
            raise self.failure(response.get("error") or {})
        # Some servers give an item, or its encrypted content, only here. Others leave items out here.
        output = response.get("output") or []
        if all(index in range(len(output)) for index in self._items):
            for index, item in enumerate(output):
                self._take_item(index, item, is_whole=True)
        self._reported = response.get("usage")
        self._service_tier = response.get("service_tier")
        self._is_cut_off = "incomplete" in (outcome, response.get("status"))
        if (response.get("incomplete_details") or {}).get("reason") == "content_filter":
            self._refusal = self._refusal or ""
        self.has_stream_ended = True

    def _take_item(self, index: object, item: dict[str, Any], *, is_whole: bool) -> None:
        if not (kind := _KINDS.get(item["type"])):
            return
        if index not in self._items:
            self._items[index] = self._begin(kind)
        # The model may have been generating hidden reasoning, which is billed, since the item began.
        self._has_output = True
        draft = self._items[index]
        if draft.kind != kind:
            return
        draft.item_id = item.get("id") or draft.item_id
        draft.call_id = item.get("call_id") or draft.call_id
        draft.name = item.get("name") or draft.name
        draft.phase = item.get("phase") or draft.phase
        # An unfinished item's encrypted content may be partial.
        if is_whole:
            if sealed := item.get("encrypted_content"):
                draft.seal = Seal(encrypted_content=sealed)
            texts = [text for text in _texts(item) if text]
            if any(part.get("refusal") for part in item.get("content") or ()):
                self._refusal = "".join(texts)
            if not (draft.pieces or draft.texts):
                self._add(draft, "\n\n".join(texts))
            draft.texts = texts or draft.texts

    def _usage(self) -> Usage:
        return openai_usage(self._reported, "input_tokens", "output_tokens")


def _texts(item: dict[str, Any]) -> list[str]:
    if item["type"] == "function_call":
        return [as_text(item.get("arguments"))]
    # Open models give their reasoning itself, as content, where OpenAI's give summaries.
    parts = item.get("summary") or item.get("content") or ()
    texts = [part.get("text") or part.get("refusal") or "" for part in parts]
    return texts if item["type"] == "reasoning" else ["".join(texts)]
