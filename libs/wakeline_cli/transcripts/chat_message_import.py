"""Converts the messages of Chat Completions and Anthropic Messages to entries.

A field that no part can hold goes into the entry's envelope. Content that cannot be converted raises `ValueError`.
"""

import base64
import json
from collections.abc import Collection, Iterator
from typing import Any

from wakeline._entry_text_and_media import media_from_url
from wakeline.history.v1 import entry_pb2
from wakeline.history.v1.entry_pb2 import Entry, Media, Part, Seal, ToolCall

_KINDS = {
    "system": entry_pb2.ENTRY_KIND_SYSTEM,
    "developer": entry_pb2.ENTRY_KIND_SYSTEM,
    "user": entry_pb2.ENTRY_KIND_USER,
    "assistant": entry_pb2.ENTRY_KIND_ASSISTANT,
    "tool": entry_pb2.ENTRY_KIND_TOOL_RESULT,
}
_CONVERTED = {"role", "content", "refusal", "tool_calls", "tool_call_id", "reasoning_content"}
# The keys under which a request's body may hold its system prompt.
_SYSTEM_KEYS = ("system", "instructions")


def system_entries(request: dict[str, Any]) -> list[Entry]:
    prompts = [request[key] for key in _SYSTEM_KEYS if request.get(key) not in (None, "", [])]
    return [Entry(kind=entry_pb2.ENTRY_KIND_SYSTEM, parts=_parts(prompt)) for prompt in prompts]


def request_envelope(request: dict[str, Any]) -> list[Part]:
    """Returns an envelope part with a request's other fields, such as the model and the tools."""
    return _envelope("request", _other_fields(request, {"messages", *_SYSTEM_KEYS}))


def entries_of(message: dict[str, Any]) -> list[Entry]:
    role = message["role"]
    if not isinstance(role, str) or role not in _KINDS:
        raise ValueError(f"the role must be one of {', '.join(_KINDS)}")
    if message.get("function_call"):
        raise ValueError("function_call is not supported. Use tool_calls")
    if role != "assistant" and (message.get("content") is None or message.get("tool_calls")):
        raise ValueError(f"a {role} message needs content, and can have no tool_calls")
    if not message.keys() & {"content", "refusal", "tool_calls", "reasoning_content", "audio"}:
        raise ValueError("an assistant message needs content or tool_calls")
    if not isinstance(calls := message.get("tool_calls") or [], list):
        raise ValueError("tool_calls must be a list")

    empty = Entry(kind=_KINDS[role])
    if role == "tool":
        empty.tool_call.call_id = _string(message, "tool_call_id")
    contents = [message.get("content"), message.get("refusal")]
    entries = [entry for content in contents if content or not calls for entry in _content_entries(content, empty)]
    entries = [*entries, *map(_call, calls)] or [empty]
    others = _other_fields(message, _CONVERTED) | ({"role": role} if role == "developer" else {})
    entries[0].parts.extend(_envelope("chat_completions", others))
    if reasoning := message.get("reasoning_content"):
        entries.insert(0, Entry(kind=entry_pb2.ENTRY_KIND_THINKING, parts=_parts(reasoning)))
    return entries


def _content_entries(content: Any, empty: Entry) -> list[Entry]:
    """Converts content blocks to entries. Adjacent text and media share one; every other block gets its own."""
    entries: list[Entry] = []
    shared = None
    for block in _blocks(content):
        if own := _own_entry(block):
            entries.append(own)
            shared = None
            continue
        if shared is None:
            shared = Entry(kind=empty.kind, tool_call=empty.tool_call if empty.HasField("tool_call") else None)
            entries.append(shared)
        shared.parts.extend(_parts([block]))
    return entries


def _own_entry(block: Any) -> Entry | None:
    match _string(block, "type"):
        case "thinking":
            entry = Entry(kind=entry_pb2.ENTRY_KIND_THINKING, parts=[Part(text=_string(block, "thinking"))])
            if block.get("signature"):
                entry.parts.add(seal=Seal(signature=_string(block, "signature")))
            converted = {"thinking", "signature"}
        case "redacted_thinking":
            seal = Seal(redacted_data=_string(block, "data"))
            entry, converted = Entry(kind=entry_pb2.ENTRY_KIND_THINKING, parts=[Part(seal=seal)]), {"data"}
        case "tool_use":
            entry = _call_entry(_string(block, "id"), _string(block, "name"), _object(block, "input"))
            converted = {"id", "name", "input"}
        case "tool_result":
            call = ToolCall(call_id=_string(block, "tool_use_id"), failed=bool(block.get("is_error")))
            entry = Entry(kind=entry_pb2.ENTRY_KIND_TOOL_RESULT, tool_call=call, parts=_parts(block.get("content")))
            converted = {"tool_use_id", "is_error", "content"}
        case _:
            return None
    entry.parts.extend(_envelope("content_part", _other_fields(block, {"type", *converted})))
    return entry


def _call(call: Any) -> Entry:
    function = _object(call, "function")
    arguments = function["arguments"] if isinstance(function.get("arguments"), dict) else _string(function, "arguments")
    entry = _call_entry(_string(call, "id"), _string(function, "name"), arguments)
    entry.parts.extend(_envelope("tool_call", _other_fields(call, {"id", "type", "function"})))
    return entry


def _call_entry(call_id: str, name: str, arguments: str | dict[str, Any]) -> Entry:
    text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
    call = ToolCall(call_id=call_id, name=name)
    return Entry(kind=entry_pb2.ENTRY_KIND_TOOL_CALL, tool_call=call, parts=[Part(json=text)])


def _blocks(content: Any) -> list[Any]:
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    if content is not None and not isinstance(content, list):
        raise ValueError("content must be a string or a list of parts")
    return content or []


def _parts(content: Any) -> Iterator[Part]:
    for block in _blocks(content):
        yield _part(block)
        others = _other_fields(block, {"type", block["type"], "source"})
        if block["type"] == "image_url":
            others |= _other_fields(block["image_url"], {"url"})
        yield from _envelope("content_part", others)


def _part(block: Any) -> Part:
    match kind := _string(block, "type"):
        case "text" | "refusal":
            return Part(text=_string(block, kind))
        case "image_url":
            return Part(media=_media(_string(_object(block, kind), "url")))
        case "file":
            file = _object(block, kind)
            found = _media(_string(file, "file_data"))
            found.file_name = _string(file, "filename") if file.get("filename") else ""
            return Part(media=found)
        case "input_audio":
            audio = _object(block, kind)
            return _inline_media(f"audio/{_string(audio, 'format')}", audio)
        case "image" | "document":
            return _source(_object(block, "source"), "application/pdf" if kind == "document" else "")
    raise ValueError(f"{kind[:40]!r} is not a content part that can be imported")


def _source(source: dict[str, Any], media_type_of_url: str) -> Part:
    match kind := _string(source, "type"):
        case "base64":
            return _inline_media(_string(source, "media_type"), source)
        case "text":
            return Part(text=_string(source, "data"))
        case "url":
            found = _media(_string(source, "url"))
            found.media_type = found.media_type or media_type_of_url
            return Part(media=found)
    raise ValueError(f"a source of the type {kind[:40]!r} cannot be imported")


def _inline_media(media_type: str, holder: dict[str, Any]) -> Part:
    return Part(media=Media(media_type=media_type, data=base64.b64decode(_string(holder, "data"), validate=True)))


def _media(url: str) -> Media:
    found = media_from_url(url)
    if found is None:
        raise ValueError("media must be an http(s) URL or a base64 data: URL")
    return found


def _other_fields(holder: dict[str, Any], converted: Collection[str]) -> dict[str, Any]:
    return {key: value for key, value in holder.items() if key not in converted and value not in (None, [])}


def _envelope(source: str, fields: dict[str, Any]) -> list[Part]:
    return [Part(envelope=json.dumps([source, fields]))] if fields else []


def _string(holder: Any, key: str) -> str:
    value = holder.get(key) if isinstance(holder, dict) else None
    if not isinstance(value, str):
        raise ValueError(f"expected a string for {key}")
    return value


def _object(holder: Any, key: str) -> dict[str, Any]:
    value = holder.get(key) if isinstance(holder, dict) else None
    if not isinstance(value, dict):
        raise ValueError(f"expected an object for {key}")
    return value
