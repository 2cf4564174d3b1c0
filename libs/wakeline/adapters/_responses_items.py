"""Converts OpenAI Responses API items to transcript entries and back, without loss.

An item's texts and media become parts, so that it can be shown and rendered. The rest goes into an envelope part:
the item with nulls in their places, and the path of each. So nothing is stored twice, and no unknown field is lost.
"""

import json
from collections.abc import Iterator
from typing import Any

from wakeline._entry_text_and_media import media_from_url, media_to_url, new_entry_id, text_of
from wakeline._ids_and_utf8 import encodable, is_id, is_name
from wakeline.history.v1 import entry_pb2
from wakeline.history.v1.entry_pb2 import Entry, Part, Seal

Item = dict[str, Any]
_Path = list[str | int]

# This prefix distinguishes these envelopes from another adapter's.
_ENVELOPE = '["responses",'
_MAX_PARTS = 999
_ROLES = {
    "user": entry_pb2.ENTRY_KIND_USER,
    "assistant": entry_pb2.ENTRY_KIND_ASSISTANT,
    "system": entry_pb2.ENTRY_KIND_SYSTEM,
    "developer": entry_pb2.ENTRY_KIND_SYSTEM,
}
_TYPES = {
    "reasoning": entry_pb2.ENTRY_KIND_THINKING,
    "function_call": entry_pb2.ENTRY_KIND_TOOL_CALL,
    "function_call_output": entry_pb2.ENTRY_KIND_TOOL_RESULT,
}
_decode = json.JSONDecoder().raw_decode


class UnfetchedPart(Exception):
    """Raised when a part's content must be fetched first. Checking every part in advance makes reads 25% slower."""


def to_entry(item: Any) -> Entry:
    """Converts an item to an entry. Raises `TypeError` if the item is not JSON-serializable."""
    entry = Entry(entry_id=new_entry_id(), kind=_kind(item))
    if entry.kind == entry_pb2.ENTRY_KIND_OPAQUE:
        entry.parts.add(json=json.dumps(item, separators=(",", ":")))
        entry.parts.add(envelope=f"{_ENVELOPE}null,[]]")
        return entry

    _set_metadata(entry, item)
    paths: list[_Path | None] = []
    for path, value, part in list(_contents(entry, item))[:_MAX_PARTS]:
        entry.parts.append(part)
        # A part that cannot hold its value exactly is only for display, and the value stays in the envelope.
        if is_exact := _value(part) == value:
            item = _without(item, path)
        paths.append(path if is_exact else None)
    entry.parts.add(envelope=json.dumps(["responses", item, paths], separators=(",", ":")))
    return entry


def to_item(entry: Entry) -> Any:
    """Converts an entry to an item, or returns None if it has no item form. May raise `UnfetchedPart`."""
    parts = entry.parts[:]
    envelope = parts[-1].envelope if parts else ""
    if not envelope.startswith(_ENVELOPE):
        if any(part.HasField("reference") for part in parts):
            raise UnfetchedPart
        return _item_without_envelope(entry)
    (_, item, paths), _ = _decode(envelope)
    if item is None:
        return json.loads(_value(parts[0]))
    for index, path in enumerate(paths):
        if path:
            holder = item
            for key in path[:-1]:
                holder = holder[key]
            holder[path[-1]] = parts[index].text or _value(parts[index])
    return item


def _kind(item: Any) -> entry_pb2.EntryKind.ValueType:
    if not isinstance(item, dict):
        return entry_pb2.ENTRY_KIND_OPAQUE
    item_type = item.get("type", "message")
    kind = _ROLES.get(str(item.get("role"))) if item_type == "message" else _TYPES.get(str(item_type))
    needed = {"function_call": ("call_id", "name"), "function_call_output": ("call_id",)}.get(str(item_type), ())
    return kind if kind and all(_id(item.get(key)) for key in needed) else entry_pb2.ENTRY_KIND_OPAQUE


def _set_metadata(entry: Entry, item: Item) -> None:
    if entry.kind in (entry_pb2.ENTRY_KIND_TOOL_CALL, entry_pb2.ENTRY_KIND_TOOL_RESULT):
        entry.tool_call.call_id, entry.tool_call.name = item["call_id"], _id(item.get("name"))
    if item_id := _id(item.get("id")):
        entry.provenance.item_id = item_id
    if isinstance(phase := item.get("phase"), str) and is_name(phase):
        entry.provenance.phase = phase
    if isinstance(provider_data := item.get("provider_data"), dict) and (model := _id(provider_data.get("model"))):
        entry.provenance.model = model


def _contents(entry: Entry, item: Item) -> Iterator[tuple[_Path, str, Part]]:
    match entry.kind:
        case entry_pb2.ENTRY_KIND_TOOL_CALL:
            if isinstance(arguments := item.get("arguments"), str):
                yield ["arguments"], arguments, Part(json=encodable(arguments))
        case entry_pb2.ENTRY_KIND_THINKING:
            yield from _content_parts(item, "summary")
            if isinstance(sealed := item.get("encrypted_content"), str):
                yield ["encrypted_content"], sealed, Part(seal=Seal(encrypted_content=encodable(sealed)))
        case entry_pb2.ENTRY_KIND_TOOL_RESULT:
            yield from _content_parts(item, "output")
        case _:
            yield from _content_parts(item, "content")


def _content_parts(item: Item, key: str) -> Iterator[tuple[_Path, str, Part]]:
    content = item.get(key)
    if isinstance(content, str):
        yield [key], content, Part(text=encodable(content))
    for index, piece in enumerate(content if isinstance(content, list) else ()):
        for field, value in piece.items() if isinstance(piece, dict) else ():
            if not isinstance(value, str):
                continue
            if field in ("text", "refusal"):
                yield [key, index, field], value, Part(text=encodable(value))
            elif field in ("image_url", "file_data") and (found := media_from_url(value)):
                found.file_name = _id(piece.get("filename"))
                yield [key, index, field], value, Part(media=found)


def _value(part: Part) -> str:
    if text := part.text or part.json:
        return text
    if part.HasField("reference"):
        raise UnfetchedPart
    return media_to_url(part.media) if part.HasField("media") else part.seal.encrypted_content


def _without(holder: Any, path: _Path) -> Any:
    """Returns a copy of `holder` with null at `path`. The caller's item is not modified."""
    if not path:
        return None
    changed = holder.copy()
    changed[path[0]] = _without(holder[path[0]], path[1:])
    return changed


def _item_without_envelope(entry: Entry) -> Item | None:
    text, call = text_of(entry), entry.tool_call
    match entry.kind:
        case entry_pb2.ENTRY_KIND_USER if images := [part.media for part in entry.parts if _is_image(part)]:
            shown = [{"type": "input_image", "image_url": media_to_url(image), "detail": "auto"} for image in images]
            return {"role": "user", "content": [{"type": "input_text", "text": text}] * bool(text) + shown}
        case entry_pb2.ENTRY_KIND_USER | entry_pb2.ENTRY_KIND_SUMMARY:
            return {"role": "user", "content": text}
        case entry_pb2.ENTRY_KIND_CONTINUATION:
            return {"role": "user", "content": "Continue."}
        case entry_pb2.ENTRY_KIND_SYSTEM:
            return {"role": "system", "content": text}
        case entry_pb2.ENTRY_KIND_ASSISTANT:
            return {"role": "assistant", "content": text}
        case entry_pb2.ENTRY_KIND_TOOL_CALL:
            return {"type": "function_call", "call_id": call.call_id, "name": call.name, "arguments": text or "{}"}
        case entry_pb2.ENTRY_KIND_TOOL_RESULT:
            return {"type": "function_call_output", "call_id": call.call_id, "output": text}
    return None


def _is_image(part: Part) -> bool:
    return part.HasField("media") and (part.media.media_type or "image/").startswith("image/")


def _id(value: object) -> str:
    return value if isinstance(value, str) and is_id(value) else ""
