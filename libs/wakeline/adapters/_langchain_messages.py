"""Converts LangChain's messages to transcript entries and back, and recognizes a message that is already stored."""

import base64
import copy
import json
import pickle
from collections import defaultdict
from collections.abc import Container
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ChatMessage, HumanMessage, SystemMessage, ToolMessage
from langgraph.checkpoint.serde.base import SerializerProtocol

from wakeline.adapters._message_entries import Document, EntryBuilder, Key, to_document
from wakeline.adapters._transcript import StoredMessage, Transcript
from wakeline.history.v1 import entry_pb2
from wakeline.history.v1.entry_pb2 import Entry

FORMAT = "langgraph"

_CLASSES: dict[str, type[BaseMessage]] = {
    "human": HumanMessage,
    "ai": AIMessage,
    "system": SystemMessage,
    "tool": ToolMessage,
    "chat": ChatMessage,
}
_ROLES = {
    "assistant": entry_pb2.ENTRY_KIND_ASSISTANT,
    "system": entry_pb2.ENTRY_KIND_SYSTEM,
    "developer": entry_pb2.ENTRY_KIND_SYSTEM,
}
_DEFAULTS = {
    kind: {
        name: field.get_default(call_default_factory=True)
        for name, field in cls.model_fields.items()
        if not field.is_required() and name != "type"
    }
    for kind, cls in _CLASSES.items()
}
# In the document of a message that JSON cannot hold, the message without its content, as the serializer wrote it.
_PACKED = "$packed"


def pack(serde: SerializerProtocol, value: Any) -> bytes:
    kind, data = serde.dumps_typed(value)
    return b"%b\0%b" % (kind.encode(), data)


def unpack(serde: SerializerProtocol, packed: bytes) -> Any:
    kind, _, data = packed.partition(b"\0")
    return serde.loads_typed((kind.decode(), data))


class _Decoded:
    """A stored message, kept so that copying it and comparing with it cost microseconds."""

    def __init__(self, document: Document) -> None:
        self._document = document
        self.key = _key(document.get("id"), document.get("content"))
        self._plain: BaseMessage | None = None
        if _PACKED not in document:
            # Pydantic takes ten times as long if it has to find the defaults itself.
            self._plain = _CLASSES[document["type"]].model_construct(**_DEFAULTS[document["type"]] | document)
            self._pickled = pickle.dumps(self._plain)

    def new_message(self, serde: SerializerProtocol) -> Any:
        """Builds a fresh LangChain message from the stored one, because a graph may change a message in place."""
        if self._plain:
            return pickle.loads(self._pickled)  # noqa: S301
        document = copy.deepcopy(self._document)
        message = unpack(serde, base64.b64decode(document[_PACKED]))
        content = {"content": document["content"]} if "content" in document else {}
        # The serializer gives a dictionary for a class that it may not import.
        return message.model_copy(update=content) if isinstance(message, BaseMessage) else message | content

    def equals(self, message: BaseMessage, serde: SerializerProtocol) -> bool:
        if (plain := self._plain) is None:
            return _to_document(message, serde) == self._document
        try:
            return (
                type(message) is type(plain)
                and message.__dict__ == plain.__dict__
                and message.__pydantic_extra__ == plain.__pydantic_extra__
            )
        except ValueError:  # The message holds an array, which refuses to be compared.
            return False


class MessageIndex:
    """Finds a transcript's messages by id, or by text if they have none. It follows the transcript as that grows."""

    def __init__(self) -> None:
        self._by_key = defaultdict[object, list[StoredMessage]](list)
        self._count = 0
        self._last: StoredMessage | None = None

    def follow(self, transcript: Transcript) -> None:
        messages = transcript.messages
        if self._count > len(messages) or (self._count and messages[self._count - 1] is not self._last):
            self._by_key.clear()
            self._count = 0
        for stored in messages[self._count :]:
            if not stored.is_foreign:
                self._by_key[_decoded(stored).key].append(stored)
        self._count, self._last = len(messages), messages[-1] if messages else None

    def find(self, message: BaseMessage, serde: SerializerProtocol, taken: Container[object]) -> StoredMessage | None:
        """Returns an equal message. Without ids, saying the same twice makes two messages, so `taken` is skipped."""
        for stored in self._by_key.get(message.id or _key(None, message.content), ()):
            if (message.id or stored not in taken) and stored.decoded.equals(message, serde):
                return stored
        return None

    def with_id(self, message_id: str | None) -> StoredMessage | None:
        found = self._by_key.get(message_id) if message_id else None
        return found[0] if found else None


def id_of(stored: StoredMessage) -> object:
    return None if stored.is_foreign else _decoded(stored).key


def to_message(stored: StoredMessage, serde: SerializerProtocol) -> Any:
    return _decoded(stored).new_message(serde)


def to_entries(message: BaseMessage, serde: SerializerProtocol, run_id: str) -> list[Entry]:
    document, metadata = _to_document(message, serde), message.response_metadata
    builder = EntryBuilder(document, provider=metadata.get("model_provider"), model=metadata.get("model_name"))
    if isinstance(message, ToolMessage):
        builder.begin_result(message.tool_call_id, message.name, failed=message.status == "error")
    content, kind = document.get("content"), _kind(message)
    if isinstance(content, list):
        for index, block in enumerate(content):
            _add_block(builder, kind, block, ("content", index))
    elif content:
        builder.continue_or_begin(kind)
        builder.add_content("content")
    for name in ("tool_calls", "invalid_tool_calls"):
        for index, call in enumerate(document.get(name, ()) if isinstance(message, AIMessage) else ()):
            builder.begin_call(call.get("id"), call.get("name"))
            builder.add_arguments(name, index, "args")
    return builder.finish(FORMAT, run_id)


def _add_block(builder: EntryBuilder, kind: entry_pb2.EntryKind.ValueType, block: Any, path: tuple[Key, ...]) -> None:
    """Adds a content block in LangChain's, OpenAI's or Anthropic's form. Any other stays in the envelope."""
    match block:
        case {"type": "thinking" | "reasoning" as name} if kind == entry_pb2.ENTRY_KIND_ASSISTANT:
            builder.begin(entry_pb2.ENTRY_KIND_THINKING)
            builder.add_content(*path, name)
            builder.add_signature(*path, "signature")
        case str() | {"text": str()}:
            builder.continue_or_begin(kind)
            builder.add_content(*path, *(() if isinstance(block, str) else ("text",)))
        case {"base64": str()}:
            builder.continue_or_begin(kind)
            builder.add_base64(*path, "base64", media_type=block.get("mime_type"))
        case {"source": {"type": "base64"} as source}:
            builder.continue_or_begin(kind)
            builder.add_base64(*path, "source", "data", media_type=source.get("media_type"))
        case {"image_url": {"url": str()}}:
            builder.continue_or_begin(kind)
            builder.add_url(*path, "image_url", "url")
        case {"type": "image" | "audio" | "video" | "file", "url": str()}:
            builder.continue_or_begin(kind)
            builder.add_url(*path, "url", media_type=block.get("mime_type"))


def _kind(message: BaseMessage) -> entry_pb2.EntryKind.ValueType:
    match message:
        case ToolMessage():
            return entry_pb2.ENTRY_KIND_TOOL_RESULT
        case AIMessage():
            return entry_pb2.ENTRY_KIND_ASSISTANT
        case SystemMessage():
            return entry_pb2.ENTRY_KIND_SYSTEM
    return _ROLES.get(getattr(message, "role", ""), entry_pb2.ENTRY_KIND_USER)


def _to_document(message: BaseMessage, serde: SerializerProtocol) -> Document:
    fields = dict(message)
    if type(message) is _CLASSES.get(message.type) and (document := _as_json(fields)) is not None:
        defaults = _DEFAULTS[message.type]
        return {name: value for name, value in document.items() if name not in defaults or value != defaults[name]}
    shown = (_as_json({name: fields[name]}) for name in ("id", "content", "tool_calls") if name in fields)
    document = {name: value for each in shown for name, value in (each or {}).items()}
    rest = message.model_copy(update={"content": ""}) if "content" in document else message
    return document | {_PACKED: base64.b64encode(pack(serde, rest)).decode()}


def _as_json(fields: Document) -> Document | None:
    """Returns a deep copy of the fields, or None if JSON would not give them back equal."""
    try:
        document: Document = json.loads(json.dumps(fields, allow_nan=False))
    except (TypeError, ValueError):
        return None
    return document if document == fields else None


def _key(message_id: str | None, content: object) -> object:
    return message_id or (content if isinstance(content, str) else None,)


def _decoded(stored: StoredMessage) -> _Decoded:
    if stored.decoded is None:
        stored.decoded = _Decoded(to_document(stored.entries))
    decoded: _Decoded = stored.decoded
    return decoded
