"""Converts Pydantic AI's messages to transcript entries and back, without loss."""

import json
from collections.abc import Sequence
from datetime import UTC
from typing import Any

from pydantic_ai import messages as parts
from pydantic_ai.messages import ModelMessage, ModelMessagesTypeAdapter, ModelRequest, ModelResponse

from wakeline._entry_text_and_media import text_of
from wakeline.adapters._message_entries import EntryBuilder, Key, to_document
from wakeline.adapters._transcript import StoredMessage
from wakeline.history.v1 import entry_pb2
from wakeline.history.v1.entry_pb2 import Entry

FORMAT = "pydantic-ai"

_KINDS = {
    "system-prompt": entry_pb2.ENTRY_KIND_SYSTEM,
    "user-prompt": entry_pb2.ENTRY_KIND_USER,
    "retry-prompt": entry_pb2.ENTRY_KIND_USER,
    "retry-feedback": entry_pb2.ENTRY_KIND_USER,
    "text": entry_pb2.ENTRY_KIND_ASSISTANT,
    "file": entry_pb2.ENTRY_KIND_ASSISTANT,
    "thinking": entry_pb2.ENTRY_KIND_THINKING,
}
_UNSHOWN_KINDS = (entry_pb2.ENTRY_KIND_OPAQUE, entry_pb2.ENTRY_KIND_THINKING, entry_pb2.ENTRY_KIND_CONTINUATION)


def to_entries(message: ModelMessage, run_id: str) -> list[Entry]:
    (document,) = json.loads(ModelMessagesTypeAdapter.dump_json([message]))
    builder = EntryBuilder(document, provider=document.get("provider_name"), model=document.get("model_name"))
    for index, part in enumerate(document["parts"]):
        _add_part(builder, part, ("parts", index))
    return builder.finish(FORMAT, run_id)


def is_message(stored: StoredMessage) -> bool:
    """Returns False for another writer's entry that has no message form."""
    return not (stored.is_foreign and stored.entries[0].kind in _UNSHOWN_KINDS)


def to_messages(stored: Sequence[StoredMessage]) -> list[ModelMessage]:
    """Returns new messages, which their caller may change."""
    for each in stored:
        if each.decoded is None and each.is_foreign:
            each.decoded = ModelMessagesTypeAdapter.dump_json([_foreign(each.entries[0])])[1:-1].decode()
        elif each.decoded is None:
            each.decoded = json.dumps(to_document(each.entries))
    return ModelMessagesTypeAdapter.validate_json(f"[{','.join(each.decoded for each in stored)}]")


def _add_part(builder: EntryBuilder, part: dict[str, Any], path: tuple[Key, ...]) -> None:
    """Adds a part's entry. What a provider's own tools did, and parts of other kinds, stay in the envelope."""
    kind = part["part_kind"]
    if kind == "tool-call":
        builder.begin_call(part["tool_call_id"], part["tool_name"])
        builder.add_arguments(*path, "args")
    elif kind == "tool-return" or (kind == "retry-prompt" and part["tool_name"]):
        builder.begin_result(part["tool_call_id"], part["tool_name"], failed=part.get("outcome") != "success")
        builder.add_content(*path, "content")
    elif kind == "speech":
        builder.begin(entry_pb2.ENTRY_KIND_USER if part["speaker"] == "user" else entry_pb2.ENTRY_KIND_ASSISTANT)
        builder.add_content(*path, "transcript")
        _add_item(builder, part["audio"], (*path, "audio"))
    elif kind == "compaction" and part["content"]:
        builder.begin(entry_pb2.ENTRY_KIND_SUMMARY)
        builder.add_content(*path, "content")
    elif kind in _KINDS:
        builder.begin(_KINDS[kind])
        if kind == "user-prompt" and isinstance(part["content"], list):
            for index, item in enumerate(part["content"]):
                _add_item(builder, item, (*path, "content", index))
        elif kind == "file":
            _add_item(builder, part["content"], (*path, "content"))
        else:
            builder.add_content(*path, "content")
        if kind == "thinking" and part["provider_name"] == "anthropic" and part["content"]:
            builder.add_signature(*path, "signature")


def _add_item(builder: EntryBuilder, item: Any, path: tuple[Key, ...]) -> None:
    match item:
        case str():
            builder.add_content(*path)
        case {"content": str()}:
            builder.add_content(*path, "content")
        case {"kind": "binary"}:
            builder.add_base64(*path, "data", media_type=item["media_type"])
        case {"url": str()}:
            builder.add_url(*path, "url", media_type=item.get("media_type"))


def _foreign(entry: Entry) -> ModelMessage:
    text, call, time = text_of(entry), entry.tool_call, entry.create_time.ToDatetime(UTC)
    match entry.kind:
        case entry_pb2.ENTRY_KIND_ASSISTANT:
            return ModelResponse([parts.TextPart(text)], timestamp=time)
        case entry_pb2.ENTRY_KIND_TOOL_CALL:
            return ModelResponse([parts.ToolCallPart(call.name, text or None, call.call_id)], timestamp=time)
        case entry_pb2.ENTRY_KIND_TOOL_RESULT:
            result = parts.ToolReturnPart(
                call.name, text, call.call_id, timestamp=time, outcome="failed" if call.failed else "success"
            )
            return ModelRequest([result])
        case entry_pb2.ENTRY_KIND_SYSTEM:
            return ModelRequest([parts.SystemPromptPart(text, timestamp=time)])
    media = [part.media for part in entry.parts if part.media.data]
    files = [parts.BinaryContent(each.data, media_type=each.media_type) for each in media]
    return ModelRequest([parts.UserPromptPart([text, *files] if files else text, timestamp=time)])
