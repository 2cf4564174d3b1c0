"""What may be appended, where it goes, and how a repeated append is recognized."""

import copy
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from wakeline.history.v1.entry_pb2 import Entry
from wakeline_chassis import entry_rules
from wakeline_chassis.errors import InvalidArgument
from wakeline_chassis.protobuf import digest
from wakeline_session_history.domain.errors import EntryExists
from wakeline_session_history.domain.head import Head
from wakeline_session_history.domain.large_content import Chunk, move_out_large_parts
from wakeline_session_history.domain.segment_tree import Checkpoint
from wakeline_session_history.domain.session import Session


class NewEntry(NamedTuple):
    # As the writer sent it, without the fields that are output only.
    sent: Entry
    digest: bytes


@dataclass(frozen=True, slots=True)
class Placed:
    """An entry as it is stored, with the head that it makes: a fork or a rewind to it starts from that."""

    tree_id: uuid.UUID
    entry: Entry
    digest: bytes
    head: Head
    chunks: Sequence[Chunk]


class Written(NamedTuple):
    """An earlier use of an entry id."""

    session_id: str
    checkpoint: Checkpoint
    digest: bytes


def accept(entries: Sequence[Entry], *, may_name_writer: bool = False) -> list[NewEntry]:
    accepted: dict[str, NewEntry] = {}
    for index, entry in enumerate(entries):
        if entry.entry_id in accepted:
            raise InvalidArgument({f"entries[{index}].entry_id": "is repeated in this request"})
        for field, fault in entry_rules.faults(entry):
            raise InvalidArgument({f"entries[{index}].{field}": fault})
        entry.position, entry.checkpoint_id = 0, ""
        if not may_name_writer:
            entry.written_by = ""
        if entry.HasField("tool_call"):
            entry.tool_call.call_position, entry.tool_call.call_turn_id = 0, ""
        accepted[entry.entry_id] = NewEntry(entry, digest(entry))
    return list(accepted.values())


def place(session: Session, entries: Sequence[NewEntry], now: datetime, writer: str = "") -> list[Placed]:
    """`writer` is the user who appends them, if that is not the session's owner."""
    placed, head = [], session.head
    for index, new in enumerate(entries):
        if new.sent.summary_end_position > head.position:
            raise InvalidArgument({f"entries[{index}].summary_end_position": "must be before the summary"})
        entry = copy.copy(new.sent)
        entry.written_by = entry.written_by or writer
        head = head.take(entry, session.segment_id)
        if not entry.HasField("create_time"):
            entry.create_time.FromDatetime(now)
        placed.append(Placed(session.tree_id, entry, new.digest, head, move_out_large_parts(entry, head.checkpoint)))
    return placed


def repeated_at(session: Session, entries: Sequence[NewEntry], written: Mapping[str, Written]) -> Checkpoint | None:
    """Where this very append ended before, or None if it is new. `written` has those of its ids that are in use."""
    if not written:
        return None
    segment_id, first = min(found.checkpoint for found in written.values())
    for position, new in enumerate(entries, first):
        if written.get(new.sent.entry_id) != Written(session.session_id, Checkpoint(segment_id, position), new.digest):
            raise EntryExists
    return Checkpoint(segment_id, first + len(entries) - 1)
