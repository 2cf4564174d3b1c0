from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.errors import InvalidArgument
from wakeline_session_history.domain.content import is_between_characters
from wakeline_session_history.domain.errors import ContentNotFound
from wakeline_session_history.store import entries
from wakeline_session_history.store.sessions import sessions


async def read_chunk(tx: Transaction, session_id: str, content_id: str, offset: int) -> bytes:
    """The content from `offset` to the end of its chunk. Empty at the end of the content."""
    session = await sessions.get(tx, session_id=session_id)
    chunk = await entries.chunk_at(tx, session, content_id, offset)
    if chunk is None:
        raise ContentNotFound
    within = offset - chunk.start
    if within > len(chunk.data):
        raise InvalidArgument({"offset": f"is past the content's {chunk.start + len(chunk.data):,} bytes"})
    if not is_between_characters(chunk.data, within):
        raise InvalidArgument({"offset": "is inside a character"})
    return chunk.data[within:]
