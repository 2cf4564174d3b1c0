"""Stores a framework's message, given as a JSON document, as ordinary entries, and rebuilds the document exactly.

A message becomes one entry for each thing that it says or does, such as a text and two tool calls. Texts, arguments
and media move out of the document into parts, so nothing is stored twice. The last entry's envelope holds
`[format, number of entries, slots, what is left of the document]`. Each part has a slot: its encoding and its path.
"""

import base64
import binascii
import json
from collections.abc import Callable, Sequence
from typing import Any

from wakeline._entry_text_and_media import media_from_url, media_to_url, new_entry_id
from wakeline._ids_and_utf8 import encodable, is_id, is_name
from wakeline.history.v1 import entry_pb2
from wakeline.history.v1.entry_pb2 import Entry, Media, Part, Seal

Document = dict[str, Any]
Key = str | int

# One part of an entry is left for the envelope.
_MAX_PARTS = 999
_compact = json.JSONEncoder(separators=(",", ":")).encode
_readable = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False).encode

# How each encoding gets the document's value back from a part.
_VALUES: dict[str, Callable[[Part], Any]] = {
    "text": lambda part: part.text or part.json,
    "json": lambda part: json.loads(part.json),
    "url": lambda part: media_to_url(part.media),
    "base64": lambda part: base64.b64encode(part.media.data).decode(),
    "base64url": lambda part: base64.urlsafe_b64encode(part.media.data).decode(),
    "signature": lambda part: part.seal.signature,
}


class EntryBuilder:
    """Builds the entries of one message. It takes over the document, and removes what it moves into parts."""

    def __init__(self, document: Document, *, provider: object = "", model: object = "") -> None:
        self._document = document
        self._provenance = {"provider": id_or_empty(provider), "model": id_or_empty(model)}
        self._entries: list[Entry] = []
        self._slots: list[list[Key]] = []

    def begin(self, kind: entry_pb2.EntryKind.ValueType) -> None:
        """Starts an entry, which gets the parts that are added next."""
        entry = Entry(entry_id=new_entry_id(), kind=kind)
        if any(self._provenance.values()) and kind != entry_pb2.ENTRY_KIND_TOOL_RESULT:
            entry.provenance.MergeFrom(entry_pb2.Provenance(**self._provenance))
        self._entries.append(entry)

    def continue_or_begin(self, kind: entry_pb2.EntryKind.ValueType) -> None:
        if not (self._entries and self._entries[-1].kind == kind):
            self.begin(kind)

    def begin_call(self, call_id: object, name: object) -> None:
        self._begin_tool(entry_pb2.ENTRY_KIND_TOOL_CALL, call_id, name)

    def begin_result(self, call_id: object, name: object, *, failed: bool = False) -> None:
        self._begin_tool(entry_pb2.ENTRY_KIND_TOOL_RESULT, call_id, name).failed = failed

    def add_content(self, *path: Key) -> None:
        """Adds the value at this path: a string as text, and anything else as JSON."""
        if isinstance(value := self._at(path), str):
            self._add("text", path, Part(text=encodable(value)))
        elif value is not None:
            self._add("json", path, Part(json=encodable(_readable(value))))

    def add_arguments(self, *path: Key) -> None:
        """Adds a tool call's arguments, which are either an object or the text that a model wrote."""
        if isinstance(value := self._at(path), str):
            self._add("text", path, Part(json=encodable(value)))
        else:
            self.add_content(*path)

    def add_url(self, *path: Key, media_type: object = "") -> None:
        if isinstance(value := self._at(path), str) and (media := media_from_url(value)):
            media.media_type = media.media_type or _media_type(media_type, "")
            self._add("url", path, Part(media=media))

    def add_base64(self, *path: Key, media_type: object) -> None:
        if not isinstance(value := self._at(path), str):
            return
        try:
            data = base64.urlsafe_b64decode(value)
        except (binascii.Error, ValueError):
            return
        media = Media(media_type=_media_type(media_type, "application/octet-stream"), data=data)
        self._add("base64url" if "-" in value or "_" in value else "base64", path, Part(media=media))

    def add_signature(self, *path: Key) -> None:
        """Adds Anthropic's signature to a thinking entry."""
        if isinstance(value := self._at(path), str) and value:
            self._add("signature", path, Part(seal=Seal(signature=encodable(value))))

    def finish(self, form: str, run_id: str) -> list[Entry]:
        """Returns the entries. A message with nothing to show or render is one opaque entry."""
        if not self._entries:
            self.begin(entry_pb2.ENTRY_KIND_OPAQUE)
        self._entries[-1].parts.add(envelope=_compact([form, len(self._entries), self._slots, self._document]))
        for entry in self._entries:
            entry.run_id = run_id
        return self._entries

    def _begin_tool(self, kind: entry_pb2.EntryKind.ValueType, call_id: object, name: object) -> entry_pb2.ToolCall:
        self.begin(kind)
        call = self._entries[-1].tool_call
        # A result without a name gets its call's. Gemini gives calls no id, and pairs them with results by name.
        call.name = id_or_empty(name) or ("unnamed" if kind == entry_pb2.ENTRY_KIND_TOOL_CALL else "")
        call.call_id = id_or_empty(call_id) or call.name or "unnamed"
        return call

    def _add(self, encoding: str, path: Sequence[Key], part: Part) -> None:
        if len(parts := self._entries[-1].parts) == _MAX_PARTS:
            return
        parts.append(part)
        # A part that cannot hold its value exactly is only for display, and the value stays in the document.
        if is_exact := _VALUES[encoding](part) == self._at(path):
            self._at(path[:-1])[path[-1]] = None
        self._slots.append([encoding, *path] if is_exact else [])

    def _at(self, path: Sequence[Key]) -> Any:
        found: Any = self._document
        for key in path:
            found = found[key] if isinstance(key, int) else found.get(key) if isinstance(found, dict) else None
        return found


def entry_count(form: str, entry: Entry) -> int:
    """Returns how many entries make up the message that this one ends, or 0 if it ends no message of this format."""
    envelope, prefix = entry.parts[-1].envelope if entry.parts else "", f'["{form}",'
    if not envelope.startswith(prefix):
        return 0
    count = envelope[len(prefix) : len(prefix) + 10].partition(",")[0]
    return int(count) if count.isascii() and count.isdecimal() else 0


def to_document(entries: Sequence[Entry]) -> Document:
    *parts, envelope = [part for entry in entries for part in entry.parts]
    _, _, slots, document = json.loads(envelope.envelope)
    for slot, part in zip(slots, parts, strict=True):
        if slot:
            holder = document
            for key in slot[1:-1]:
                holder = holder[key]
            holder[slot[-1]] = _VALUES[slot[0]](part)
    return dict(document)


def id_or_empty(value: object) -> str:
    return value if isinstance(value, str) and is_id(value) else ""


def _media_type(value: object, default: str) -> str:
    """Returns a media type without its parameters, such as the `;rate=16000` of raw audio."""
    bare = value.partition(";")[0] if isinstance(value, str) else ""
    return bare if is_name(bare) else default
