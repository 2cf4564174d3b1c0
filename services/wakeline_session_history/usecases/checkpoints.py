"""Resolves checkpoint ids and positions for a session, and rebuilds its head at a checkpoint."""

from wakeline._entry_text_and_media import inline_content
from wakeline.history.v1.entry_pb2 import Entry
from wakeline_chassis.database.transaction import Transaction
from wakeline_session_history.domain.errors import CheckpointNotFound
from wakeline_session_history.domain.head_summary import PREVIEW_CHARACTERS, Head, OpenCall, Preview
from wakeline_session_history.domain.large_content import TEXT_KINDS, ContentId
from wakeline_session_history.domain.segment_tree import Checkpoint, SegmentRange
from wakeline_session_history.domain.session import Session
from wakeline_session_history.domain.state_rules import StateAt
from wakeline_session_history.store import entries, segments


async def resolve(tx: Transaction, session: Session, checkpoint_id: str) -> Checkpoint:
    """Parses a checkpoint id, and checks that the session reaches it. An empty id means the session's head."""
    checkpoint = Checkpoint.parse(checkpoint_id) if checkpoint_id else session.head.checkpoint
    if not await is_reachable(tx, session, checkpoint):
        raise CheckpointNotFound
    return checkpoint


async def at_position(tx: Transaction, session: Session, position: int) -> Checkpoint:
    return (await segments.path(tx, session, session.head.checkpoint, down_to=position)).at(position)


async def state_at(tx: Transaction, session: Session, checkpoint: Checkpoint) -> StateAt:
    ranges = list((await segments.path(tx, session, checkpoint)).ranges)
    if checkpoint == session.head.checkpoint and checkpoint.segment_id != session.segment_id:
        # The current segment has no entries yet, and so is on no path. It may have state.
        ranges.append(SegmentRange(session.segment_id, checkpoint.position + 1, checkpoint.position))
    return StateAt(session.session_id, ranges)


async def is_reachable(tx: Transaction, session: Session, checkpoint: Checkpoint) -> bool:
    """Returns whether the session wrote or inherited a checkpoint. Its source's later entries are not reachable."""
    if checkpoint == session.head.checkpoint:
        return True
    if checkpoint.segment_id == session.segment_id:
        return session.base_position < checkpoint.position <= session.head.position
    snapshot = await entries.head_snapshot(tx, checkpoint)
    if snapshot is None:
        return False
    return snapshot.session_id == session.session_id or await segments.inherits(tx, session, checkpoint)


async def head_at(tx: Transaction, session: Session, checkpoint: Checkpoint) -> Head:
    """Rebuilds the head at a checkpoint. It reads only the latest user text and the open calls, not the transcript."""
    if checkpoint == session.head.checkpoint:
        return session.head
    if not checkpoint.position:
        return Head()
    snapshot = await entries.head_snapshot(tx, checkpoint)
    if snapshot is None:
        raise CheckpointNotFound
    wanted = sorted({*snapshot.open_positions, snapshot.preview_position} - {0})
    path = await segments.path(tx, session, checkpoint, down_to=min(wanted, default=checkpoint.position))
    preview, calls = Preview(), []
    while wanted:
        found = await entries.at(tx, [path.at(position) for position in wanted])
        if not found:
            raise CheckpointNotFound
        for entry in found:
            if entry.position == snapshot.preview_position:
                preview = await _preview(tx, entry)
            else:
                calls.append(OpenCall.of(entry))
        wanted = wanted[len(found) :]
    return Head(checkpoint, snapshot.entry_count, preview, snapshot.summary_position, tuple(calls))


async def _preview(tx: Transaction, entry: Entry) -> Preview:
    characters = 0
    for part in entry.parts:
        if part.reference.kind in TEXT_KINDS and characters <= PREVIEW_CHARACTERS:
            inline_content(part, await entries.read_content_prefix(tx, ContentId.parse(part.reference.content_id), 0))
        characters += len(part.text or part.json)
    return Preview.of(entry)
