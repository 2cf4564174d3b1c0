"""Reads and erases entries. Whoever calls has checked that the session reaches them."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from wakeline.history.v1 import entry_pb2
from wakeline.history.v1.entry_pb2 import Entry
from wakeline.history.v1.service_pb2 import ListEntriesResponse
from wakeline_chassis.database.keyset import MAX_PAGE_BYTES
from wakeline_chassis.database.transaction import Statement, Transaction
from wakeline_session_history.domain.segment_tree import Checkpoint, Span
from wakeline_session_history.store.tables import chunks, entries

# Rows to a statement, so that erasing a long session never meets the statement timeout.
_ERASED_AT_ONCE = {chunks: 200, entries: 5000}


@dataclass(frozen=True, slots=True)
class Mark:
    """Who wrote an entry, and where to find the rest of the head that it made."""

    session_id: str
    entry_count: int
    preview_position: int
    summary_position: int
    open_positions: Sequence[int]


def _reading(direction: str, only: str = "true") -> Statement:
    # Each span is one range of the key. `octet_length` reads a header, so bodies past the budget are not loaded.
    return Statement(
        f"""
        SELECT body FROM (
            SELECT position, body, sum(octet_length(body) + 4) OVER (ORDER BY position {direction} ROWS
                UNBOUNDED PRECEDING) AS page_bytes
            FROM unnest(CAST(:segments AS uuid[]), CAST(:firsts AS bigint[]), CAST(:lasts AS bigint[]))
                AS span (segment_id, first, last), LATERAL (
                SELECT position, body FROM entries
                WHERE tenant_id = :tenant AND segment_id = span.segment_id
                    AND position BETWEEN span.first AND span.last AND {only}
                ORDER BY position {direction} LIMIT :limit
            ) AS entry
        ) AS sized
        WHERE page_bytes <= :budget ORDER BY position {direction} LIMIT :limit
        """  # noqa: S608
    )


_OLDEST_FIRST = _reading("ASC")
_NEWEST_FIRST = _reading("DESC")
_INSTRUCTIONS = _reading("DESC", only=f"kind = {entry_pb2.ENTRY_KIND_SYSTEM}")
# A range with an order, which only the key can serve. Given `=` and a segment that its statistics have not seen,
# the planner takes `entries_by_id` to be as good, and reads all of the tenant's entries.
_MARK = Statement(
    """
    SELECT entry_count, preview_position, summary_position, open_positions,
        (SELECT session_id FROM segments WHERE tenant_id = :tenant AND segment_id = :segment) AS session_id
    FROM entries WHERE tenant_id = :tenant AND segment_id = :segment AND position BETWEEN :position AND :position
    ORDER BY position LIMIT 1
    """
)


async def mark(tx: Transaction, checkpoint: Checkpoint) -> Mark | None:
    rows = await tx.fetch(_MARK, segment=checkpoint.segment_id, position=checkpoint.position)
    return Mark(**rows[0]) if rows else None


async def page(tx: Transaction, spans: Sequence[Span], *, newest_first: bool = False) -> ListEntriesResponse:
    """As many as fit in a page, which is at least one. They are read into the response, to spare a copy of each."""
    statement = _NEWEST_FIRST if newest_first else _OLDEST_FIRST
    return await _read(tx, statement, spans, sum(span.last - span.first + 1 for span in spans), MAX_PAGE_BYTES)


async def at(tx: Transaction, checkpoints: Sequence[Checkpoint]) -> Sequence[Entry]:
    """As many as fit in a page, oldest first."""
    return (await page(tx, [Span(segment_id, position, position) for segment_id, position in checkpoints])).entries


async def instructions(tx: Transaction, spans: Sequence[Span], *, limit: int, max_bytes: int) -> Sequence[Entry]:
    """The latest system entries, newest first."""
    return (await _read(tx, _INSTRUCTIONS, spans, limit, max_bytes)).entries


async def erase_some(tx: Transaction, segment_id: uuid.UUID, *, after: int) -> bool:
    """True once nothing is left past the position `after`."""
    for table, limit in _ERASED_AT_ONCE.items():
        row_id = sa.literal_column("ctid", sa.Text)
        doomed = sa.select(row_id).where(tx.in_tenant(table, segment_id=segment_id), table.c.position > after)
        some = row_id == sa.any_(sa.func.array(doomed.limit(limit).correlate(None).scalar_subquery()))
        if (await tx.execute(table.delete().where(some))).rowcount == limit:
            return False
    return True


async def _read(
    tx: Transaction, statement: Statement, spans: Sequence[Span], limit: int, budget: int
) -> ListEntriesResponse:
    found = ListEntriesResponse()
    if not spans:
        return found
    segments, firsts, lasts = map(list, zip(*spans, strict=True))
    rows = await tx.fetch(statement, segments=segments, firsts=firsts, lasts=lasts, limit=limit, budget=budget)
    for (body,) in rows:
        found.entries.add().MergeFromString(body)
    return found
