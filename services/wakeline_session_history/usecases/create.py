import uuid
from dataclasses import replace

from wakeline.history.v1.service_pb2 import CreateSessionRequest
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.digest import digest
from wakeline_session_history.domain.errors import SessionExists
from wakeline_session_history.domain.session import Session
from wakeline_session_history.store.sessions import sessions


async def create(tx: Transaction, request: CreateSessionRequest) -> Session:
    request.owner = tx.caller.owner_for(request.owner)
    session = Session(
        session_id=request.session_id,
        owner=request.owner,
        name=request.name,
        settings=request.settings,
        labels=dict(request.labels),
        digest=digest(request),
        segment_id=uuid.uuid4(),
        head_position=0,
        create_time=tx.now,
        update_time=tx.now,
    )
    if await sessions.insert_new(tx, session):
        return session
    first = await sessions.find(tx, session_id=session.session_id)
    if first is None or first.digest != session.digest:
        raise SessionExists
    return replace(first, head_position=0, update_time=first.create_time)
