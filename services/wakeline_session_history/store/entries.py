from collections.abc import Sequence

import sqlalchemy as sa

from wakeline.history.v1.entry_pb2 import Entry
from wakeline_chassis.database.columns import among
from wakeline_chassis.database.keyset import fetch_page
from wakeline_chassis.database.records import from_row, to_row
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.paging import Cursor, Page
from wakeline_session_history.domain.content import Chunk
from wakeline_session_history.domain.entries import NewEntry, Stored
from wakeline_session_history.domain.session import Session
from wakeline_session_history.store.tables import chunks, entries

# An entry's position, checkpoint, time and framing in a response.
_ASSIGNED_BYTES = 96


async def stored(tx: Transaction, session: Session, new: Sequence[NewEntry]) -> dict[str, Stored]:
    rows = await tx.all(
        sa.select(entries.c.entry_id, entries.c.position, entries.c.digest).where(
            tx.in_tenant(entries, segment_id=session.segment_id),
            among(entries.c.entry_id, (entry.entry_id for entry in new)),
        )
    )
    return {row.entry_id: from_row(Stored, row) for row in rows}


async def append(tx: Transaction, session: Session, new: Sequence[NewEntry], large: Sequence[Chunk]) -> None:
    segment = {"segment_id": session.segment_id}
    await tx.insert(
        entries,
        *(
            {**segment, **to_row(entry), "position": position, "create_time": tx.now}
            for position, entry in enumerate(new, session.head_position + 1)
        ),
    )
    await tx.insert(chunks, *({**segment, **to_row(chunk)} for chunk in large))


async def page(tx: Transaction, session: Session, cursor: Cursor, *, start: int, backwards: bool) -> Page[Entry]:
    query = entries.select().where(tx.in_tenant(entries, segment_id=session.segment_id))
    if start:
        query = query.where(entries.c.position <= start if backwards else entries.c.position >= start)
    size = sa.func.octet_length(entries.c.body) + sa.func.octet_length(entries.c.entry_id) + _ASSIGNED_BYTES
    rows = await fetch_page(tx, query, cursor, order=[entries.c.position], descending=backwards, size=size)
    for row in rows.items:
        row.body.entry_id = row.entry_id
        row.body.position = row.position
        row.body.checkpoint_id = session.checkpoint_id(row.position)
        row.body.create_time = row.create_time
    return rows.map(lambda row: row.body)


async def chunk_at(tx: Transaction, session: Session, content_id: str, offset: int) -> Chunk | None:
    """The last chunk that begins at or before `offset`."""
    of_content = tx.in_tenant(chunks, segment_id=session.segment_id, content_id=content_id)
    row = await tx.first(
        chunks.select().where(of_content, chunks.c.start <= offset).order_by(chunks.c.start.desc()).limit(1)
    )
    return from_row(Chunk, row) if row else None
