"""The window, which is the part of a transcript that a rendering uses, and the size limits on it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from wakeline.history.v1 import entry_pb2
from wakeline.history.v1.entry_pb2 import Entry
from wakeline.history.v1.service_pb2 import RenderContextRequest

MAX_BYTES = 32 * 2**20
MAX_ENTRIES = 20_000
# At most this many of the latest system entries before the window are kept.
MAX_EARLIER_INSTRUCTIONS = 64
FROM_THE_MODEL = (entry_pb2.ENTRY_KIND_THINKING, entry_pb2.ENTRY_KIND_ASSISTANT, entry_pb2.ENTRY_KIND_TOOL_CALL)

_RESULT_BYTES = 2**20
# Chat Completions takes 10,485,760 characters in a message.
_TEXT_BYTES = 8 * 2**20
_SHORTEST_CUT = 64


@dataclass(frozen=True, slots=True)
class Limits:
    """Size limits for a rendering. They depend only on the request, so truncation is stable as a transcript grows."""

    total_bytes: int
    entries: int
    text_bytes: int
    result_bytes: int
    # The limits were lowered to fit the budget, so they differ from those of earlier renderings.
    is_tightened: bool = False

    @classmethod
    def of(cls, request: RenderContextRequest) -> Self:
        total = request.max_bytes or MAX_BYTES
        result = request.max_result_bytes or min(_RESULT_BYTES, total // 4)
        return cls(total, request.max_entries or MAX_ENTRIES, min(_TEXT_BYTES, total), min(result, total))

    def for_text_of(self, entry: Entry) -> int:
        return self.result_bytes if entry.kind == entry_pb2.ENTRY_KIND_TOOL_RESULT else self.text_bytes

    def tightened(self) -> Self | None:
        text = self.text_bytes * 2 // 3
        if text < _SHORTEST_CUT:
            return None
        return replace(self, text_bytes=text, result_bytes=min(self.result_bytes, text), is_tightened=True)


@dataclass(frozen=True, slots=True)
class Window:
    # The system entries before `entries`, in order.
    instructions: Sequence[Entry]
    summary: Entry | None
    # Consecutive entries, ending at the checkpoint.
    entries: Sequence[Entry]

    @property
    def summarized(self) -> int:
        return summary_end(self.summary)

    @property
    def drops_oldest(self) -> bool:
        """Whether the window omits older entries that the summary does not cover."""
        return bool(self.entries) and self.entries[0].position > self.summarized + 1

    def starts(self) -> list[int]:
        """Returns the indexes at which the window can start without separating an answer from its tool results."""
        entries = self.entries
        return [0, *(index for index in range(1, len(entries)) if can_begin(entries[index], after=entries[index - 1]))]

    def starting_at(self, index: int) -> Self:
        passed = [entry for entry in self.entries[:index] if entry.kind == entry_pb2.ENTRY_KIND_SYSTEM]
        instructions = [*self.instructions, *passed][-MAX_EARLIER_INSTRUCTIONS:]
        return replace(self, instructions=instructions, entries=self.entries[index:])


def summary_end(summary: Entry | None) -> int:
    return 0 if summary is None else summary.summary_end_position or summary.position - 1


def can_begin(entry: Entry, *, after: Entry) -> bool:
    if entry.kind in FROM_THE_MODEL:
        return after.kind not in FROM_THE_MODEL
    return entry.kind in (entry_pb2.ENTRY_KIND_USER, entry_pb2.ENTRY_KIND_CONTINUATION)
