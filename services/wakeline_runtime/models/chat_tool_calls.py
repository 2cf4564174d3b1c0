"""Assembles streamed Chat Completions deltas into complete tool calls.

OpenAI gives each call an index, sends its name once and then streams its arguments. Other servers omit or reuse the
index, change the id with each delta, repeat or split the name, or send the arguments more than once.
"""

import json
from dataclasses import dataclass, field
from typing import Any

from wakeline_runtime.models import error_classifier
from wakeline_runtime.models.stream_reader import MAX_ENTRIES, as_text

_STANDARD_FIELDS = ("index", "id", "type", "function")


@dataclass(slots=True)
class ChatCall:
    call_id: str = ""
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    # The server's own additions, such as Gemini's signature.
    fields: dict[str, Any] = field(default_factory=dict)

    @property
    def arguments(self) -> str:
        joined = "".join(self.pieces)
        if len(self.pieces) < 2:
            return joined
        *earlier, last = self.pieces
        # A server may send `{}` as a placeholder, all the arguments so far in each piece, or all of them again.
        repeats = last.startswith((earlier[-1], "".join(earlier)))
        candidates = (joined, joined.removeprefix("{}"), joined.removesuffix("{}"), last if repeats else joined)
        return next(filter(_is_json, candidates), joined)

    @property
    def has_whole_arguments(self) -> bool:
        return bool(self.pieces) and self.pieces[-1].rstrip().endswith("}") and _is_json(self.arguments)

    def is_followed_by(self, call_id: str, name: str, piece: str) -> bool:
        """Returns whether a delta with this call's index starts a new call. Only a delta with a tool name can."""
        if not (name and self.name):
            return False
        opens_arguments = piece.lstrip().startswith("{")
        if call_id and self.call_id and call_id != self.call_id:
            is_in_mid_arguments = name == self.name and self.pieces and not self.has_whole_arguments
            return opens_arguments or not is_in_mid_arguments
        if not self.has_whole_arguments:
            return False
        return name != self.name or (opens_arguments and self.arguments not in (piece, "{}"))


class ChatCalls:
    def __init__(self) -> None:
        self._calls: list[ChatCall] = []
        self._by_index: dict[str, ChatCall] = {}

    def add(self, delta: dict[str, Any]) -> None:
        function = delta.get("function") or {}
        call_id, name, piece = (
            str(delta.get("id") or ""),
            function.get("name") or "",
            as_text(function.get("arguments")),
        )
        call = self._continued(delta.get("index"), call_id, name)
        if call is None or call.is_followed_by(call_id, name, piece):
            if len(self._calls) >= MAX_ENTRIES:
                raise error_classifier.broken_response()
            self._calls.append(call := ChatCall())
        self._by_index[str(delta.get("index"))] = call
        call.call_id = call.call_id or call_id
        call.name = name if name.startswith(call.name) else call.name + name
        call.pieces += filter(None, [piece])
        call.fields |= {key: value for key, value in delta.items() if value and key not in _STANDARD_FIELDS}

    def assembled(self) -> list[ChatCall]:
        """Returns the assembled tool calls, without the duplicates that LocalAI sends under a new index."""
        kept: list[ChatCall] = []
        for call in self._calls:
            duplicate = next(
                (each for each in kept if call.call_id and (each.call_id, each.name) == (call.call_id, call.name)), None
            )
            if duplicate and call.arguments.startswith(duplicate.arguments):
                duplicate.pieces = call.pieces
            elif not (duplicate and duplicate.arguments.startswith(call.arguments)):
                kept.append(call)
        return kept

    def _continued(self, index: object, call_id: str, name: str) -> ChatCall | None:
        """Returns the existing call that a delta appears to continue, or None."""
        with_id = next((call for call in reversed(self._calls) if call.call_id == call_id), None) if call_id else None
        at_index = self._by_index.get(str(index))
        if index is None or not name:
            if at_index and at_index.call_id == call_id:
                return at_index
            # Arguments may come under another index than their call's name did.
            unstarted = self._calls[-1] if self._calls and self._calls[-1].name and not self._calls[-1].pieces else None
            return with_id or at_index or (None if call_id or name else unstarted)
        return at_index


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True
