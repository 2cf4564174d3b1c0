"""Stores the state that sessions share: a user's in an application, and the application's own."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from wakeline.history.v1.state_pb2 import STATE_SCOPE_APP, STATE_SCOPE_USER, SharedStateValue
from wakeline_chassis.database.keyset_pagination import MAX_PAGE_BYTES, fetch_page
from wakeline_chassis.database.transaction import Query, Statement, Transaction
from wakeline_chassis.erasure import batches
from wakeline_chassis.paging import MAX_PAGE_SIZE, Cursor, Page
from wakeline_session_history.domain.state_rules import content
from wakeline_session_history.store.bulk import arrays
from wakeline_session_history.store.state import FIXED_BYTES, size_of
from wakeline_session_history.store.tables import sessions, shared_state

_SET = Statement(
    """
    INSERT INTO shared_state (tenant_id, update_time, owner, app, scope, key, value)
    SELECT CAST(:tenant AS text), now(), * FROM unnest(
        CAST(:v_owner AS text[]), CAST(:v_app AS text[]), CAST(:v_scope AS integer[]), CAST(:v_key AS text[]),
        CAST(:v_value AS bytea[])
    )
    ON CONFLICT (tenant_id, owner, app, scope, key) DO UPDATE SET value = excluded.value, update_time = now()
    """
)
# Values past the budget are not loaded.
_FIRST_VALUES = Query(
    f"""
    SELECT scope, key, CASE WHEN
        sum(octet_length(value) + {FIXED_BYTES}) OVER (ORDER BY scope, key ROWS UNBOUNDED PRECEDING) <= :budget
    THEN value END AS value
    FROM (VALUES (CAST(:user AS text), {STATE_SCOPE_USER}), (CAST(:all_users AS text), {STATE_SCOPE_APP}))
        AS wanted (whose, kind), LATERAL (
        SELECT scope, key, value FROM shared_state
        WHERE tenant_id = :tenant AND owner = wanted.whose AND app = :app AND scope = wanted.kind
        ORDER BY key LIMIT {MAX_PAGE_SIZE + 1}
    ) AS found
    ORDER BY scope, key
    """  # noqa: S608
)


async def write(tx: Transaction, owner: str, values: Sequence[SharedStateValue]) -> None:
    """Sets or removes values for a session's owner. Sorted order keeps concurrent writers from deadlocking."""
    kept = []
    for each in sorted(values, key=lambda each: (each.app, each.scope, each.key)):
        row_owner = owner if each.scope == STATE_SCOPE_USER else _owner_of_app_state(tx)
        key: dict[str, Any] = {"owner": row_owner, "app": each.app, "scope": each.scope, "key": each.key}
        if (value := content(each)) is None:
            await tx.execute(shared_state.delete().where(tx.in_tenant(shared_state, **key)))
        else:
            kept.append(key | {"value": value})
    if kept:
        await tx.write(_SET, **arrays("v", kept))


async def first_values(tx: Transaction, owner: str, app: str) -> tuple[list[SharedStateValue], bool]:
    """Returns the first page of values for a user whom the caller may see, and whether there are more."""
    rows = await tx.fetch(_FIRST_VALUES, user=owner, all_users=_owner_of_app_state(tx), app=app, budget=MAX_PAGE_BYTES)
    values = [SharedStateValue(app=app, **row) for row in rows[:MAX_PAGE_SIZE] if row["value"] is not None]
    return values, len(values) < len(rows)


async def page(tx: Transaction, owner: str, app: str, cursor: Cursor) -> Page[SharedStateValue]:
    row = shared_state.c
    whose = sa.or_(
        (row.owner == owner) & (row.scope == STATE_SCOPE_USER),
        (row.owner == _owner_of_app_state(tx)) & (row.scope == STATE_SCOPE_APP),
    )
    query = sa.select(row.scope, row.key, row.value).where(
        tx.in_tenant(shared_state, app=app), whose if tx.caller.sees(owner) else sa.false()
    )
    found = await fetch_page(tx, query, cursor, order=[row.scope, row.key], size=size_of(row.value))
    return found.map(lambda each: SharedStateValue(app=app, scope=each.scope, key=each.key, value=each.value))


async def erase_batch(tx: Transaction, user: str) -> int:
    return await batches.delete(tx, shared_state, shared_state.c.owner == user)


async def expire_batch(tx: Transaction, *, since: datetime) -> int:
    """Deletes a batch of the values that have not changed since `since`, and that no session is left to use."""
    row = shared_state.c
    live = sa.select(sessions.c.session_id).where(tx.in_tenant(sessions), sessions.c.delete_time.is_(None)).limit(1)
    of_owner = live.where(sessions.c.owner == row.owner).correlate(shared_state)
    user = sa.case((row.owner == "", live.scalar_subquery()), else_=of_owner.scalar_subquery())
    return await batches.delete(tx, shared_state, row.update_time <= since, user.is_(None))


def _owner_of_app_state(tx: Transaction) -> str:
    """A member must neither read what other users wrote nor write what their agents read, so has separate values."""
    return "" if tx.caller.sees_whole_tenant else tx.caller.user
