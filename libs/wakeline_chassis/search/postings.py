"""The postings: for each term and bucket, the documents that have the term.

A bucket holds up to 4,096 documents of one UTC day. A row lists its documents as two-byte slots, so a term costs a row
for each bucket and not for each document. A document's id is its day, its bucket within the day, and its slot.
"""

import asyncio
import itertools
import struct
from collections import defaultdict
from collections.abc import AsyncGenerator, Collection, Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta

from wakeline_chassis.database.transaction import Statement, Transaction

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
SLOT_BITS = 12
DAY_BITS = 32
_SLOT_MASK = 2**SLOT_BITS - 1
_CHARACTERS_PER_STATEMENT = 2**18
_FIRST_BUCKETS, _MOST_BUCKETS = 4, 64

# A term and a bucket.
Key = tuple[str, int]

# Takes slots with their bucket and their terms, one to a line. Grouping them here leaves the service's process free.
_APPEND = Statement("""
    INSERT INTO search_postings (tenant_id, term, bucket, slots)
    SELECT CAST(:tenant AS text), term, bucket, string_agg(slots, '') FROM (
        SELECT string_to_table(terms, chr(10)) COLLATE "C" AS term, bucket, slots
        FROM unnest(CAST(:terms AS text[]), CAST(:buckets AS bigint[]), CAST(:slots AS bytea[]))
            AS given (terms, bucket, slots)
    ) AS posted
    GROUP BY term, bucket ORDER BY term, bucket
    ON CONFLICT (tenant_id, term, bucket) DO UPDATE SET slots = search_postings.slots || excluded.slots
""")
# LIMIT forces one index lookup for each key, whatever the table's statistics say.
_TAKE = Statement("""
    DELETE FROM search_postings WHERE ctid = ANY(ARRAY(
        SELECT found.ctid FROM unnest(CAST(:terms AS text[]), CAST(:buckets AS bigint[])) AS wanted (term, bucket),
        LATERAL (
            SELECT ctid FROM search_postings
            WHERE tenant_id = :tenant AND term = wanted.term AND bucket = wanted.bucket LIMIT 1
        ) AS found
    ))
    RETURNING term, bucket, slots
""")
# `term <> ''` selects the index by bucket. Most rows have one slot, and are deleted without leaving the database.
_SWEEP = Statement("""
    WITH alone AS (
        DELETE FROM search_postings
        WHERE tenant_id = :tenant AND bucket = :bucket AND term <> '' AND length(slots) = 2
            AND slots IN (SELECT unnest(CAST(:slots AS bytea[])))
    )
    SELECT term, slots FROM search_postings
    WHERE tenant_id = :tenant AND bucket = :bucket AND term <> '' AND length(slots) > 2
""")
# Walks the buckets of the rarest term, which is the one whose next buckets reach furthest back. A bucket in which
# another term is missing, or whose times are all outside the period, comes back with fewer lists than terms.
_NEXT_BUCKETS = Statement("""
    WITH rarest AS (
        SELECT term FROM unnest(CAST(:terms AS text[])) WITH ORDINALITY AS wanted (term, rank) ORDER BY (
            SELECT bucket FROM search_postings
            WHERE tenant_id = :tenant AND term = wanted.term AND bucket BETWEEN :first AND :last
            ORDER BY bucket DESC OFFSET :limit LIMIT 1
        ) NULLS FIRST, rank LIMIT 1
    )
    SELECT bucket, ARRAY(
        SELECT found.slots FROM unnest(CAST(:terms AS text[])) AS wanted (term), LATERAL (
            SELECT slots FROM search_postings
            WHERE tenant_id = :tenant AND term = wanted.term AND bucket = walked.bucket LIMIT 1
        ) AS found
        WHERE (
            SELECT last_time >= :start AND first_time < :end FROM search_buckets
            WHERE tenant_id = :tenant AND bucket = walked.bucket
        )
    )
    FROM search_postings AS walked
    WHERE tenant_id = :tenant AND term = (SELECT term FROM rarest) AND bucket BETWEEN :first AND :last
    ORDER BY bucket DESC LIMIT :limit
""")


def day_of(time: datetime) -> int:
    return max(0, (time - EPOCH) // timedelta(days=1))


def ids_of_day(day: int) -> range:
    return range(day << DAY_BITS, (day + 1) << DAY_BITS)


def pack(document_ids: Collection[int]) -> bytes:
    return struct.pack(f"<{len(document_ids)}H", *(each & _SLOT_MASK for each in document_ids))


def unpack(slots: bytes) -> tuple[int, ...]:
    return struct.unpack(f"<{len(slots) // 2}H", slots)


def invert(terms_by_document: Iterable[tuple[int, Iterable[str]]]) -> dict[Key, bytes]:
    """Turns each document's terms into each term's slots."""
    buckets = defaultdict[int, defaultdict[str, bytearray]](lambda: defaultdict(bytearray))
    for document_id, terms in terms_by_document:
        slot, slots = pack([document_id]), buckets[document_id >> SLOT_BITS]
        for term in terms:
            slots[term] += slot
    return {(term, bucket): bytes(slots[term]) for bucket, slots in buckets.items() for term in slots}


async def add(tx: Transaction, terms_by_document: Iterable[tuple[int, Iterable[str]]]) -> None:
    await _append(tx, (("\n".join(terms), each >> SLOT_BITS, pack([each])) for each, terms in terms_by_document))


async def _append(tx: Transaction, rows: Iterable[tuple[str, int, bytes]]) -> None:
    some, characters = [], 0
    for row in rows:
        some.append(row)
        if (characters := characters + len(row[0])) >= _CHARACTERS_PER_STATEMENT:
            await _send(tx, some)
            some, characters = [], 0
    await _send(tx, some)


async def _send(tx: Transaction, rows: Sequence[tuple[str, int, bytes]]) -> None:
    if rows:
        terms, buckets, slots = zip(*rows, strict=True)
        await tx.fetch(_APPEND, terms=terms, buckets=buckets, slots=slots)


async def remove(tx: Transaction, postings: Mapping[Key, bytes]) -> None:
    if postings:
        terms, buckets = zip(*postings, strict=True)
        rows = await tx.fetch(_TAKE, terms=terms, buckets=buckets)
        kept = ((term, bucket, _without(slots, postings[term, bucket])) for term, bucket, slots in rows)
        await _append(tx, (row for row in kept if row[2]))


async def sweep(tx: Transaction, bucket: int, removed: bytes) -> None:
    """Takes these slots out of all of a bucket's rows. It needs no text, so it works after the text is erased."""
    gone = set(unpack(removed))
    rows = await tx.fetch(_SWEEP, bucket=bucket, slots=[pack([slot]) for slot in gone])

    def affected() -> dict[Key, bytes]:
        return {(term, bucket): pack(found) for term, slots in rows if (found := gone.intersection(unpack(slots)))}

    await remove(tx, await asyncio.to_thread(affected))


async def documents_with(
    tx: Transaction, terms: Sequence[str], *, start: datetime, end: datetime, below: int
) -> AsyncGenerator[list[int]]:
    """Yields the ids under `below` of the documents that have all the terms, highest first, some buckets at a time.

    Only whole buckets outside the period are left out, so the caller must still check each document's time.
    """
    first, last = ids_of_day(day_of(start))[0] >> SLOT_BITS, (below - 1) >> SLOT_BITS
    limit = _FIRST_BUCKETS
    while True:
        rows = await tx.fetch(_NEXT_BUCKETS, terms=terms, first=first, last=last, start=start, end=end, limit=limit)
        ids = (bucket << SLOT_BITS | slot for bucket, lists in rows if len(lists) == len(terms) for slot in _in(lists))
        yield [document_id for document_id in ids if document_id < below]
        if len(rows) < limit:
            return
        last, limit = rows[-1]["bucket"] - 1, min(limit * 4, _MOST_BUCKETS)


def _in(lists: Sequence[bytes]) -> list[int]:
    """Returns the slots that are in all the lists, highest first."""
    shortest, *others = sorted(lists, key=len)
    return sorted(set(unpack(shortest)).intersection(*map(unpack, others)), reverse=True)


def _without(slots: bytes, removed: bytes) -> bytes:
    return pack(list(itertools.filterfalse(set(unpack(removed)).__contains__, unpack(slots))))
