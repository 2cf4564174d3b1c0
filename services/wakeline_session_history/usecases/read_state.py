"""Reads state: a page of it, or as part of everything that an agent needs to continue a session."""

from wakeline.history.v1 import service_pb2 as pb
from wakeline.history.v1.state_pb2 import StateValue
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.errors import InvalidArgument
from wakeline_chassis.paging import MAX_PAGE_SIZE, Cursor, Page
from wakeline_session_history.domain.session import Session
from wakeline_session_history.store import sessions, shared_state, state
from wakeline_session_history.store.state import LastValues
from wakeline_session_history.usecases import checkpoints, read


async def load_session(tx: Transaction, request: pb.LoadSessionRequest) -> pb.LoadSessionResponse:
    owner = request.owner or tx.caller.user
    session = await sessions.get_by_alias_or_id(tx, owner=owner, alias=request.alias, session_id=request.session_id)
    response = pb.LoadSessionResponse()
    if request.max_state_values:
        session, found = await _with_state(tx, session, request)
        response.state.extend(found.values)
        response.has_more_state = found.has_more
    if first := request.start_position:
        response.entries.extend(
            await read.between(tx, session, session.head.checkpoint, first, first + MAX_PAGE_SIZE - 1)
        )
    if request.app:
        shared, response.has_more_shared_state = await shared_state.first_values(tx, session.owner, request.app)
        response.shared_state.extend(shared)
    response.session.CopyFrom(session.message())
    return response


async def _with_state(tx: Transaction, session: Session, request: pb.LoadSessionRequest) -> tuple[Session, LastValues]:
    """Returns the session and its state at one revision. It takes the lock only if a write came between the reads."""
    found = await state.last_values(tx, session, request.key_prefix, request.max_state_values)
    if found.session_revision != session.revision:
        session = await sessions.get(tx, session.session_id, lock=True)
        found = await state.last_values(tx, session, request.key_prefix, request.max_state_values)
    return session, found


async def list_state(tx: Transaction, request: pb.ListStateRequest) -> Page[StateValue]:
    at = None
    if request.checkpoint_id:
        if len(request.session_ids) > 1:
            raise InvalidArgument({"checkpoint_id": "needs exactly one session"})
        session = await sessions.get(tx, request.session_ids[0])
        at = await checkpoints.state_at(tx, session, await checkpoints.resolve(tx, session, request.checkpoint_id))
    return await state.page(tx, request, Cursor(request, tx.tenant), at)
