"""Erases a user's sessions, and deletes other users' forks of them, which hold the same text."""

import uuid
from collections.abc import Collection

import sqlalchemy as sa

from wakeline.history.v1.events_pb2 import SessionDeleted
from wakeline_chassis.database.columns import is_one_of
from wakeline_chassis.database.transaction import Statement, Transaction
from wakeline_chassis.erasure import batches
from wakeline_chassis.erasure.hooks import ErasureMustWait
from wakeline_chassis.events import stored
from wakeline_chassis.identity.erasure_subject import ERASED_USER
from wakeline_session_history.domain.work import PURGE
from wakeline_session_history.store import sessions as stored_sessions
from wakeline_session_history.store.tables import metadata, segments, sessions
from wakeline_session_history.usecases.delete_session import remove

_AT_ONCE = 200

# What leads to the other rows goes last.
_BY_SEGMENT = [*(t for t in batches.children_first(metadata) if "session_id" not in t.c), segments]
_BY_SESSION = [*(t for t in batches.children_first(metadata) if "session_id" in t.c and t is not sessions), sessions]

# Other users' sessions in these trees. Starting from each live one, it follows the sources until it meets the user.
_OF_OTHERS = Statement(
    """
    WITH RECURSIVE others AS (
        SELECT DISTINCT other.* FROM segments, LATERAL (
            SELECT session_id, source_session_id, tree_id, owner, delete_time FROM sessions
            WHERE tenant_id = :tenant AND session_id = segments.session_id LIMIT 1
        ) AS other
        WHERE segments.tenant_id = :tenant AND segments.tree_id = ANY(CAST(:trees AS uuid[])) AND other.owner <> :user
    ), ancestors AS (
        SELECT session_id, source_session_id, owner FROM others WHERE delete_time IS NULL
        UNION ALL
        SELECT ancestors.session_id, source.source_session_id, source.owner FROM ancestors, LATERAL (
            SELECT source_session_id, owner FROM sessions
            WHERE tenant_id = :tenant AND session_id = ancestors.source_session_id LIMIT 1
        ) AS source
        WHERE ancestors.owner <> :user
    )
    SELECT session_id, tree_id, session_id IN (SELECT session_id FROM ancestors WHERE owner = :user) AS inherits
    FROM others
    """
)


async def erase_user(tx: Transaction, user: str) -> int:
    theirs = sessions.c.owner == user
    # First, so that nothing is appended to a session, or forked from it, while its entries go.
    live = theirs & sessions.c.delete_time.is_(None)
    if count := await batches.update(tx, sessions, live, delete_time=tx.now, revision=sessions.c.revision + 1):
        return count

    some = await tx.all(
        sa.select(sessions.c.session_id, sessions.c.tree_id).where(tx.in_tenant(sessions), theirs).limit(_AT_ONCE)
    )
    session_ids, tree_ids = [row.session_id for row in some], {row.tree_id for row in some}
    if count := await _delete_forks_of_others(tx, user, tree_ids):
        return count
    written = tx.in_tenant(segments) & segments.c.tree_id.in_(tree_ids) & is_one_of(segments.c.session_id, session_ids)
    if segment_ids := list(
        (await tx.execute(sa.select(segments.c.segment_id).where(written).limit(_AT_ONCE))).scalars()
    ):
        return await batches.delete_in_order(tx, _BY_SEGMENT, lambda table: table.c.segment_id.in_(segment_ids))
    count = await batches.delete_in_order(tx, _BY_SESSION, lambda table: is_one_of(table.c.session_id, session_ids))
    if not await batches.exists(tx, sessions, is_one_of(sessions.c.session_id, session_ids)):
        # A trace may name a session and no user. An event that named the user would be dropped with their data.
        for session_id in session_ids:
            tx.emit(SessionDeleted(session_id=session_id, owner=ERASED_USER))
    if not count and await stored.in_outbox(tx, owner=ERASED_USER):
        raise ErasureMustWait("RabbitMQ to take the events about the user's sessions")
    return count


async def _delete_forks_of_others(tx: Transaction, user: str, tree_ids: Collection[uuid.UUID]) -> int:
    others = await tx.fetch(_OF_OTHERS, user=user, trees=list(tree_ids))
    # The user's fork may have been all that still reached the entries of somebody's deleted session.
    for tree_id in {row["tree_id"] for row in others}:
        tx.schedule(PURGE, tree_id.hex)
    fork_ids = [row["session_id"] for row in others if row["inherits"]][:_AT_ONCE]
    for fork in (await stored_sessions.lock_all(tx, fork_ids)).values():
        await remove(tx, fork)
    return len(fork_ids)
