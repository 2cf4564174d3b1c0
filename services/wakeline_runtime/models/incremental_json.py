"""Decodes and encodes the JSON of a conversation that grows, at the cost of only its new messages."""

import json
from collections.abc import Mapping
from typing import Any

_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))
_END_OF_LAST_LIST = "]}"


class IncrementalJson:
    """Remembers its last input, to reuse what the next one shares with it. Results never depend on that memory.

    Decoded objects are shared between results, so nobody may modify them.
    """

    def __init__(self) -> None:
        self._text = ""
        self._fields: dict[str, Any] = {}
        # The last body's list items with their encodings, by `id`. Holding an item keeps its id from being reused.
        self._encoded: dict[int, tuple[object, bytes]] = {}

    def decode(self, text: str) -> Mapping[str, Any]:
        """Parses a JSON object. If it only extends the list that ended the last one, just the new items are parsed."""
        start = self._text.removesuffix(_END_OF_LAST_LIST)
        if start != self._text and text.startswith(start) and text.startswith(",", len(start)):
            name, items = next(reversed(self._fields.items()))
            rest: dict[str, Any] = json.loads(f"{{{json.dumps(name)}:[{text[len(start) + 1 :]}")
            self._fields = self._fields | rest | {name: items + rest[name]}
        else:
            self._fields = dict(json.loads(text))
        self._text = text
        return self._fields

    def encode(self, body: Mapping[str, Any]) -> bytes:
        """Encodes a model request as the exact bytes that are sent, and whose digest is stored."""
        earlier, self._encoded = self._encoded, {}
        fields = []
        for name, value in body.items():
            if isinstance(value, list):
                items = [earlier.get(id(item)) or (item, _encode(item)) for item in value]
                self._encoded.update(zip(map(id, value), items, strict=True))
                fields.append(b"%b:[%b]" % (_encode(name), b",".join([encoded for _, encoded in items])))
            else:
                fields.append(b"%b:%b" % (_encode(name), _encode(value)))
        return b"{%b}" % b",".join(fields)


def encode_body(body: Mapping[str, Any]) -> bytes:
    return IncrementalJson().encode(body)


def _encode(value: object) -> bytes:
    # A lone surrogate has no UTF-8 encoding. Its Python escape is also a valid JSON escape.
    return _ENCODER.encode(value).encode(errors="backslashreplace")
