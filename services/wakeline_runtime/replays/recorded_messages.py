"""Converts the messages in a trace or in a recorded run to session entries, and pairs tool calls with their results."""

import re
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from wakeline._chat_messages import Piece, as_text, pieces_of, role_of
from wakeline._ids_and_utf8 import encodable, is_id
from wakeline.history.v1 import entry_pb2
from wakeline.history.v1.entry_pb2 import Entry, Part, ToolCall
from wakeline_runtime.replays import reasons
from wakeline_runtime.replays.reasons import Skipped
from wakeline_runtime.replays.recorded_calls import RecordedCall
from wakeline_runtime.tools.interface import ToolResult
from wakeline_runtime.transcript.entries import instructions_id

_KINDS_BY_ROLE = {
    **dict.fromkeys(("system", "developer"), entry_pb2.ENTRY_KIND_SYSTEM),
    **dict.fromkeys(("user", "human"), entry_pb2.ENTRY_KIND_USER),
    **dict.fromkeys(("assistant", "ai"), entry_pb2.ENTRY_KIND_ASSISTANT),
}
# The turn id of the entries that a replay's session starts with.
_RECORDED = "recorded"
# DSPy's instrumentation records the Python `repr` of a whole request where the prompt belongs.
_PRINTED_REQUEST = re.compile(r"\w+\(model=[^,]*, messages=[(\[]")


class Item(NamedTuple):
    """One piece of a conversation, with the role of its message."""

    role: str
    piece: Piece


def items_of(messages: Iterable[Any]) -> list[Item]:
    """Splits messages into items. Reasoning is left out, because no other model is sent it."""
    items = []
    for message in messages:
        role = role_of(message).lower()
        pieces = [piece for piece in pieces_of(message) if piece.kind != "thinking"]
        if role in ("tool", "function") and all(piece.kind != "tool result" for piece in pieces):
            text = "\n".join(piece.text for piece in pieces)
            pieces = [Piece("tool result", text, call_id=as_text(message.get("tool_call_id")))]
        items += [Item(role, piece) for piece in pieces if role != "reasoning"]
    return items


def to_input(items: Sequence[Item]) -> tuple[list[Entry], list[Part]]:
    """Returns the entries before the conversation's last user message, and that message's parts.

    If it ends otherwise there are no parts, which asks the agent to continue.
    """
    kinds = [_kind(item) for item in items]
    if entry_pb2.ENTRY_KIND_USER not in kinds:
        raise Skipped(reasons.INPUT_NOT_RECORDED)
    if len(items) == 1 and _PRINTED_REQUEST.match(items[0].piece.text):
        raise Skipped(reasons.INPUT_UNREADABLE)
    instructions = [
        item.piece.text for item, kind in zip(items, kinds, strict=True) if kind == entry_pb2.ENTRY_KIND_SYSTEM
    ]
    calls = {result: call for call, result in _pairs(items)}
    entries = []
    for index, ((_, piece), kind) in enumerate(zip(items, kinds, strict=True)):
        entry = Entry(entry_id=f"{_RECORDED}-{index}", kind=kind, turn_id=_RECORDED, parts=[_part(piece.text)])
        if kind == entry_pb2.ENTRY_KIND_TOOL_CALL:
            entry.tool_call.CopyFrom(ToolCall(call_id=f"call_{index}", name=piece.name))
        elif kind == entry_pb2.ENTRY_KIND_TOOL_RESULT:
            entry.tool_call.call_id = f"call_{calls.get(index, index)}"
        if kind != entry_pb2.ENTRY_KIND_SYSTEM:
            entries.append(entry)
    prompt: list[Part] = []
    while entries and entries[-1].kind == entry_pb2.ENTRY_KIND_USER:
        prompt += entries.pop().parts
    if instructions:
        # With this id they count as a profile's instructions, which those of the replay's profile replace.
        first = Entry(entry_id=instructions_id(_RECORDED), kind=entry_pb2.ENTRY_KIND_SYSTEM, turn_id=_RECORDED)
        first.parts.append(_part("\n\n".join(instructions)))
        entries.insert(0, first)
    return entries, prompt[::-1]


def answered_calls(items: Sequence[Item]) -> list[RecordedCall]:
    """Returns the tool calls that have a result among the items, in the order of the calls."""
    found = (
        RecordedCall.parse(items[call].piece.name, items[call].piece.text, ToolResult(items[result].piece.text))
        for call, result in sorted(_pairs(items))
    )
    return [call for call in found if call]


def _pairs(items: Sequence[Item]) -> Iterator[tuple[int, int]]:
    """Yields the indexes of each call and its result.

    A result answers the first open call with its id. Where either lacks an id, any tool name of the result decides.
    """
    # Each call waits in every queue that a result may look in, and stays in the others once it is answered.
    queues, answered = defaultdict[tuple[str, str], deque[int]](deque), set[int]()

    def first_open(queue: deque[int]) -> int | None:
        while queue and queue[0] in answered:
            queue.popleft()
        return queue[0] if queue else None

    for index, (_, piece) in enumerate(items):
        if piece.kind == "tool call":
            own = [("id", piece.call_id)] if piece.call_id else [("no id", piece.name), ("no id", "")]
            for key in (*own, ("any", piece.name), ("any", "")):
                queues[key].append(index)
        elif piece.kind == "tool result":
            keys = [("id", piece.call_id), ("no id", piece.name)] if piece.call_id else [("any", piece.name)]
            if found := [call for key in keys if (call := first_open(queues[key])) is not None]:
                answered.add(min(found))
                yield min(found), index


def _kind(item: Item) -> entry_pb2.EntryKind.ValueType:
    match item.piece.kind:
        case "tool call" if is_id(item.piece.name):
            return entry_pb2.ENTRY_KIND_TOOL_CALL
        case "tool result":
            return entry_pb2.ENTRY_KIND_TOOL_RESULT
        case "text" if item.role in _KINDS_BY_ROLE:
            return _KINDS_BY_ROLE[item.role]
    raise Skipped(reasons.INPUT_UNREADABLE)


def _part(text: str) -> Part:
    return Part(text=encodable(text))
