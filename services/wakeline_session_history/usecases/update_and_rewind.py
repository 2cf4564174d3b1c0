"""Updates a session's name, labels or settings, rewinds its head, and lists its heads before earlier rewinds."""

import copy

from google.protobuf.field_mask_pb2 import FieldMask

from wakeline.history.v1 import service_pb2 as pb
from wakeline.history.v1 import session_pb2
from wakeline.history.v1.session_pb2 import SessionSettings
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.errors import InvalidArgument
from wakeline_chassis.paging import Cursor
from wakeline_chassis.protobuf_conversion import digest, timestamp
from wakeline_session_history.domain.errors import RequestExists
from wakeline_session_history.domain.session import Session, check_labels
from wakeline_session_history.store import idempotency, segments, sessions, state
from wakeline_session_history.usecases import checkpoints

# Each earlier head costs a few queries.
_MAX_HEADS_PER_PAGE = 100
_UPDATABLE = ("name", "labels", "settings", *(f"settings.{field.name}" for field in SessionSettings.DESCRIPTOR.fields))


async def update(tx: Transaction, request: pb.UpdateSessionRequest) -> session_pb2.Session:
    paths = _paths(request.update_mask)
    session = await sessions.get(tx, request.session_id, lock=True)
    if first := await idempotency.find(tx, session, request.request_id, digest(request), conflict=RequestExists):
        return first
    session.check_preconditions(etag=request.etag)
    settings = copy.copy(session.settings)
    for field in settings.DESCRIPTOR.fields:
        if paths & {"settings", f"settings.{field.name}"}:
            setattr(settings, field.name, getattr(request.settings, field.name))
    changed = session.with_changes(
        tx.now,
        name=request.name if "name" in paths else session.name,
        labels=dict(request.labels) if "labels" in paths else session.labels,
        settings=settings,
    )
    check_labels(tx.caller, changed.labels, before=session.labels)
    await sessions.save(tx, changed)
    if changed.labels != session.labels:
        await sessions.remove_labels(tx, session)
        await sessions.add_labels(tx, changed)
    return await idempotency.save(tx, changed, request.request_id, digest(request))


async def rewind(tx: Transaction, request: pb.RewindSessionRequest) -> session_pb2.Session:
    if request.WhichOneof("target") is None:
        raise InvalidArgument({"checkpoint_id": "or position is required"})
    session = await sessions.get(tx, request.session_id, lock=True)
    if first := await idempotency.find(tx, session, request.request_id, digest(request), conflict=RequestExists):
        return first
    session.check_preconditions(etag=request.etag, checkpoint_id=request.expected_checkpoint_id)
    moved = await move_head(tx, session, request.checkpoint_id or request.position)
    if moved is not session and await state.exists(tx, session):
        await state.restore(tx, await checkpoints.state_at(tx, moved, moved.head.checkpoint))
    return await idempotency.save(tx, moved, request.request_id, digest(request))


async def move_head(tx: Transaction, session: Session, to: str | int) -> Session:
    """Moves a locked session's head to a checkpoint id or a position. If it is there already, nothing changes."""
    if isinstance(to, str):
        target = await checkpoints.resolve(tx, session, to)
    else:
        target = await checkpoints.at_position(tx, session, to)
    if target == session.head.checkpoint:
        return session
    await segments.record_rewind(tx, session)
    session = session.moved_to(await checkpoints.head_at(tx, session, target), tx.now)
    await segments.start(tx, session, after=target, depth=await segments.depth_after(tx, target))
    await sessions.save(tx, session)
    return session


def _paths(mask: FieldMask) -> set[str]:
    paths = set(mask.paths)
    if not paths or not paths <= set(_UPDATABLE):
        raise InvalidArgument({"update_mask": f"must name some of {', '.join(_UPDATABLE)}"})
    return paths


async def list_earlier_heads(tx: Transaction, request: pb.ListEarlierHeadsRequest) -> pb.ListEarlierHeadsResponse:
    session = await sessions.get(tx, request.session_id)
    page = await segments.rewinds(tx, session, Cursor(request, tx.tenant, max_size=_MAX_HEADS_PER_PAGE))
    response = pb.ListEarlierHeadsResponse(next_page_token=page.next_token)
    for rewind in page.items:
        head = await checkpoints.head_at(tx, session, rewind.earlier_head)
        response.heads.add(
            checkpoint_id=str(head.checkpoint),
            head_position=head.position,
            preview=head.preview_message(),
            rewind_time=timestamp(rewind.time),
            rewound_by=rewind.user,
        )
    return response
