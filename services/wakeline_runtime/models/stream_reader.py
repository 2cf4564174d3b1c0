"""The base class for parsing streamed model responses into session entries, with limits on their size."""

import json
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from wakeline._ids_and_utf8 import encodable, is_id, is_name, is_observable
from wakeline.history.v1.entry_pb2 import (
    ENTRY_KIND_ASSISTANT,
    ENTRY_KIND_THINKING,
    ENTRY_KIND_TOOL_CALL,
    Entry,
    EntryKind,
    Part,
    Seal,
)
from wakeline.type.v1.usage_pb2 import Usage
from wakeline_runtime.models import error_classifier
from wakeline_runtime.models.call_types import OnText, Reply
from wakeline_runtime.models.model_failure import ModelFailure
from wakeline_runtime.models.thinking_tags import ThinkingSplitter, split_thinking

# These limits keep a reply well within what one session append accepts.
MAX_REPLY_CHARS = 4 * 2**20
MAX_ENTRIES = 512
MAX_PARTS = 512


@dataclass(slots=True)
class Draft:
    """A session entry that is still being assembled from streamed deltas."""

    kind: EntryKind.ValueType
    pieces: list[str] = field(default_factory=list)
    # The complete text parts, if the provider has sent them. They replace `pieces`.
    texts: list[str] = field(default_factory=list)
    seal: Seal | None = None
    call_id: str = ""
    name: str = ""
    item_id: str = ""
    phase: str = ""
    splitter: ThinkingSplitter = field(default_factory=ThinkingSplitter)

    @property
    def is_empty(self) -> bool:
        # An item with an id is kept, because the provider rejects the preceding reasoning item without it.
        return not (self.kind == ENTRY_KIND_TOOL_CALL or self.pieces or self.texts or self.seal or self.item_id)

    def entries(self) -> Iterator[Entry]:
        """Yields the finished entry, preceded by a thinking entry if its text starts with reasoning in tags."""
        texts = self.texts or ["".join(self.pieces)]
        if self.kind == ENTRY_KIND_ASSISTANT:
            thinking, answer = split_thinking("".join(texts))
            if thinking:
                yield Entry(kind=ENTRY_KIND_THINKING, parts=[Part(text=encodable(thinking))])
            texts = [answer]
            if not (answer or self.item_id):
                return
        yield self._entry(list(map(encodable, texts)))

    def _entry(self, texts: list[str]) -> Entry:
        entry = Entry(kind=self.kind)
        if self.kind == ENTRY_KIND_TOOL_CALL:
            entry.parts.add(json="".join(texts))
            entry.tool_call.call_id = self.call_id if is_id(self.call_id) else f"call_{uuid.uuid4().hex}"
            entry.tool_call.name = self.name if is_id(self.name) else "unnamed"
        elif self.seal:
            entry.parts.extend([*(Part(text=text) for text in texts if text), Part(seal=self.seal)])
        else:
            entry.parts.extend(Part(text=text) for text in texts)
        if is_id(self.item_id):
            entry.provenance.item_id = self.item_id
        if is_name(self.phase):
            entry.provenance.phase = self.phase
        return entry


class Reader(ABC):
    def __init__(self, on_text: OnText) -> None:
        # True once the stream's last event has been read.
        self.has_stream_ended = False
        # None until the provider sends a finish reason. A stream that ends without one was interrupted.
        self._is_cut_off: bool | None = None
        self._refusal: str | None = None
        self._service_tier: object = None
        self._drafts: list[Draft] = []
        self._on_text = on_text
        self._chars = 0
        self._has_output = False

    @property
    def is_finished(self) -> bool:
        """Whether the provider has sent the reply's finish reason. Token usage may still follow."""
        return self._is_cut_off is not None

    def feed_event(self, data: str) -> None:
        if data.startswith("[DONE]"):
            self.has_stream_ended = True
        elif event := self._checked(json.loads(data)):
            self._read(event)

    def feed_response(self, body: str) -> None:
        """Parses a complete JSON response, from a server that ignored the `stream` option."""
        self._read_response(self._checked(json.loads(body)))
        self.has_stream_ended = True

    def failure(self, error: object) -> ModelFailure:
        return error_classifier.from_event(error, is_before_output=not self._has_output)

    def reply(self) -> Reply:
        for draft in self._drafts:
            self._stream(draft.splitter.finish())
        entries = [entry for draft in self._drafts if not draft.is_empty for entry in draft.entries()]
        too_large = sum(entry.ByteSize() for entry in entries) > 4 * MAX_REPLY_CHARS
        if self._is_cut_off is None or too_large or any(len(entry.parts) > MAX_PARTS for entry in entries):
            raise error_classifier.broken_response()
        if all(entry.kind == ENTRY_KIND_THINKING for entry in entries):
            # Otherwise the transcript would look as if the model had not answered yet.
            entries.append(Entry(kind=ENTRY_KIND_ASSISTANT, parts=[Part(text="")]))
        tier = self._service_tier if isinstance(self._service_tier, str) and is_observable(self._service_tier) else ""
        return Reply(entries, self._usage(), self._is_cut_off, self._refusal and encodable(self._refusal), tier)

    @abstractmethod
    def _read(self, event: dict[str, Any]) -> None: ...

    @abstractmethod
    def _read_response(self, response: dict[str, Any]) -> None: ...

    @abstractmethod
    def _usage(self) -> Usage: ...

    def _checked(self, event: Any) -> Any:
        """Returns the event, or raises `ModelFailure` if it is an error. Gemini wraps its errors in a list."""
        if isinstance(event, list) or (event and error_classifier.is_error(event)):
            raise self.failure(event)
        return event

    def _begin(self, kind: EntryKind.ValueType) -> Draft:
        if len(self._drafts) >= MAX_ENTRIES:
            raise error_classifier.broken_response()
        self._drafts.append(Draft(kind))
        return self._drafts[-1]

    def _add(self, draft: Draft, piece: str | None) -> None:
        if piece:
            self._count(piece)
            self._has_output = True
            draft.pieces.append(piece)
            if draft.kind == ENTRY_KIND_ASSISTANT:
                self._stream(draft.splitter.feed(piece))
            elif draft.kind == ENTRY_KIND_THINKING:
                self._stream([(piece, True)])

    def _stream(self, parts: Iterable[tuple[str, bool]]) -> None:
        for text, is_thinking in parts:
            if text:
                self._on_text(encodable(text), is_thinking)

    def _count(self, text: str) -> None:
        self._chars += len(text)
        if self._chars > MAX_REPLY_CHARS:
            raise error_classifier.broken_response()


def as_text(arguments: object) -> str:
    """Returns tool call arguments as a JSON string. Some servers send an object where the API specifies a string."""
    if arguments is None or isinstance(arguments, str):
        return arguments or ""
    return json.dumps(arguments, ensure_ascii=False)
