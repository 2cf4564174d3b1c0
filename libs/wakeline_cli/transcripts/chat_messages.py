"""Chat Completions messages as entries. Raises `ValueError` for one whose content could not be kept."""

import base64
import json
from collections.abc import Iterator
from typing import Any

from wakeline.history import media
from wakeline.history.v1 import entry_pb2
from wakeline.history.v1.entry_pb2 import Entry, Media, Part, ToolCall

_KINDS = {
    "system": entry_pb2.ENTRY_KIND_SYSTEM,
    "developer": entry_pb2.ENTRY_KIND_SYSTEM,
    "user": entry_pb2.ENTRY_KIND_USER,
    "assistant": entry_pb2.ENTRY_KIND_ASSISTANT,
    "tool": entry_pb2.ENTRY_KIND_TOOL_RESULT,
}
_CONVERTED = {"role", "content", "refusal", "tool_calls", "tool_call_id", "reasoning_content"}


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
    said = Entry(kind=_KINDS[role], parts=[*_parts(message.get("content")), *_parts(message.get("refusal"))])
    if role == "tool":
        said.tool_call.call_id = _string(message, "tool_call_id")
    if not isinstance(listed := message.get("tool_calls") or [], list):
        raise ValueError("tool_calls must be a list")
    calls = list(map(_call, listed))
    entries = [said, *calls] if message.get("content") or message.get("refusal") or not calls else calls
    if others := {key: value for key, value in message.items() if key not in _CONVERTED and value not in (None, [])}:
        entries[0].parts.add(envelope=json.dumps(["chat_completions", others]))
    if reasoning := message.get("reasoning_content"):
        entries.insert(0, Entry(kind=entry_pb2.ENTRY_KIND_THINKING, parts=_parts(reasoning)))
    return entries


def _call(call: Any) -> Entry:
    function = _object(call, "function")
    arguments = function.get("arguments")
    text = json.dumps(arguments, ensure_ascii=False) if isinstance(arguments, dict) else _string(function, "arguments")
    tool_call = ToolCall(call_id=_string(call, "id"), name=_string(function, "name"))
    return Entry(kind=entry_pb2.ENTRY_KIND_TOOL_CALL, tool_call=tool_call, parts=[Part(json=text)])


def _parts(content: Any) -> Iterator[Part]:
    if isinstance(content, str):
        yield Part(text=content)
    elif isinstance(content, list):
        yield from map(_part, content)
    elif content is not None:
        raise ValueError("content must be a string or a list of parts")


def _part(part: Any) -> Part:
    match kind := _string(part, "type"):
        case "text" | "refusal":
            return Part(text=_string(part, kind))
        case "image_url":
            return Part(media=_media(_string(_object(part, kind), "url")))
        case "file":
            file = _object(part, kind)
            found = _media(_string(file, "file_data"))
            found.file_name = _string(file, "filename") if file.get("filename") else ""
            return Part(media=found)
        case "input_audio":
            audio = _object(part, kind)
            data = base64.b64decode(_string(audio, "data"), validate=True)
            return Part(media=Media(media_type=f"audio/{_string(audio, 'format')}", data=data))
    raise ValueError(f"{kind[:40]!r} is no Chat Completions content part")


def _media(url: str) -> Media:
    found = media.from_url(url)
    if found is None:
        raise ValueError("media must be an http(s) URL or a base64 data: URL")
    return found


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
