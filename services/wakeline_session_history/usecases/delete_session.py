"""Deletes a session, on request or by retention. It is hidden at once, and its entries are purged soon after."""

import uuid

from wakeline._suffixed_ids import conversation_id_of
from wakeline.history.v1.events_pb2 import SessionDeleted
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.work.lease import Lease
from wakeline_session_history.domain.errors import SessionNotFound
from wakeline_session_history.domain.segment_tree import unreachable
from wakeline_session_history.domain.session import Session
from wakeline_session_history.store import entries, idempotency, run_entries, segments, sessions, state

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
    await sessions.remove_alias(tx, session)
    await idempotency.erase(tx, session)
    tx.schedule(PURGE, session.tree_id.hex)
    event = deletion_event(tx, session.session_id, session.alias, session.owner)
    event.create_time.FromDatetime(session.create_time)
    event.by_member = not tx.caller.sees_whole_tenant
    tx.emit(event)


def deletion_event(tx: Transaction, session_id: str, alias: str, owner: str) -> SessionDeleted:
    event = SessionDeleted(session_id=session_id, owner=owner, conversation_id=conversation_id_of(session_id, alias))
    if event.conversation_id:
        event.delete_time.FromDatetime(tx.now)
    return event


async def purge(lease: Lease) -> None:
    """Erases a tree's unreachable entries, and the state of its deleted sessions.

    No lock is needed, because a fork reaches only what its source does, and has its own copy of the state.
    """
    async with lease.transaction() as tx:
        tree = await segments.of_tree(tx, uuid.UUID(lease.subject))
    # This comes first, because the deleted sessions are found through their segments.
    deleted = {segment.session_id for segment in tree if not segment.is_live and segment.kept_position is None}
    while deleted:
        async with lease.transaction() as tx:
            if not (await state.erase_batch(tx, deleted) or await run_entries.erase_batch(tx, deleted)):
                break
    for segment_id, kept_position in unreachable(tree).items():
        done = False
        while not done:
            async with lease.transaction() as tx:
                if done := await entries.erase_batch(tx, segment_id, after=kept_position):
                    await segments.record_cut(tx, segment_id, kept_position)
