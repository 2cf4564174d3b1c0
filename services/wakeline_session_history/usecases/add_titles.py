"""Gives the sessions that release 0.1.0 stored their opening and keywords, and with those their row of activity."""

from wakeline.history.v1.entry_pb2 import ENTRY_KIND_USER
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.work.lease import Lease
from wakeline_session_history.domain.head_summary import Preview
from wakeline_session_history.domain.session import Session
from wakeline_session_history.store import sessions
from wakeline_session_history.usecases import read

# The kind of background work, which a migration schedules.
TITLES = "titles"
_SESSIONS_PER_BATCH = 50
_ENTRIES_READ = 20


async def add_titles(lease: Lease) -> None:
    last_id = ""
    while True:
        async with lease.transaction() as tx:
            if not (is_due := await sessions.lack_keywords(tx, after=last_id, limit=_SESSIONS_PER_BATCH)):
                return
            locked = await sessions.lock_all(tx, [session_id for session_id in is_due if is_due[session_id]])
            await sessions.save_titles(tx, [await _opened(tx, session) for session in locked.values()])
            last_id = max(is_due)


async def _opened(tx: Transaction, session: Session) -> Session:
    start = session.source_checkpoint.position
    for entry in await read.between(tx, session, session.head.checkpoint, start + 1, start + _ENTRIES_READ):
        if entry.kind == ENTRY_KIND_USER and (preview := Preview.of(entry)).text:
            return session.opened_with(preview)
    return session
