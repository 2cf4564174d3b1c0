"""Adds, retags and removes the documents of the search index. A document is one indexed text, and holds none of it.

Whoever calls a function that writes must hold the lock in `queue`.
"""

import asyncio
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from wakeline_chassis.database.tables import search_buckets, search_documents, search_postings
from wakeline_chassis.database.transaction import Statement, Transaction
from wakeline_chassis.erasure import batches
from wakeline_chassis.search import postings
from wakeline_chassis.search.corpus import Item, Text
from wakeline_chassis.search.postings import DAY_BITS, SLOT_BITS
from wakeline_chassis.search.words import fold, terms_of

# The term of every text that is not a copy of an entry.
ORIGINAL = "@original"
# A document takes another slot for each so many terms, which bounds the rows of a bucket, and so the cost of a sweep.
_TERMS_PER_SLOT = 256
_DOCUMENTS_PER_BATCH = 20_000
_CLEARED_PER_BATCH = 20 * batches.ROWS


class Document(NamedTuple):
    document_id: int
    source_id: str
    item_id: str
    key: int
    time: datetime

    @property
    def item(self) -> Item:
        return Item(self.source_id, self.item_id)


# In these statements, LIMIT forces one index lookup for each key, whatever the table's statistics say.
# `source_id <> ''` selects the index by source.
_BY_KEY = Statement("""
    SELECT found.* FROM unnest(CAST(:sources AS text[]), CAST(:keys AS bigint[])) AS wanted (source_id, key), LATERAL (
        SELECT source_id, key, document_id FROM search_documents
        WHERE tenant_id = :tenant AND source_id = wanted.source_id AND key = wanted.key AND source_id <> '' LIMIT 1
    ) AS found
""")
_BY_ID = Statement("""
    SELECT found.* FROM unnest(CAST(:ids AS bigint[])) AS wanted (document_id), LATERAL (
        SELECT document_id, source_id, item_id, key, time FROM search_documents
        WHERE tenant_id = :tenant AND document_id = wanted.document_id LIMIT 1
    ) AS found
    WHERE time >= :start AND time < :end ORDER BY document_id DESC
""")
_LAST_IDS = Statement(f"""
    SELECT day, coalesce((
        SELECT last_id FROM search_buckets WHERE tenant_id = :tenant
            AND bucket >= day << {DAY_BITS - SLOT_BITS} AND bucket < (day + 1) << {DAY_BITS - SLOT_BITS}
        ORDER BY bucket DESC LIMIT 1
    ), day << {DAY_BITS}) FROM unnest(CAST(:days AS bigint[])) AS day
""")  # noqa: S608
_INSERT = Statement(f"""
    WITH added AS (
        INSERT INTO search_documents (tenant_id, document_id, source_id, item_id, key, time, tags)
        SELECT CAST(:tenant AS text), * FROM unnest(
            CAST(:ids AS bigint[]), CAST(:sources AS text[]), CAST(:items AS text[]), CAST(:keys AS bigint[]),
            CAST(:times AS timestamptz[]), CAST(:tags AS text[])
        )
        RETURNING document_id, time
    )
    INSERT INTO search_buckets AS old (tenant_id, bucket, last_id, first_time, last_time, removed)
    SELECT CAST(:tenant AS text), document_id >> {SLOT_BITS}, max(document_id), min(time), max(time), ''
    FROM added GROUP BY 2
    ON CONFLICT (tenant_id, bucket) DO UPDATE SET last_id = greatest(old.last_id, excluded.last_id),
        first_time = least(old.first_time, excluded.first_time), last_time = greatest(old.last_time, excluded.last_time)
""")  # noqa: S608
_TAKE_STALE = Statement("""
    WITH stale AS (
        SELECT found.* FROM unnest(CAST(:sources AS text[]), CAST(:tags AS text[])) AS wanted (source_id, tags),
        LATERAL (
            SELECT document_id, source_id, item_id, key, time, tags, ctid AS row_id FROM search_documents
            WHERE tenant_id = :tenant AND source_id = wanted.source_id AND source_id <> '' AND tags <> wanted.tags
            LIMIT :limit
        ) AS found LIMIT :limit
    ), deleted AS (
        DELETE FROM search_documents WHERE ctid = ANY(ARRAY(SELECT row_id FROM stale))
    )
    SELECT document_id, source_id, item_id, key, time, tags FROM stale
""")
_DELETE = Statement("""
    DELETE FROM search_documents WHERE ctid = ANY(ARRAY(
        SELECT found.ctid FROM unnest(CAST(:sources AS text[]), CAST(:keys AS bigint[])) AS wanted (source_id, key),
        LATERAL (
            SELECT ctid FROM search_documents
            WHERE tenant_id = :tenant AND source_id = wanted.source_id AND key >= wanted.key AND source_id <> ''
            LIMIT :limit
        ) AS found LIMIT :limit
    ))
    RETURNING document_id
""")
_NOTE_REMOVED = Statement("""
    UPDATE search_buckets SET removed = removed || new.slots
    FROM unnest(CAST(:buckets AS bigint[]), CAST(:slots AS bytea[])) AS new (bucket, slots)
    WHERE tenant_id = :tenant AND search_buckets.bucket = ANY(:buckets) AND search_buckets.bucket = new.bucket
""")
_NEXT_TO_SWEEP = Statement("""
    SELECT bucket, removed FROM search_buckets WHERE tenant_id = :tenant AND removed <> '' ORDER BY bucket LIMIT 1
""")
_MARK_SWEPT = Statement("UPDATE search_buckets SET removed = '' WHERE tenant_id = :tenant AND bucket = :bucket")
_DROP_IF_EMPTY = Statement(f"""
    DELETE FROM search_buckets WHERE tenant_id = :tenant AND bucket = :bucket AND NOT EXISTS (
        SELECT FROM search_documents WHERE tenant_id = :tenant
            AND document_id BETWEEN CAST(:bucket AS bigint) << {SLOT_BITS} AND last_id
    )
""")  # noqa: S608


async def ids_by_key(tx: Transaction, keys: Collection[tuple[str, int]]) -> dict[tuple[str, int], int]:
    """Returns the ids of the documents that exist, given their sources and keys."""
    rows = await tx.fetch(_BY_KEY, sources=[source for source, _ in keys], keys=[key for _, key in keys])
    return {(source_id, key): document_id for source_id, key, document_id in rows}


async def in_period(tx: Transaction, ids: Sequence[int], start: datetime, end: datetime) -> list[Document]:
    return [Document._make(row) for row in await tx.fetch(_BY_ID, ids=ids, start=start, end=end)]


async def add(tx: Transaction, texts: Mapping[Item, Sequence[Text]], tags: Mapping[str, Sequence[str]]) -> None:
    """Indexes the texts that are not indexed yet, the earliest first. A source without tags no longer exists."""
    given = [(item, text) for item in texts if item.source_id in tags for text in texts[item]]
    first: dict[tuple[str, int], tuple[Item, Text]] = {}
    for item, text in sorted(given, key=lambda pair: pair[1].time):
        first.setdefault((item.source_id, text.key), (item, text))
    known = await ids_by_key(tx, first)
    if not (new := [pair for key, pair in first.items() if key not in known]):
        return
    last_ids = dict(map(tuple, await tx.fetch(_LAST_IDS, days=list({postings.day_of(text.time) for _, text in new}))))

    def number_and_split() -> tuple[list[Document], list[tuple[int, set[str]]]]:
        added, terms_by_document = [], []
        for item, text in new:
            if terms := terms_of(fold(text.content)):
                day = postings.day_of(text.time)
                last_ids[day] += 1 + len(terms) // _TERMS_PER_SLOT
                terms.update(tags[item.source_id], () if text.is_copy else [ORIGINAL])
                added.append(Document(last_ids[day], *item, text.key, text.time))
                terms_by_document.append((last_ids[day], terms))
        return added, terms_by_document

    added, terms_by_document = await asyncio.to_thread(number_and_split)
    await _insert(tx, added, tags)
    await postings.add(tx, terms_by_document)


async def retag(tx: Transaction, tags: Mapping[str, Sequence[str]]) -> bool:
    """Gives a batch of these sources' documents their new tags. Returns True once all have them."""
    joined = ["\n".join(each) for each in tags.values()]
    rows = await tx.fetch(_TAKE_STALE, sources=list(tags), tags=joined, limit=_DOCUMENTS_PER_BATCH)
    old = ((row["document_id"], row["tags"].split("\n")) for row in rows if row["tags"])
    await postings.remove(tx, postings.invert(old))
    await postings.add(tx, ((row["document_id"], tags[row["source_id"]]) for row in rows))
    await _insert(tx, [Document._make(row[:5]) for row in rows], tags)
    return len(rows) < _DOCUMENTS_PER_BATCH


async def remove(tx: Transaction, first_keys: Mapping[str, int]) -> bool:
    """Deletes a batch of each source's documents from its key on. Returns True once all are gone. `sweep` follows."""
    rows = await tx.fetch(_DELETE, sources=list(first_keys), keys=list(first_keys.values()), limit=_DOCUMENTS_PER_BATCH)
    by_bucket = defaultdict(list)
    for (document_id,) in rows:
        by_bucket[document_id >> SLOT_BITS].append(document_id)
    await tx.fetch(_NOTE_REMOVED, buckets=list(by_bucket), slots=[postings.pack(ids) for ids in by_bucket.values()])
    return len(rows) < _DOCUMENTS_PER_BATCH


async def sweep(tx: Transaction) -> bool:
    """Takes the removed documents of one bucket out of its postings. Returns True if no bucket needed that."""
    for bucket, removed in await tx.fetch(_NEXT_TO_SWEEP):
        await postings.sweep(tx, bucket, removed)
        await tx.fetch(_MARK_SWEPT, bucket=bucket)
        await tx.fetch(_DROP_IF_EMPTY, bucket=bucket)
        return False
    return True


async def clear(tx: Transaction) -> bool:
    """Deletes a batch of the tenant's index. Returns True once it is empty."""
    tables = (search_postings, search_documents, search_buckets)
    return not any([await batches.delete(tx, table, limit=_CLEARED_PER_BATCH) for table in tables])


async def _insert(tx: Transaction, added: Sequence[Document], tags: Mapping[str, Sequence[str]]) -> None:
    if added:
        ids, sources, items, keys, times = zip(*added, strict=True)
        joined = ["\n".join(tags[source_id]) for source_id in sources]
        await tx.fetch(_INSERT, ids=ids, sources=sources, items=items, keys=keys, times=times, tags=joined)
