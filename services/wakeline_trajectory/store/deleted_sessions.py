"""Records deleted sessions, so that a run part that arrives late cannot bring their text back."""

from collections.abc import Collection

import sqlalchemy as sa

from wakeline_chassis.database.transaction import Transaction
from wakeline_trajectory.domain.run import DeletedSession

# Without this lock, a writer could miss an erasure that is not yet committed, and the erasure miss the writer's run.
# It is the tenant's and not the session's, because one export may name more sessions than PostgreSQL has locks.
_LOCK = "SELECT {function}(hashtextextended('wakeline.erasure ' || :tenant, 0))"
_AS_WRITER = sa.text(_LOCK.format(function="pg_advisory_xact_lock_shared"))
_AS_ERASER = sa.text(_LOCK.format(function="pg_advisory_xact_lock"))
# OFFSET 0 forces one index lookup for each key. As a plain join, the query may be planned as a scan of the tenant.
_NAMED = sa.text("""
    WITH given AS (
        SELECT * FROM unnest(CAST(:runs AS text[]), CAST(:sessions AS text[])) AS given (run_id, session_id)
    ), named AS (
        SELECT * FROM given
        UNION ALL SELECT stored.* FROM (SELECT DISTINCT run_id FROM given) AS run, LATERAL (
            SELECT run_id, session_id FROM run_sessions WHERE tenant_id = :tenant AND run_id = run.run_id OFFSET 0
        ) AS stored
    )
    SELECT named.run_id, found.* FROM named, LATERAL (
        SELECT session_id, owner, since, until FROM erased_sessions
        WHERE tenant_id = :tenant AND session_id = named.session_id OFFSET 0
    ) AS found
""")
# Conversations that had the same id and owner share a row, which covers all of their times. NULL is no bound.
_ADD = sa.text("""
    INSERT INTO erased_sessions AS old (tenant_id, session_id, owner, since, until)
    VALUES (:tenant, :session_id, :owner, :since, :until)
    ON CONFLICT (tenant_id, session_id, owner) DO UPDATE SET
        since = CASE WHEN old.since < excluded.since THEN old.since WHEN old.since IS NOT NULL THEN excluded.since END,
        until = CASE WHEN old.until > excluded.until THEN old.until WHEN old.until IS NOT NULL THEN excluded.until END
    RETURNING session_id, owner, since, until
""")


async def add(tx: Transaction, session: DeletedSession) -> DeletedSession:
    """Records a deletion, and returns it merged with the owner's earlier deletions of the same id."""
    await tx.execute(_AS_ERASER, {"tenant": tx.tenant})
    return DeletedSession._make((await tx.execute(_ADD, {"tenant": tx.tenant, **session._asdict()})).one())


async def find_for_runs(tx: Transaction, named: Collection[tuple[str, str]]) -> list[tuple[str, DeletedSession]]:
    """Returns the deleted sessions that runs name, each with its run id, given (run id, session id) pairs.

    The runs' stored sessions are checked too. A lock holds off further deletions until this transaction ends.
    """
    if not named:
        return []
    await tx.execute(_AS_WRITER, {"tenant": tx.tenant})
    runs, sessions = map(list, zip(*named, strict=True))
    rows = await tx.execute(_NAMED, {"tenant": tx.tenant, "runs": runs, "sessions": sessions})
    return [(row.run_id, DeletedSession(row.session_id, row.owner, row.since, row.until)) for row in rows]
