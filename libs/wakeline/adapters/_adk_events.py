"""Converts Google ADK's events to transcript entries and back, without loss."""

import copy
from typing import Any

from google.adk.events import Event

from wakeline._chat_messages import parsed
from wakeline._entry_text_and_media import text_of
from wakeline.adapters._message_entries import Document, EntryBuilder, id_or_empty, to_document
from wakeline.adapters._transcript import StoredMessage
from wakeline.history.v1 import entry_pb2
from wakeline.history.v1.entry_pb2 import Entry

FORMAT = "adk"

_READ_ONCE = object()


def to_entries(event: Event, run_id: str) -> list[Entry]:
    document = event.model_dump(mode="json", exclude_none=True)
    content = document.get("content", {})
    is_user = content.get("role", event.author) == "user"
    builder = EntryBuilder(document, model=event.model_version)
    for index, part in enumerate(content.get("parts", ())):
        path = "content", "parts", index
        if (call := part.get("function_call")) is not None:
            builder.begin_call(call.get("id"), call.get("name"))
            builder.add_arguments(*path, "function_call", "args")
        elif (result := part.get("function_response")) is not None:
            builder.begin_result(result.get("id"), result.get("name"), failed="error" in result.get("response", ()))
            builder.add_content(*path, "function_response", "response")
        elif part.keys() & {"text", "inline_data", "file_data"}:
            said = entry_pb2.ENTRY_KIND_USER if is_user else entry_pb2.ENTRY_KIND_ASSISTANT
            builder.continue_or_begin(entry_pb2.ENTRY_KIND_THINKING if part.get("thought") else said)
            builder.add_content(*path, "text")
            builder.add_base64(*path, "inline_data", "data", media_type=part.get("inline_data", {}).get("mime_type"))
            builder.add_url(*path, "file_data", "file_uri", media_type=part.get("file_data", {}).get("mime_type"))
    entries = builder.finish(FORMAT, run_id)
    for entry in entries:
        entry.turn_id = id_or_empty(event.invocation_id)
    return entries


def to_event(message: StoredMessage) -> Event | None:
    """Returns a new event, which its caller may change, or None for another writer's entry that has no event form."""
    if isinstance(message.decoded, Event):
        return copy.deepcopy(message.decoded)
    document = _foreign(message.entries[0]) if message.is_foreign else to_document(message.entries)
    event = Event.model_validate(document) if document else None
    # A copy is kept only from the second read on, so that a session that is read once does not pay for it.
    message.decoded = _READ_ONCE if message.decoded is None else copy.deepcopy(event)
    return event


def _foreign(entry: Entry) -> Document:
    text, tool = text_of(entry), {"id": entry.tool_call.call_id, "name": entry.tool_call.name}
    parts: list[dict[str, Any]]
    match entry.kind:
        case entry_pb2.ENTRY_KIND_USER | entry_pb2.ENTRY_KIND_SUMMARY | entry_pb2.ENTRY_KIND_ASSISTANT:
            media = [part.media for part in entry.parts if part.media.data]
            parts = [{"text": text}] if text or not media else []
            parts += [{"inline_data": {"mime_type": each.media_type, "data": each.data}} for each in media]
        case entry_pb2.ENTRY_KIND_TOOL_CALL:
            parts = [{"function_call": {**tool, "args": _as_object(text, "arguments")}}]
        case entry_pb2.ENTRY_KIND_TOOL_RESULT:
            response = _as_object(text, "error" if entry.tool_call.failed else "result")
            parts = [{"function_response": {**tool, "response": response}}]
        case _:
            return {}
    is_model = entry.kind in (entry_pb2.ENTRY_KIND_ASSISTANT, entry_pb2.ENTRY_KIND_TOOL_CALL)
    return {
        "id": entry.entry_id,
        "invocation_id": entry.turn_id,
        "author": "model" if is_model else "user",
        "timestamp": entry.create_time.ToMicroseconds() / 1e6,
        "content": {"role": "model" if is_model else "user", "parts": parts},
    }


def _as_object(text: str, key: str) -> dict[str, Any]:
    return value if isinstance(value := parsed(text), dict) else {key: text}
