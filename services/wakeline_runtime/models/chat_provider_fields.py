"""Collects a provider's nonstandard Chat Completions message fields, which later requests must send back."""

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from wakeline._text import encodable
from wakeline.history.v1.entry_pb2 import ChatFields, Seal
from wakeline_runtime.models.chat_tool_calls import ChatCall
from wakeline_runtime.models.dialects import RETURNED_FIELDS, STREAMED_KEYS

_Json = dict[str, Any]


class ProviderFields:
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
