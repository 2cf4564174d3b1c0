"""Creates empty sessions, and forks existing ones at a checkpoint."""

import copy
import uuid

from wakeline._replay_sessions import REPLAY_LABEL
from wakeline.history.v1 import session_pb2
from wakeline.history.v1.events_pb2 import SessionForked
from wakeline.history.v1.service_pb2 import CreateSessionRequest, ForkSessionRequest
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.protobuf_conversion import digest
from wakeline_session_history.domain import state_rules
from wakeline_session_history.domain.append_rules import assign_positions, validate
from wakeline_session_history.domain.errors import SessionExists, SessionNotFound, SessionOfReplay, SessionWasDeleted
from wakeline_session_history.domain.head_summary import Head
from wakeline_session_history.domain.session import Session, check_labels
from wakeline_session_history.store import appends, idempotency, segments, sessions, shared_state, state
from wakeline_session_history.usecases import checkpoints


async def create(tx: Transaction, request: CreateSessionRequest) -> session_pb2.Session:
    request.owner = tx.caller.owner_for(request.owner)
    state_rules.validate(request.state, request.shared_state)
    session = _new(tx, request, request.owner)
    if not await sessions.insert_new(tx, session):
        return await _result_of_repeat(tx, request)
    await segments.start(tx, session)
    await sessions.add_labels(tx, session)
    await sessions.add_alias(tx, session)
    await state.write(tx, state_rules.place(session, request.state))
    await shared_state.write(tx, session.owner, request.shared_state)
    return await idempotency.save(tx, session, idempotency.CREATION, digest(request))


async def fork(tx: Transaction, request: ForkSessionRequest) -> session_pb2.Session:
    try:
        # The lock makes a deletion of the source wait, so erasure never misses a fork that needs its entries.
        source = await sessions.get(tx, request.source_session_id, lock=True)
    except SessionNotFound:
        if await sessions.find(tx, request.session_id) is None:
            raise
        return await _result_of_repeat(tx, request)

    if REPLAY_LABEL in source.labels:
        raise SessionOfReplay
    head = await checkpoints.head_at(tx, source, await checkpoints.resolve(tx, source, request.checkpoint_id))
    settings = copy.copy(source.settings)
    settings.MergeFrom(request.settings)
    is_reassigned = request.owner or (request.owned_by_caller and tx.caller.user)
    owner = tx.caller.owner_for(request.owner) if is_reassigned else source.owner
    branch = _new(tx, request, owner)._replace(
        settings=settings,
        tree_id=source.tree_id,
        source_session_id=source.session_id,
        source_checkpoint=head.checkpoint,
        base_position=head.position,
        head=head,
        # The versions of the state that it copies are ordered by the source's revisions.
        revision=source.revision,
    )
    # Providers refuse a call that has no result, and running it would repeat a side effect.
    if closing := assign_positions(branch, validate([call.not_executed() for call in head.open_calls]), tx.now):
        branch = branch._replace(head=closing[-1].head)
    # All reads come before the first write, as an optimistic transaction needs.
    depth, has_state = await segments.depth_after(tx, head.checkpoint), await state.exists(tx, source)

    if not await sessions.insert_new(tx, branch):
        return await _result_of_repeat(tx, request)
    await segments.start(tx, branch, after=head.checkpoint, depth=depth)
    await sessions.add_labels(tx, branch)
    await sessions.add_alias(tx, branch)
    if has_state:
        await state.copy(tx, await checkpoints.state_at(tx, source, head.checkpoint), branch)
    await appends.write(tx, closing)
    tx.emit(
        SessionForked(
            session_id=branch.session_id,
            owner=branch.owner,
            source_session_id=source.session_id,
            checkpoint_id=str(head.checkpoint),
            replay_id=branch.labels.get(REPLAY_LABEL, ""),
        )
    )
    return await idempotency.save(tx, branch, idempotency.CREATION, digest(request))


def _new(tx: Transaction, request: CreateSessionRequest | ForkSessionRequest, owner: str) -> Session:
    check_labels(tx.caller, request.labels)
    return Session(
        session_id=request.session_id,
        owner=owner,
        name=request.name,
        settings=request.settings,
        labels=dict(request.labels),
        create_time=tx.now,
        update_time=tx.now,
        tree_id=uuid.uuid4(),
        segment_id=uuid.uuid4(),
        base_position=0,
        head=Head(),
        created_by=tx.caller.user_other_than(owner),
        alias=request.alias,
    )


async def _result_of_repeat(tx: Transaction, request: CreateSessionRequest | ForkSessionRequest) -> session_pb2.Session:
    session = await sessions.find(tx, request.session_id)
    # A create and a fork can encode to the same bytes, so the digest alone does not tell them apart.
    if session is None or bool(session.source_session_id) != isinstance(request, ForkSessionRequest):
        raise SessionExists
    first = await idempotency.find(tx, session, idempotency.CREATION, digest(request), conflict=SessionExists)
    if first is None:
        raise SessionWasDeleted
    return first
