"""Stores the segment tree, and finds the path through it that makes up a transcript."""

import uuid
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from wakeline_chassis.database.keyset_pagination import fetch_page
from wakeline_chassis.database.record_mapper import from_row
from wakeline_chassis.database.transaction import Query, Row, Transaction
from wakeline_chassis.paging import Cursor, Page
from wakeline_session_history.domain.errors import TooDeep
from wakeline_session_history.domain.segment_tree import (
    MAX_DEPTH,
    START,
    Checkpoint,
    Segment,
    SegmentRange,
    TranscriptPath,
)
from wakeline_session_history.domain.session import Session
from wakeline_session_history.store.tables import entries, segments, sessions

_DEPTH = Query("SELECT depth FROM segments WHERE tenant_id = :tenant AND segment_id = :segment")
# LIMIT forces one index lookup for each step, whatever the table's statistics say.
_PATH = Query(
    """
    WITH RECURSIVE path AS (
        SELECT segment_id, parent_id, base_position, CAST(:position AS bigint) AS last
        FROM segments WHERE tenant_id = :tenant AND segment_id = :segment
        UNION ALL
        SELECT parent.*, path.base_position FROM path, LATERAL (
            SELECT segment_id, parent_id, base_position FROM segments
            WHERE tenant_id = :tenant AND segment_id = path.parent_id LIMIT 1
        ) AS parent
        WHERE path.base_position >= :down_to
    )
    SELECT segment_id, base_position + 1, last FROM path ORDER BY last
    """
)


class Rewind(NamedTuple):
    earlier_head: Checkpoint
    time: datetime | None
    # The user who rewound the session, or empty if that was its owner.
    user: str


async def depth_after(tx: Transaction, base: Checkpoint) -> int:
    """Returns the depth of a new segment that continues from `base`, or raises `TooDeep`."""
    rows = await tx.fetch(_DEPTH, segment=base.segment_id) if base.position else []
    depth: int = rows[0]["depth"] + 1 if rows else 0
    if depth > MAX_DEPTH:
        raise TooDeep(MAX_DEPTH)
    return depth


async def start(tx: Transaction, session: Session, *, after: Checkpoint = START, depth: int = 0) -> None:
    """Records the segment that `session` now appends to."""
    row = {
        "segment_id": session.segment_id,
        "tree_id": session.tree_id,
        "session_id": session.session_id,
        "parent_id": after.segment_id if after.position else None,
        "base_position": after.position,
        "depth": depth,
    }
    await tx.insert(segments, row)


async def record_rewind(tx: Transaction, session: Session) -> None:
    """Records who rewinds the session and when, on the segment that it is about to leave."""
    user = tx.caller.user_other_than(session.owner)
    this = tx.in_tenant(segments, segment_id=session.segment_id)
    await tx.execute(
        segments.update().where(this).values(rewind_revision=session.revision, rewind_time=tx.now, rewound_by=user)
    )


async def rewinds(tx: Transaction, session: Session, cursor: Cursor) -> Page[Rewind]:
    """Lists a session's rewinds, the latest first. Each segment that it left ends at the head before a rewind."""
    written = tx.in_tenant(entries, segment_id=segments.c.segment_id)
    last_position = sa.select(sa.func.max(entries.c.position)).where(written).scalar_subquery()
    left = (
        sa.select(segments, last_position.label("last_position"), sa.cast(segments.c.segment_id, sa.Text).label("key"))
        .where(tx.in_tenant(segments, tree_id=session.tree_id, session_id=session.session_id))
        .where(segments.c.segment_id != session.segment_id)
        .subquery()
    )
    not_empty = left.select().where(sa.func.coalesce(left.c.last_position, left.c.base_position) > 0)
    order: list[Any] = [left.c.rewind_revision, left.c.key]
    return (await fetch_page(tx, not_empty, cursor, order=order, descending=True)).map(_rewind)


def _rewind(row: Row) -> Rewind:
    # If nothing was appended to the segment, the head was still where the segment began.
    if row.last_position is None:
        return Rewind(Checkpoint(row.parent_id, row.base_position), row.rewind_time, row.rewound_by)
    return Rewind(Checkpoint(row.segment_id, row.last_position), row.rewind_time, row.rewound_by)


async def path(tx: Transaction, session: Session, end: Checkpoint, *, down_to: int = 1) -> TranscriptPath:
    """Returns the path of the transcript that ends at `end`, at least as far back as the position `down_to`."""
    if not end.position:
        return TranscriptPath([])
    if end.segment_id == session.segment_id and max(down_to, 1) > session.base_position:
        return TranscriptPath([SegmentRange(end.segment_id, session.base_position + 1, end.position)])
    rows = await tx.fetch(_PATH, segment=end.segment_id, position=end.position, down_to=down_to)
    return TranscriptPath([SegmentRange._make(row) for row in rows])


async def base_of(tx: Transaction, session: Session) -> Checkpoint:
    """Returns the checkpoint that the session's current segment continues from."""
    this = tx.in_tenant(segments, segment_id=session.segment_id)
    parent_id = (await tx.execute(sa.select(segments.c.parent_id).where(this))).scalar_one()
    return Checkpoint(parent_id, session.base_position) if parent_id else START


async def inherits(tx: Transaction, session: Session, checkpoint: Checkpoint) -> bool:
    return (await path(tx, session, session.source_checkpoint, down_to=checkpoint.position)).contains(checkpoint)


async def of_tree(tx: Transaction, tree_id: uuid.UUID) -> list[Segment]:
    """Reads a tree's segments in one statement, so that a fork and its source's deletion are seen in commit order."""
    writer = tx.in_tenant(sessions, session_id=segments.c.session_id)
    is_live = sa.select(sessions.c.delete_time.is_(None)).where(writer).scalar_subquery()
    rows = await tx.all(sa.select(segments, is_live.label("is_live")).where(tx.in_tenant(segments, tree_id=tree_id)))
    return [from_row(Segment, row) for row in rows]


async def record_cut(tx: Transaction, segment_id: uuid.UUID, kept_position: int) -> None:
    this = tx.in_tenant(segments, segment_id=segment_id)
    change = segments.update().values(kept_position=kept_position) if kept_position else segments.delete()
    await tx.execute(change.where(this))
