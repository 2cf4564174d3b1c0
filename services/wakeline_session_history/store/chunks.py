"""Stores and reads the chunks of entry parts that are too large to keep inline."""

from collections.abc import Sequence

import sqlalchemy as sa

from wakeline_chassis.database.transaction import Transaction
from wakeline_session_history.domain.large_content import Chunk, ContentId
from wakeline_session_history.store.tables import chunks


async def insert(tx: Transaction, new: Sequence[Chunk]) -> None:
    rows = (
        {**_key(chunk.content), "start": chunk.start, "is_text": chunk.is_text, "data": chunk.data} for chunk in new
    )
    await tx.insert(chunks, *rows)


async def containing(tx: Transaction, content: ContentId, offset: int) -> Chunk | None:
    """Returns the last chunk that starts at or before `offset`."""
    query = chunks.select().where(tx.in_tenant(chunks, **_key(content)), chunks.c.start <= offset)
    row = await tx.first(query.order_by(chunks.c.start.desc()).limit(1))
    return Chunk(content, row.start, row.data, row.is_text) if row else None


async def read_prefix(tx: Transaction, content: ContentId, size: int) -> bytes:
    """Returns the content's first chunks, joined: more than `size` bytes, or all of the content if it is shorter."""
    query = sa.select(chunks.c.data).where(tx.in_tenant(chunks, **_key(content)), chunks.c.start <= size)
    return b"".join((await tx.execute(query.order_by(chunks.c.start))).scalars())


def _key(content: ContentId) -> dict[str, object]:
    return {"segment_id": content.entry.segment_id, "position": content.entry.position, "part": content.part}
