"""Validates new entries, assigns their positions, and recognizes a repeated append."""

import hashlib
import uuid
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from google.protobuf.message import Message

from wakeline.history.v1.entry_pb2 import Entry
from wakeline_chassis import entry_validation
from wakeline_chassis.errors import InvalidArgument
from wakeline_chassis.protobuf_conversion import digest, set_time
from wakeline_session_history.domain.errors import EntryExists
from wakeline_session_history.domain.head_summary import Head
from wakeline_session_history.domain.large_content import Chunk, move_out_large_parts
from wakeline_session_history.domain.segment_tree import Checkpoint
from wakeline_session_history.domain.session import Session


class NewEntry(NamedTuple):
    # The entry as the writer sent it, without the output-only fields.
    sent: Entry
    digest: bytes


class PlacedEntry(NamedTuple):
    """An entry, its position, and the transcript's summary after it. A fork or a rewind resumes from that summary."""

    tree_id: uuid.UUID
    entry: Entry
    digest: bytes
    head: Head
    chunks: Sequence[Chunk]


class EntryUse(NamedTuple):
    """Where an entry id was written before, and the digest of that entry."""

    session_id: str
    checkpoint: Checkpoint
    digest: bytes


def validate(entries: Sequence[Entry], *, may_name_writer: bool = False) -> list[NewEntry]:
    accepted: dict[str, NewEntry] = {}
    for index, entry in enumerate(entries):
        if entry.entry_id in accepted:
            raise InvalidArgument({f"entries[{index}].entry_id": "is repeated in this request"})
        for field, fault in entry_validation.faults(entry):
            raise InvalidArgument({f"entries[{index}].{field}": fault})
        entry.position, entry.checkpoint_id = 0, ""
        if not may_name_writer:
            entry.written_by = ""
        if entry.HasField("tool_call"):
            entry.tool_call.call_position, entry.tool_call.call_turn_id = 0, ""
        accepted[entry.entry_id] = NewEntry(entry, digest(entry))
    return list(accepted.values())


def bind(entries: Sequence[NewEntry], others: Sequence[Message]) -> list[NewEntry]:
    """Makes what else an append writes a part of its first entry's digest, so that a repeat must match that too."""
    if not (entries and others):
        return list(entries)
    first, *rest = entries
    combined = hashlib.sha256(first.digest + b"".join(map(digest, others))).digest()[: len(first.digest)]
    return [first._replace(digest=combined), *rest]


def assign_positions(
    session: Session, entries: Sequence[NewEntry], now: datetime, writer: str = ""
) -> list[PlacedEntry]:
    """Positions entries after the session's head. `writer` is the appending user, unless that is the owner."""
    placed, head = [], session.head
    for index, new in enumerate(entries):
        if new.sent.summary_end_position > head.position:
            raise InvalidArgument({f"entries[{index}].summary_end_position": "must be before the summary"})
        entry = Entry()
        entry.CopyFrom(new.sent)
        entry.written_by = entry.written_by or writer
        head = head.advance(entry, session.segment_id)
        if not entry.HasField("create_time"):
            set_time(entry.create_time, now)
        placed.append(
            PlacedEntry(session.tree_id, entry, new.digest, head, move_out_large_parts(entry, head.checkpoint))
        )
    return placed


def find_repeat(session: Session, entries: Sequence[NewEntry], written: Mapping[str, EntryUse]) -> Checkpoint | None:
    """Returns the checkpoint of an identical earlier append, or None. `written` holds its ids that are already used."""
    if not written:
        return None
    segment_id, first = min(found.checkpoint for found in written.values())
    for position, new in enumerate(entries, first):
        if written.get(new.sent.entry_id) != EntryUse(session.session_id, Checkpoint(segment_id, position), new.digest):
            raise EntryExists
    return Checkpoint(segment_id, first + len(entries) - 1)
