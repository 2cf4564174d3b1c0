"""Stores which sessions the runs of regression sets need, for as long as one sweep of retention lasts."""

from dataclasses import dataclass
from datetime import datetime, timedelta

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from wakeline._suffixed_ids import prefix_of_suffixed
from wakeline.trajectory.v1.events_pb2 import RetentionHoldsListed
from wakeline_chassis.database.record_mapper import Records
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.erasure import batches
from wakeline_session_history.store.tables import hold_requests, retention_holds, sessions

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


@dataclass(frozen=True, slots=True)
class HoldRequest:
    """A tenant's latest request for its holds."""

    request_time: datetime
    # The tenant's retention period at that time.
    retention: timedelta
    # How many parts of the answer are still to come. None until the first has arrived.
    missing_parts: int | None = None


requests = Records(hold_requests, HoldRequest)


async def add(tx: Transaction, part: RetentionHoldsListed) -> None:
    rows = [
        {
            "tenant_id": tx.tenant,
            "run_id": hold.run_id,
            "owner": part.owner,
            "any_owner": hold.any_owner,
            "session_ids": list(hold.session_ids),
            "id_prefixes": [prefix_of_suffixed(each) for each in hold.session_ids],
        }
        for hold in part.holds
    ]
    if rows:
        await tx.execute(insert(retention_holds).on_conflict_do_nothing(), rows)


async def clear(tx: Transaction) -> None:
    """Deletes the tenant's request and its answer. The request goes first, which waits for a part being added."""
    for table in (hold_requests, retention_holds):
        await tx.execute(table.delete().where(tx.in_tenant(table)))


def is_not_held(tx: Transaction) -> sa.ColumnElement[bool]:
    """Builds a condition on `sessions`: no hold names the session, or any fork that descends from it."""
    return sessions.c.session_id.not_in(_HELD.bindparams(tenant=tx.tenant).columns(sa.column("session_id")))


async def erase_batch(tx: Transaction, user: str) -> int:
    return await batches.delete(tx, retention_holds, retention_holds.c.owner == user)
