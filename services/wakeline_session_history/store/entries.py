"""Stored entries, and the chunks of their large parts. The caller must check that the session may reach them."""

import functools
import uuid
from collections.abc import Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from wakeline.history.v1 import entry_pb2
from wakeline.history.v1.entry_pb2 import Entry
from wakeline.history.v1.service_pb2 import ListEntriesResponse
from wakeline_chassis.database.keyset_pagination import MAX_PAGE_BYTES
from wakeline_chassis.database.transaction import Query, Transaction
from wakeline_session_history.domain.large_content import Chunk, ContentId
from wakeline_session_history.domain.segment_tree import Checkpoint, SegmentRange
from wakeline_session_history.store.entry_compression import decompressed
from wakeline_session_history.store.tables import chunks, entries

# `octet_length` reads only a header, so large bodies past a page's budget are not loaded.
ENTRY_BYTES = "coalesce(entry_bytes, octet_length(body))"
# The rows to delete in one statement, so that erasing a long session never hits the statement timeout.
_ERASED_PER_BATCH = {chunks: 200, entries: 5000}


@dataclass(frozen=True, slots=True)
class HeadSnapshot:
    """The session that wrote an entry, and the positions from which the head after that entry can be rebuilt."""

    session_id: str
    entry_count: int
    preview_position: int
    summary_position: int
    open_positions: Sequence[int]


@dataclass(frozen=True, slots=True)
class EncodedPage:
    """Entries in the encoding of a `ListEntriesResponse`, which can be sent without parsing and encoding each."""

    encoded: bytes = b""
    count: int = 0
    last_position: int = 0

    def entries(self) -> Sequence[Entry]:
        return ListEntriesResponse.FromString(self.encoded).entries


def _page_query(direction: str, only: str = "true") -> Query:
    # Each range is one index scan.
    return Query(
        f"""
        SELECT position, body FROM (
            SELECT position, body, sum({ENTRY_BYTES} + 4) OVER (ORDER BY position {direction} ROWS
                UNBOUNDED PRECEDING) AS page_bytes
            FROM unnest(CAST(:segments AS uuid[]), CAST(:firsts AS bigint[]), CAST(:lasts AS bigint[]))
                AS span (segment_id, first, last), LATERAL (
                SELECT position, body, entry_bytes FROM entries
                WHERE tenant_id = :tenant AND segment_id = span.segment_id
                    AND position BETWEEN span.first AND span.last AND {only}
                ORDER BY position {direction} LIMIT :limit
            ) AS entry
        ) AS sized
        WHERE page_bytes <= :budget ORDER BY position {direction} LIMIT :limit
        """  # noqa: S608
    )


_OLDEST_FIRST = _page_query("ASC")
_NEWEST_FIRST = _page_query("DESC")
_IS_SYSTEM = f"kind = {entry_pb2.ENTRY_KIND_SYSTEM}"
_OLDEST_INSTRUCTIONS = _page_query("ASC", only=_IS_SYSTEM)
_NEWEST_INSTRUCTIONS = _page_query("DESC", only=_IS_SYSTEM)
# A range with an order, which only the key can serve. Given `=` and a segment that its statistics have not seen,
# the planner takes `entries_by_id` to be as good, and reads all of the tenant's entries.
_HEAD_SNAPSHOT = Query(
    """
    SELECT entry_count, preview_position, summary_position, open_positions,
        (SELECT session_id FROM segments WHERE tenant_id = :tenant AND segment_id = :segment) AS session_id
    FROM entries WHERE tenant_id = :tenant AND segment_id = :segment AND position BETWEEN :position AND :position
    ORDER BY position LIMIT 1
    """
)


async def head_snapshot(tx: Transaction, checkpoint: Checkpoint) -> HeadSnapshot | None:
    rows = await tx.fetch(_HEAD_SNAPSHOT, segment=checkpoint.segment_id, position=checkpoint.position)
    return HeadSnapshot(**rows[0]) if rows else None


async def page(tx: Transaction, ranges: Sequence[SegmentRange], *, newest_first: bool = False) -> EncodedPage:
    """Reads a page of at least one entry from these ranges."""
    statement = _NEWEST_FIRST if newest_first else _OLDEST_FIRST
    return await _read(tx, statement, ranges, sum(part.last - part.first + 1 for part in ranges), MAX_PAGE_BYTES)


async def at(tx: Transaction, checkpoints: Sequence[Checkpoint]) -> Sequence[Entry]:
    """Returns the entries at these checkpoints, oldest first, as many as fit in a page."""
    return (await page(tx, [SegmentRange(*each, each.position) for each in checkpoints])).entries()


async def instructions(
    tx: Transaction,
    ranges: Sequence[SegmentRange],
    *,
    limit: int,
    max_bytes: int = MAX_PAGE_BYTES,
    newest_first: bool = True,
) -> Sequence[Entry]:
    """Returns the system entries at one end of these ranges."""
    statement = _NEWEST_INSTRUCTIONS if newest_first else _OLDEST_INSTRUCTIONS
    return (await _read(tx, statement, ranges, limit, max_bytes)).entries()


async def erase_batch(tx: Transaction, segment_id: uuid.UUID, *, after: int) -> bool:
    """Deletes a batch of a segment's entries and chunks past the position `after`. Returns True once none are left."""
    for table, limit in _ERASED_PER_BATCH.items():
        row_id = sa.literal_column("ctid", sa.Text)
        erasable = sa.select(row_id).where(tx.in_tenant(table, segment_id=segment_id), table.c.position > after)
        some = row_id == sa.any_(sa.func.array(erasable.limit(limit).correlate(None).scalar_subquery()))
        if (await tx.execute(table.delete().where(some))).rowcount == limit:
            return False
    return True


async def _read(
    tx: Transaction, statement: Query, ranges: Sequence[SegmentRange], limit: int, budget: int
) -> EncodedPage:
    if not ranges:
        return EncodedPage()
    segments, firsts, lasts = map(list, zip(*ranges, strict=True))
    rows = await tx.fetch(statement, segments=segments, firsts=firsts, lasts=lasts, limit=limit, budget=budget)
    pieces: list[bytes] = []
    for _, body in rows:
        entry = decompressed(body)
        pieces += _field_header(len(entry)), entry
    return EncodedPage(b"".join(pieces), len(rows), rows[-1]["position"] if rows else 0)


@functools.lru_cache(maxsize=4096)
def _field_header(size: int) -> bytes:
    """Returns what protobuf puts before an entry of this size in a response: the field's tag, and a varint."""
    header = bytearray([ListEntriesResponse.ENTRIES_FIELD_NUMBER << 3 | 2])
    while size >= 0x80:
        header.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([*header, size])


async def insert_chunks(tx: Transaction, new: Sequence[Chunk]) -> None:
    rows = (
        {**_chunk_key(chunk.content), "start": chunk.start, "is_text": chunk.is_text, "data": chunk.data}
        for chunk in new
    )
    await tx.insert(chunks, *rows)


async def chunk_containing(tx: Transaction, content: ContentId, offset: int) -> Chunk | None:
    """Returns the last chunk that starts at or before `offset`."""
    query = chunks.select().where(tx.in_tenant(chunks, **_chunk_key(content)), chunks.c.start <= offset)
    row = await tx.first(query.order_by(chunks.c.start.desc()).limit(1))
    return Chunk(content, row.start, row.data, row.is_text) if row else None


async def read_content_prefix(tx: Transaction, content: ContentId, size: int) -> bytes:
    """Returns the content's first chunks, joined: more than `size` bytes, or all of the content if it is shorter."""
    query = sa.select(chunks.c.data).where(tx.in_tenant(chunks, **_chunk_key(content)), chunks.c.start <= size)
    return b"".join((await tx.execute(query.order_by(chunks.c.start))).scalars())


def _chunk_key(content: ContentId) -> dict[str, object]:
    return {"segment_id": content.entry.segment_id, "position": content.entry.position, "part": content.part}
