"""The queries that find and delete a user's sessions, in batches."""

import uuid
from collections.abc import Collection, Mapping, Sequence

import asyncpg
import sqlalchemy as sa

from wakeline_chassis.database.columns import is_one_of
from wakeline_chassis.database.transaction import Statement, Transaction
from wakeline_chassis.erasure import batches
from wakeline_session_history.store.tables import (
    hold_requests,
    metadata,
    retention_holds,
    segments,
    sessions,
    shared_state,
)

BATCH_SIZE = 200

# The table through which the other rows are found is deleted from last.
_APART = (sessions, shared_state, retention_holds, hold_requests)
_OF_SESSIONS = [table for table in batches.children_first(metadata) if table not in _APART]
_BY_SEGMENT = [*(table for table in _OF_SESSIONS if "session_id" not in table.c), segments]
_BY_SESSION = [*(table for table in _OF_SESSIONS if "session_id" in table.c), sessions]

# Finds other users' sessions in these trees. `inherits` marks a live one that descends from one of the user's.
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


async def mark_deleted(tx: Transaction, user: str) -> int:
    live = (sessions.c.owner == user) & sessions.c.delete_time.is_(None)
    return await batches.update(tx, sessions, live, delete_time=tx.now, revision=sessions.c.revision + 1)


async def next_sessions(tx: Transaction, user: str) -> dict[str, uuid.UUID]:
    """Returns a batch of the user's session ids, each with its tree id."""
    query = sa.select(sessions.c.session_id, sessions.c.tree_id).where(tx.in_tenant(sessions, owner=user))
    return {row.session_id: row.tree_id for row in await tx.all(query.limit(BATCH_SIZE))}


async def aliases_of(tx: Transaction, ids: Collection[str]) -> dict[str, str]:
    query = sa.select(sessions.c.session_id, sessions.c.alias).where(is_one_of(sessions.c.session_id, ids))
    return {row.session_id: row.alias for row in await tx.all(query.where(tx.in_tenant(sessions)))}


async def others_sessions(tx: Transaction, user: str, trees: Mapping[str, uuid.UUID]) -> Sequence[asyncpg.Record]:
    return await tx.fetch(_OF_OTHERS, user=user, trees=list(set(trees.values())))


async def delete_segments(tx: Transaction, trees: Mapping[str, uuid.UUID]) -> int | None:
    """Deletes a batch of the sessions' segments and entries. Returns None if the sessions have no segments left."""
    written = segments.c.tree_id.in_(set(trees.values())) & is_one_of(segments.c.session_id, list(trees))
    query = sa.select(segments.c.segment_id).where(tx.in_tenant(segments), written).limit(BATCH_SIZE)
    ids = list((await tx.execute(query)).scalars())
    return await batches.delete_in_order(tx, _BY_SEGMENT, lambda table: table.c.segment_id.in_(ids)) if ids else None


async def delete_sessions(tx: Transaction, ids: Collection[str]) -> tuple[int, bool]:
    """Deletes a batch of the sessions' rows. Returns how many were deleted, and whether the sessions are all gone."""
    count = await batches.delete_in_order(tx, _BY_SESSION, lambda table: is_one_of(table.c.session_id, ids))
    return count, not await batches.exists(tx, sessions, is_one_of(sessions.c.session_id, ids))
