"""The queries with which search reads entries of any number of sessions. None checks what the caller may see."""

import uuid
from collections.abc import Collection, Sequence

from wakeline.history.v1.entry_pb2 import Entry
from wakeline_chassis.database.transaction import Statement, Transaction
from wakeline_session_history.domain.segment_readers import WrittenSegment
from wakeline_session_history.domain.segment_tree import Checkpoint
from wakeline_session_history.store.entries import ENTRY_BYTES
from wakeline_session_history.store.entry_compression import decompressed

_CHECKPOINTS_AFTER = Statement(
    """
    SELECT segment_id, position FROM entries
    WHERE tenant_id = :tenant AND (segment_id, position) > (CAST(:segment AS uuid), CAST(:position AS bigint))
    ORDER BY segment_id, position LIMIT :limit
    """
)
# A range with an order selects the key.
_BODIES = Statement(
    f"""
    SELECT body FROM (
        SELECT rank, body, sum({ENTRY_BYTES}) OVER (
            ORDER BY rank ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
        ) AS bytes_before
        FROM unnest(CAST(:segments AS uuid[]), CAST(:positions AS bigint[])) WITH ORDINALITY AS wanted (id, at, rank)
        LEFT JOIN LATERAL (
            SELECT body, entry_bytes FROM entries
            WHERE tenant_id = :tenant AND segment_id = wanted.id AND position BETWEEN wanted.at AND wanted.at
            ORDER BY position LIMIT 1
        ) AS entry ON true
    ) AS sized
    WHERE coalesce(bytes_before, 0) < :budget ORDER BY rank
    """  # noqa: S608
)


def _segments_by(key: str) -> Statement:
    # OFFSET 0 and LIMIT force one index lookup for each key, whatever the table's statistics say.
    return Statement(
        f"""
        SELECT segment.*, writer.* FROM unnest(CAST(:ids AS uuid[])) AS wanted (id), LATERAL (
            SELECT segment_id, tree_id, parent_id, base_position, session_id FROM segments
            WHERE tenant_id = :tenant AND {key} = wanted.id OFFSET 0
        ) AS segment, LATERAL (
            SELECT owner, delete_time IS NULL FROM sessions
            WHERE tenant_id = :tenant AND session_id = segment.session_id LIMIT 1
        ) AS writer
        """  # noqa: S608
    )


_SEGMENTS, _SEGMENTS_OF_TREES = _segments_by("segment_id"), _segments_by("tree_id")


async def checkpoints_after(tx: Transaction, last: Checkpoint, limit: int) -> list[Checkpoint]:
    rows = await tx.fetch(_CHECKPOINTS_AFTER, segment=last.segment_id, position=last.position, limit=limit)
    return [Checkpoint._make(row) for row in rows]


async def first_entries(tx: Transaction, checkpoints: Sequence[Checkpoint], max_bytes: int) -> list[Entry | None]:
    """Returns the entries at the first checkpoints, until they pass `max_bytes`. A deleted entry is None."""
    segments, positions = zip(*checkpoints, strict=True)
    rows = await tx.fetch(_BODIES, segments=segments, positions=positions, budget=max_bytes)
    return [None if body is None else Entry.FromString(decompressed(body)) for (body,) in rows]


async def segments(tx: Transaction, segment_ids: Collection[uuid.UUID]) -> list[WrittenSegment]:
    return [WrittenSegment._make(row) for row in await tx.fetch(_SEGMENTS, ids=list(segment_ids))]


async def segments_of_trees(tx: Transaction, tree_ids: Collection[uuid.UUID]) -> list[WrittenSegment]:
    rows = await tx.fetch(_SEGMENTS_OF_TREES, ids=list(tree_ids)) if tree_ids else []
    return [WrittenSegment._make(row) for row in rows]
