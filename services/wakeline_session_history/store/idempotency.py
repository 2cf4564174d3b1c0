"""Stores the result of each change to a session, so that a repeated request gets the same result."""

from wakeline.history.v1 import session_pb2
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.errors import AlreadyExists
from wakeline_session_history.domain.session import Session
from wakeline_session_history.store.tables import requests

CREATION = ""


async def save(tx: Transaction, session: Session, request_id: str, digest: bytes) -> session_pb2.Session:
    result = session.message()
    row = {"session_id": session.session_id, "request_id": request_id, "digest": digest, "result": result}
    await tx.insert(requests, row)
    return result


async def find(
    tx: Transaction, session: Session, request_id: str, digest: bytes, *, conflict: type[AlreadyExists]
) -> session_pb2.Session | None:
    this = tx.in_tenant(requests, session_id=session.session_id, request_id=request_id)
    row = await tx.first(requests.select().where(this))
    if row and row.digest != digest:
        raise conflict
    return row.result if row else None


async def erase(tx: Transaction, session: Session) -> None:
    await tx.execute(requests.delete().where(tx.in_tenant(requests, session_id=session.session_id)))
