"""Stores which sessions the runs of regression sets need, so that retention leaves them alone."""

from datetime import UTC

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from wakeline._suffixed_ids import prefix_of_suffixed
from wakeline.trajectory.v1.events_pb2 import RetentionHoldsChanged
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.erasure import batches
from wakeline_session_history.store.tables import retention_holds, sessions

_new = insert(retention_holds)
_KEEP_LATEST = _new.on_conflict_do_update(
    index_elements=retention_holds.primary_key.columns,
    set_={each.name: _new.excluded[each.name] for each in retention_holds.c if not each.primary_key},
    where=retention_holds.c.change_time < _new.excluded.change_time,
)
# A trace names a conversation, whose session has either that id or that id with a suffix of hex digits.
_HELD = sa.text("""
    WITH RECURSIVE held AS (
        SELECT found.session_id, found.source_session_id
        FROM retention_holds AS hold, unnest(hold.session_ids, hold.id_prefixes) AS named (id, prefix), LATERAL (
            SELECT session_id, source_session_id, owner FROM sessions
            WHERE tenant_id = :tenant AND session_id = named.id
            UNION ALL SELECT session_id, source_session_id, owner FROM sessions
            WHERE tenant_id = :tenant AND session_id > named.prefix AND session_id < named.prefix || 'g' AND alias <> ''
            OFFSET 0
        ) AS found
        WHERE hold.tenant_id = :tenant AND (hold.any_owner OR found.owner = hold.owner)
        UNION SELECT source.* FROM held, LATERAL (
            SELECT session_id, source_session_id FROM sessions
            WHERE tenant_id = :tenant AND session_id = held.source_session_id LIMIT 1
        ) AS source
    )
    SELECT session_id FROM held
""")


async def save(tx: Transaction, event: RetentionHoldsChanged) -> None:
    """Stores each run's hold, unless a later one has arrived. A release is stored too, to outrank a late hold."""
    common = {"tenant_id": tx.tenant, "owner": event.owner, "change_time": event.change_time.ToDatetime(UTC)}
    rows = [
        {
            **common,
            "run_id": hold.run_id,
            "any_owner": hold.any_owner,
            "session_ids": list(hold.session_ids),
            "id_prefixes": [prefix_of_suffixed(each) for each in hold.session_ids],
        }
        # Sorted order keeps concurrent handlers from deadlocking.
        for hold in sorted(event.holds, key=lambda hold: hold.run_id)
    ]
    await tx.execute(_KEEP_LATEST, rows)


def is_not_held(tx: Transaction) -> sa.ColumnElement[bool]:
    """Builds a condition on `sessions`: no hold names the session, or any fork that descends from it."""
    return sessions.c.session_id.not_in(_HELD.bindparams(tenant=tx.tenant).columns(sa.column("session_id")))


async def erase_batch(tx: Transaction, user: str) -> int:
    return await batches.delete(tx, retention_holds, retention_holds.c.owner == user)
