"""The head: a summary of a transcript at its last entry, so that an append need not read earlier entries."""

import uuid
from collections.abc import Sequence
from typing import NamedTuple, Self

from wakeline._entry_text_and_media import text_of
from wakeline.history.v1 import entry_pb2
from wakeline.history.v1.entry_pb2 import Entry, Part, ToolCall
from wakeline.history.v1.session_pb2 import SessionPreview
from wakeline_chassis.entry_validation import MAX_OPEN_CALLS
from wakeline_session_history.domain.errors import TooManyOpenCalls
from wakeline_session_history.domain.segment_tree import START, Checkpoint
from wakeline_session_history.domain.truncation import shorten

# A code point has at most four bytes, so this also keeps a preview within 1,024 of them.
PREVIEW_CHARACTERS = 256
NOT_EXECUTED = "not executed after branch checkpoint"


class OpenCall(NamedTuple):
    position: int
    call_id: str
    name: str
    turn_id: str
    input_id: str

    @classmethod
    def of(cls, call: Entry) -> Self:
        return cls(call.position, call.tool_call.call_id, call.tool_call.name, call.turn_id, call.input_id)

    def not_executed(self) -> Entry:
        return Entry(
            entry_id=uuid.uuid4().hex,
            kind=entry_pb2.ENTRY_KIND_TOOL_RESULT,
            tool_call=ToolCall(call_id=self.call_id, failed=True),
            parts=[Part(text=NOT_EXECUTED)],
        )


class Preview(NamedTuple):
    position: int = 0
    text: str = ""
    truncated: bool = False

    @classmethod
    def of(cls, entry: Entry) -> Self:
        whole = text_of(entry)
        text = shorten(whole, characters=PREVIEW_CHARACTERS)
        return cls(entry.position, text, len(text) < len(whole))


class Head(NamedTuple):
    checkpoint: Checkpoint = START
    entry_count: int = 0
    preview: Preview = Preview()
    summary_position: int = 0
    open_calls: Sequence[OpenCall] = ()

    @property
    def position(self) -> int:
        return self.checkpoint.position

    def preview_message(self) -> SessionPreview:
        return SessionPreview(text=self.preview.text, truncated=self.preview.truncated, entry_count=self.entry_count)

    def advance(self, entry: Entry, segment_id: uuid.UUID) -> "Head":
        """Sets the entry's position, fills in a tool result's fields from its call, and returns the new head."""
        checkpoint = Checkpoint(segment_id, self.position + 1)
        entry.position, entry.checkpoint_id = checkpoint.position, str(checkpoint)
        counts = entry.kind != entry_pb2.ENTRY_KIND_CONTINUATION
        head = Head(checkpoint, self.entry_count + counts, self.preview, self.summary_position, self.open_calls)
        match entry.kind:
            case entry_pb2.ENTRY_KIND_USER if (preview := Preview.of(entry)).text:
                return head._replace(preview=preview)
            case entry_pb2.ENTRY_KIND_SUMMARY:
                return head._replace(summary_position=entry.position)
            case entry_pb2.ENTRY_KIND_TOOL_CALL:
                if len(self.open_calls) >= MAX_OPEN_CALLS:
                    raise TooManyOpenCalls(MAX_OPEN_CALLS)
                return head._replace(open_calls=(*self.open_calls, OpenCall.of(entry)))
            case entry_pb2.ENTRY_KIND_TOOL_RESULT if call := self._answered_by(entry.tool_call.call_id):
                entry.tool_call.call_position, entry.tool_call.call_turn_id = call.position, call.turn_id
                entry.tool_call.name = entry.tool_call.name or call.name
                entry.turn_id, entry.input_id = entry.turn_id or call.turn_id, entry.input_id or call.input_id
                return head._replace(open_calls=tuple(other for other in self.open_calls if other is not call))
        return head

    def _answered_by(self, call_id: str) -> OpenCall | None:
        """Finds the open call that a result answers. If ids repeat, it takes the first of the latest calls."""
        found, following = None, 0
        for call in reversed(self.open_calls):
            if found and call.position != following - 1:
                break
            if call.call_id == call_id:
                found = call
            following = call.position
        return found
