"""Streams a session's changes. A watcher holds only a checkpoint, so a slow one costs one page of memory."""

from collections.abc import AsyncIterator

from wakeline.history.v1.service_pb2 import WatchSessionRequest, WatchSessionResponse
from wakeline_chassis.database.database import Database
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.identity.caller import Caller
from wakeline_chassis.paging import MAX_PAGE_SIZE
from wakeline_chassis.stream_wakeups import ChangeNotifier
from wakeline_session_history.domain.errors import SessionNotFound
from wakeline_session_history.domain.segment_tree import Checkpoint
from wakeline_session_history.domain.session import Session
from wakeline_session_history.store import segments, sessions
from wakeline_session_history.usecases import checkpoints, read

# Poll this often, in case a change notification was lost.
_POLL_SECONDS = 60


async def watch(
    database: Database, changes: ChangeNotifier, caller: Caller, request: WatchSessionRequest
) -> AsyncIterator[WatchSessionResponse]:
    async with database.transaction(caller) as tx:
        session = await sessions.get(tx, request.session_id)
        if request.after_checkpoint_id:
            seen = await checkpoints.resolve(tx, session, request.after_checkpoint_id)
        else:
            seen = await checkpoints.at_position(tx, session, request.after_position)

    with changes.subscribe(caller.tenant, request.session_id) as subscription:
        yield WatchSessionResponse(head_position=seen.position, checkpoint_id=str(seen))
        while True:
            try:
                async with database.transaction(caller) as tx:
                    session = await sessions.get(tx, request.session_id)
                    change = await _next_change(tx, session, seen)
            except SessionNotFound:
                yield WatchSessionResponse(deleted=True)
                return
            subscription.revision = session.revision
            if change:
                yield change
                seen = Checkpoint.parse_or_start(change.checkpoint_id)
            if seen == session.head.checkpoint:
                await subscription.wakeup.wait(_POLL_SECONDS)


async def _next_change(tx: Transaction, session: Session, seen: Checkpoint) -> WatchSessionResponse | None:
    head = session.head.checkpoint
    if seen == head:
        return None
    if seen.position and not (await segments.path(tx, session, head, down_to=seen.position)).contains(seen):
        shared = (await segments.path(tx, session, head)).last_common_checkpoint(await segments.path(tx, session, seen))
        return WatchSessionResponse(head_position=shared.position, checkpoint_id=str(shared), rewound=True)
    found = await read.between(tx, session, head, seen.position + 1, seen.position + MAX_PAGE_SIZE)
    return WatchSessionResponse(head_position=found[-1].position, checkpoint_id=found[-1].checkpoint_id, entries=found)
