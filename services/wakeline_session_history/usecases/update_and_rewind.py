"""Changes a session without adding to it."""

import copy

from google.protobuf.field_mask_pb2 import FieldMask

from wakeline.history.v1 import session_pb2
from wakeline.history.v1.service_pb2 import RewindSessionRequest, UpdateSessionRequest
from wakeline.history.v1.session_pb2 import SessionSettings
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.errors import InvalidArgument
from wakeline_chassis.protobuf import digest
from wakeline_session_history.domain.errors import RequestExists
from wakeline_session_history.store import labels, request_results, segments, sessions
from wakeline_session_history.usecases import checkpoints

_UPDATABLE = ("name", "labels", "settings", *(f"settings.{field.name}" for field in SessionSettings.DESCRIPTOR.fields))


async def update(tx: Transaction, request: UpdateSessionRequest) -> session_pb2.Session:
    paths = _paths(request.update_mask)
    session = await sessions.get(tx, request.session_id, lock=True)
    if first := await request_results.first_result(
        tx, session, request.request_id, digest(request), clash=RequestExists
    ):
        return first
    session.expect(etag=request.etag)
    settings = copy.copy(session.settings)
    for field in settings.DESCRIPTOR.fields:
        if paths & {"settings", f"settings.{field.name}"}:
            setattr(settings, field.name, getattr(request.settings, field.name))
    changed = session.changed(
        tx.now,
        name=request.name if "name" in paths else session.name,
        labels=dict(request.labels) if "labels" in paths else session.labels,
        settings=settings,
    )
    await sessions.save(tx, changed)
    if changed.labels != session.labels:
        await labels.remove(tx, session)
        await labels.add(tx, changed)
    return await request_results.keep(tx, changed, request.request_id, digest(request))


async def rewind(tx: Transaction, request: RewindSessionRequest) -> session_pb2.Session:
    if request.WhichOneof("target") is None:
        raise InvalidArgument({"checkpoint_id": "or position is required"})
    session = await sessions.get(tx, request.session_id, lock=True)
    if first := await request_results.first_result(
        tx, session, request.request_id, digest(request), clash=RequestExists
    ):
        return first
    session.expect(etag=request.etag, checkpoint_id=request.expected_checkpoint_id)
    if request.checkpoint_id:
        target = await checkpoints.named(tx, session, request.checkpoint_id)
    else:
        target = await checkpoints.at_position(tx, session, request.position)
    if target != session.head.checkpoint:
        await segments.record_rewind(tx, session)
        session = session.moved_to(await checkpoints.head_at(tx, session, target), tx.now)
        await segments.start(tx, session, after=target)
        await sessions.save(tx, session)
    return await request_results.keep(tx, session, request.request_id, digest(request))


def _paths(mask: FieldMask) -> set[str]:
    paths = set(mask.paths)
    if not paths or not paths <= set(_UPDATABLE):
        raise InvalidArgument({"update_mask": f"must name some of {', '.join(_UPDATABLE)}"})
    return paths
