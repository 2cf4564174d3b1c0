"""Reads a transcript in pages, and large content in chunks."""

from collections.abc import Sequence

from wakeline.history.v1.entry_pb2 import Entry
from wakeline.history.v1.service_pb2 import ListEntriesRequest, ListEntriesResponse
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.errors import InvalidArgument
from wakeline_chassis.paging import Cursor
from wakeline_session_history.domain.errors import CheckpointNotFound, ContentNotFound, EntryNotFound, SessionNotFound
from wakeline_session_history.domain.large_content import ContentId
from wakeline_session_history.domain.segment_tree import Checkpoint
from wakeline_session_history.domain.session import Session
from wakeline_session_history.store import appends, entries, segments, sessions
from wakeline_session_history.usecases import checkpoints


async def list_entries(tx: Transaction, request: ListEntriesRequest) -> bytes:
    """Returns an encoded `ListEntriesResponse`."""
    cursor = Cursor(request, tx.tenant)
    resumed = cursor.position(str, int)
    session = await sessions.get(tx, request.session_id)
    if resumed:
        # A page token can be forged, so its checkpoint is checked like any other.
        try:
            end, start = await checkpoints.resolve(tx, session, resumed[0]), resumed[1]
        except CheckpointNotFound:
            raise InvalidArgument({"page_token": "was not given out for this request"}) from None
    else:
        end, start = await checkpoints.resolve(tx, session, request.checkpoint_id), request.start_position
        if request.start_entry_id:
            start = await _position_of(tx, session, end, request.start_entry_id)

    if request.system_only:
        found = await _system_page(tx, session, end, start, cursor.size, newest_first=request.newest_first)
        encoded = ListEntriesResponse(entries=found).SerializeToString()
        following = found[-1].position + (-1 if request.newest_first else 1) if found else 0
    elif request.newest_first:
        last = min(start or end.position, end.position)
        page = await _page(tx, session, end, last - cursor.size + 1, last, newest_first=True)
        encoded, following = page.encoded, last - page.count
    else:
        first = start or 1
        page = await _page(tx, session, end, first, first + cursor.size - 1, newest_first=False)
        encoded, following = page.encoded, first + page.count
    if 1 <= following <= end.position:
        # Protobuf reads two encoded messages in a row as one.
        encoded += ListEntriesResponse(next_page_token=cursor.token([str(end), following])).SerializeToString()
    return encoded


async def _position_of(tx: Transaction, session: Session, end: Checkpoint, entry_id: str) -> int:
    key = session.tree_id, entry_id
    written = [use.checkpoint for use in (await appends.uses(tx, [key]))[key]]
    path = await segments.path(tx, session, end, down_to=min((each.position for each in written), default=end.position))
    for checkpoint in written:
        if path.contains(checkpoint):
            return checkpoint.position
    raise EntryNotFound


async def between(
    tx: Transaction, session: Session, end: Checkpoint, first: int, last: int, *, newest_first: bool = False
) -> Sequence[Entry]:
    """Returns a page of entries from one end of a range of positions, in the transcript that ends at `end`."""
    return (await _page(tx, session, end, first, last, newest_first=newest_first)).entries()


async def _page(
    tx: Transaction, session: Session, end: Checkpoint, first: int, last: int, *, newest_first: bool
) -> entries.EncodedPage:
    first, last = max(first, 1), min(last, end.position)
    if first > last:
        return entries.EncodedPage()
    path = await segments.path(tx, session, end, down_to=first)
    page = await entries.page(tx, path.between(first, last), newest_first=newest_first)
    # Positions are consecutive, so a gap means that the session was deleted and purged since it was read.
    if not page.count or page.last_position != (last - page.count + 1 if newest_first else first + page.count - 1):
        raise SessionNotFound
    return page


async def _system_page(
    tx: Transaction, session: Session, end: Checkpoint, start: int, size: int, *, newest_first: bool
) -> Sequence[Entry]:
    first, last = (1, min(start or end.position, end.position)) if newest_first else (max(start, 1), end.position)
    if first > last:
        return []
    ranges = (await segments.path(tx, session, end, down_to=first)).between(first, last)
    found = await entries.instructions(tx, ranges, limit=size, newest_first=newest_first)
    # A purge leaves no gap to notice here, so check that the session still exists.
    await sessions.get(tx, session.session_id)
    return found


async def read_chunk(tx: Transaction, session_id: str, content_id: str, offset: int) -> bytes:
    """Returns large content from `offset` to the end of that chunk, or no bytes at the end of the content."""
    session = await sessions.get(tx, session_id)
    content = ContentId.parse(content_id)
    is_reachable = await checkpoints.is_reachable(tx, session, content.entry)
    chunk = await entries.chunk_containing(tx, content, offset) if is_reachable else None
    if chunk is None or offset >= chunk.start + len(chunk.data):
        # If a purge just removed the chunk, report the deleted session, and not missing or finished content.
        await sessions.get(tx, session_id)
    if chunk is None:
        raise ContentNotFound
    return chunk.tail(offset)
