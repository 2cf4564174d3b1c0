"""What may be appended, and how a repeated append is recognized."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from wakeline.history.v1 import entry_pb2
from wakeline.history.v1.entry_pb2 import Entry
from wakeline_chassis.digest import digest
from wakeline_chassis.errors import InvalidArgument
from wakeline_session_history.domain.errors import EntryExists

_TOOL_KINDS = (entry_pb2.ENTRY_KIND_TOOL_CALL, entry_pb2.ENTRY_KIND_TOOL_RESULT)


@dataclass(frozen=True, slots=True)
class NewEntry:
    entry_id: str
    digest: bytes
    # Without its id, which has a column of its own, and without what the service assigns.
    body: Entry


@dataclass(frozen=True, slots=True)
class Stored:
    position: int
    digest: bytes


def accept(entries: Sequence[Entry]) -> list[NewEntry]:
    accepted: dict[str, NewEntry] = {}
    for index, entry in enumerate(entries):
        field, entry_id = f"entries[{index}]", entry.entry_id
        if entry_id in accepted:
            raise InvalidArgument({f"{field}.entry_id": "is repeated in this request"})
        if entry.HasField("tool_call") != (entry.kind in _TOOL_KINDS):
            raise InvalidArgument({f"{field}.tool_call": "belongs on tool calls and tool results, and no other"})
        for number, part in enumerate(entry.parts):
            if part.WhichOneof("content") in (None, "reference"):
                raise InvalidArgument({f"{field}.parts[{number}]": "must hold its content"})
        entry.ClearField("entry_id")
        entry.ClearField("position")
        entry.ClearField("checkpoint_id")
        entry.ClearField("create_time")
        accepted[entry_id] = NewEntry(entry_id, digest(entry), entry)
    return list(accepted.values())


def repeated_at(entries: Sequence[NewEntry], stored: Mapping[str, Stored]) -> int | None:
    """Where this very append ended before, or None if it is new."""
    if not stored:
        return None
    first = min(found.position for found in stored.values())
    for position, entry in enumerate(entries, first):
        if stored.get(entry.entry_id) != Stored(position, entry.digest):
            raise EntryExists
    return first + len(entries) - 1
