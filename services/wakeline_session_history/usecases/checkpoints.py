"""Finds the checkpoints that a session reaches, and the head that it would have there."""

from wakeline._entries import inline_content
from wakeline.history.v1.entry_pb2 import Entry
from wakeline_chassis.database.transaction import Transaction
from wakeline_session_history.domain.errors import CheckpointNotFound
from wakeline_session_history.domain.head import PREVIEW_CHARACTERS, Head, OpenCall, Preview
from wakeline_session_history.domain.large_content import TEXT_KINDS, ContentId
from wakeline_session_history.domain.segment_tree import Checkpoint
from wakeline_session_history.domain.session import Session
from wakeline_session_history.store import chunks, entries, segments


async def named(tx: Transaction, session: Session, checkpoint_id: str) -> Checkpoint:
    """An empty id names the head."""
    checkpoint = Checkpoint.parse(checkpoint_id) if checkpoint_id else session.head.checkpoint
    if not await reaches(tx, session, checkpoint):
        raise CheckpointNotFound
    return checkpoint


async def at_position(tx: Transaction, session: Session, position: int) -> Checkpoint:
    return (await segments.path(tx, session, session.head.checkpoint, down_to=position)).at(position)


async def reaches(tx: Transaction, session: Session, checkpoint: Checkpoint) -> bool:
    """A session reaches what it wrote and what it inherited, but not what its source or its siblings went on to."""
    if checkpoint == session.head.checkpoint:
        return True
    if checkpoint.segment_id == session.segment_id:
        return session.base_position < checkpoint.position <= session.head.position
    mark = await entries.mark(tx, checkpoint)
    if mark is None:
        return False
    return mark.session_id == session.session_id or await segments.inherits(tx, session, checkpoint)


async def head_at(tx: Transaction, session: Session, checkpoint: Checkpoint) -> Head:
    """Reads only the latest user text and the open calls, however long the transcript is."""
    if checkpoint == session.head.checkpoint:
        return session.head
    if not checkpoint.position:
        return Head()
    mark = await entries.mark(tx, checkpoint)
    if mark is None:
        raise CheckpointNotFound
    wanted = sorted({*mark.open_positions, mark.preview_position} - {0})
    path = await segments.path(tx, session, checkpoint, down_to=min(wanted, default=checkpoint.position))
    preview, calls = Preview(), []
    while wanted:
        found = await entries.at(tx, [path.at(position) for position in wanted])
        if not found:
            raise CheckpointNotFound
        for entry in found:
            if entry.position == mark.preview_position:
                preview = await _preview(tx, entry)
            else:
                calls.append(OpenCall.of(entry))
        wanted = wanted[len(found) :]
    return Head(checkpoint, mark.entry_count, preview, mark.summary_position, tuple(calls))


async def _preview(tx: Transaction, entry: Entry) -> Preview:
    characters = 0
    for part in entry.parts:
        if part.reference.kind in TEXT_KINDS and characters <= PREVIEW_CHARACTERS:
            inline_content(part, await chunks.beginning(tx, ContentId.parse(part.reference.content_id), 0))
        characters += len(part.text or part.json)
    return Preview.of(entry)
