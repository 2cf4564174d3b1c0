from wakeline.history.v1.events_pb2 import SessionDeleted
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.protobuf import timestamp
from wakeline_session_history.domain.errors import SessionNotFound
from wakeline_session_history.domain.session import Session
from wakeline_session_history.domain.work import PURGE
from wakeline_session_history.store import labels, request_results, sessions


async def delete(tx: Transaction, session_id: str, etag: str) -> None:
    session = await sessions.find(tx, session_id, lock=True)
    if session is None:
        raise SessionNotFound
    if session.delete_time is None:
        session.expect(etag=etag)
        await remove(tx, session)


async def remove(tx: Transaction, session: Session) -> None:
    """The transaction has locked the session."""
    await sessions.save(tx, session.deleted(tx.now))
    await labels.remove(tx, session)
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
