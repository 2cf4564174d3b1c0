"""The sessions that were deleted. They are remembered, so that a late part cannot bring their text back."""

from collections.abc import Collection

import sqlalchemy as sa

from wakeline_chassis.database.transaction import Transaction
from wakeline_trajectory.store import setwise
from wakeline_trajectory.store.tables import erased_sessions

# Without this lock, a writer could miss an erasure that is not yet committed, and the erasure miss the writer's run.
# It is the tenant's and not the session's, because one export may name more sessions than PostgreSQL has locks.
_LOCK = "SELECT {function}(hashtextextended('wakeline.erasure ' || :tenant, 0))"
_AS_WRITER = sa.text(_LOCK.format(function="pg_advisory_xact_lock_shared"))
_AS_ERASER = sa.text(_LOCK.format(function="pg_advisory_xact_lock"))


async def add(tx: Transaction, session_id: str, owner: str) -> None:
    await tx.execute(_AS_ERASER, {"tenant": tx.tenant})
    await tx.insert_new(erased_sessions, {"session_id": session_id, "owner": owner})


async def among(tx: Transaction, sessions: Collection[tuple[str, str]]) -> set[tuple[str, str]]:
    """Sessions are given with their owners. None of the others is erased before this transaction ends."""
    if sessions:
        await tx.execute(_AS_WRITER, {"tenant": tx.tenant})
    return {(row.session_id, row.owner) for row in await setwise.find(tx, erased_sessions, sessions)}
