"""Indexes the runs that name several users or sessions. A run that names only one has it in its own row."""

from collections.abc import Collection, Sequence

import sqlalchemy as sa

from wakeline_chassis.database.columns import is_one_of
from wakeline_chassis.database.transaction import Transaction
from wakeline_trajectory.domain.pending_changes import Draft
from wakeline_trajectory.domain.spans import INVALID_USER
from wakeline_trajectory.store import bulk
from wakeline_trajectory.store.tables import INDEX_OPT_IN, run_sessions, run_users

_IF_NEW = "ON CONFLICT DO NOTHING"


async def save(tx: Transaction, drafts: Sequence[Draft]) -> None:
    users = [
        {"run_id": draft.run.run_id, "owner": user}
        for draft in drafts
        if draft.run.shared
        for user in draft.identities.users - {INVALID_USER}
    ]
    sessions = [
        {"run_id": draft.run.run_id, "session_id": session_id}
        for draft in drafts
        if draft.names_other_sessions
        for session_id in draft.identities.sessions
    ]
    await bulk.insert(tx, run_users, users, _IF_NEW)
    await bulk.insert(tx, run_sessions, sessions, _IF_NEW)


async def users_among(tx: Transaction, candidates: Collection[tuple[str, str]]) -> set[tuple[str, str]]:
    """Returns those of the (run id, user) pairs in which the run is shared and names the user."""
    return {(row.run_id, row.owner) for row in await bulk.find(tx, run_users, candidates)}


async def runs_of_user(tx: Transaction, user: str, limit: int) -> list[str]:
    query = sa.select(run_users.c.run_id).where(tx.in_tenant(run_users, owner=user), INDEX_OPT_IN).limit(limit)
    return list((await tx.execute(query)).scalars())


async def runs_of_session(tx: Transaction, session_id: str) -> list[str]:
    query = sa.select(run_sessions.c.run_id).where(tx.in_tenant(run_sessions, session_id=session_id), INDEX_OPT_IN)
    return list((await tx.execute(query)).scalars())


async def sessions_of(tx: Transaction, ids: Collection[str]) -> dict[str, list[str]]:
    """Returns the sessions of those of the runs that name several."""
    named = sa.select(run_sessions.c.run_id, sa.func.array_agg(run_sessions.c.session_id))
    query = named.where(tx.in_tenant(run_sessions), is_one_of(run_sessions.c.run_id, ids))
    return {run_id: sorted(found) for run_id, found in await tx.all(query.group_by(run_sessions.c.run_id))}
