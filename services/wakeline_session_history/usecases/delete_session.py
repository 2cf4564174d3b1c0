"""Deletes a session. It is hidden at once, and its entries are purged soon after."""

from wakeline.history.v1.events_pb2 import SessionDeleted
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.protobuf import timestamp
from wakeline_session_history.domain.errors import SessionNotFound
from wakeline_session_history.domain.session import Session
from wakeline_session_history.store import request_results, sessions

# The kind of background work that erases unreachable entries. Its subject is a tree id.
PURGE = "purge"


async def delete(tx: Transaction, session_id: str, etag: str) -> None:
    session = await sessions.find(tx, session_id, lock=True)
    if session is None:
        raise SessionNotFound
    if session.delete_time is None:
        session.check_preconditions(etag=etag)
        await delete_locked(tx, session)


async def delete_locked(tx: Transaction, session: Session) -> None:
    """Deletes a session that the transaction has locked, schedules the purge, and emits `SessionDeleted`."""
    await sessions.save(tx, session.deleted(tx.now))
    await sessions.remove_labels(tx, session)
    await request_results.erase(tx, session)
    tx.schedule(PURGE, session.tree_id.hex)
    tx.emit(
        SessionDeleted(
            session_id=session.session_id,
            owner=session.owner,
            create_time=timestamp(session.create_time),
            by_member=not tx.caller.sees_whole_tenant,
        )
    )
