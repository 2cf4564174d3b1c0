"""Lists sessions by their last activity.

An index on a session's `update_time` would make every append rewrite all of the table's indexes. So a trigger keeps the
minute of the last activity in a table of its own, and only the sessions of one minute have to be sorted.
"""

from datetime import timedelta
from typing import Any

import sqlalchemy as sa

from wakeline_chassis.database.keyset_pagination import Period, fetch_page, from_token_value
from wakeline_chassis.database.transaction import Row, Transaction
from wakeline_chassis.paging import Cursor, Page
from wakeline_session_history.store.tables import session_activity, sessions

# Each partial index has a condition that only its own query states, so the planner cannot confuse the two.
_OF_ANYONE = sa.text("session_activity.minute > '-infinity'")
_OF_SOMEONE = sa.text("session_activity.owner <> ''")


async def latest_first(
    tx: Transaction,
    listed: sa.Select[*tuple[Any, ...]],
    wanted: sa.ColumnElement[bool],
    cursor: Cursor,
    *,
    owner: str,
    active: Period,
    size: sa.ColumnElement[int],
) -> Page[Row]:
    """Returns a page of `listed` sessions. `wanted` must check every filter and the caller."""
    activity, owner = session_activity.c, owner if tx.caller.sees_whole_tenant else tx.caller.user
    # The LIMIT forces one look-up for each row. With `wanted` checked outside it, only the primary key can serve.
    one = listed.add_columns(size.label("listed_bytes"), wanted.label("is_wanted"))
    one = one.where(tx.in_tenant(sessions), sessions.c.session_id == activity.session_id).limit(1)
    found = one.correlate(session_activity).lateral()
    query = sa.select(found, activity.minute).select_from(session_activity.join(found, sa.true()))
    query = query.where(tx.in_tenant(session_activity), found.c.is_wanted)
    query = query.where(activity.owner == owner, _OF_SOMEONE) if owner else query.where(_OF_ANYONE)
    if active.start:
        query = query.where(activity.minute > sa.literal(active.start, activity.minute.type) - timedelta(minutes=1))
    if active.end:
        query = query.where(activity.minute < active.end)
    # The comparison with the whole position spans two tables, and so cannot limit the index scan.
    if position := cursor.position(int, int, str):
        query = query.where(activity.minute <= from_token_value(activity.minute, position[0]))
    order: list[Any] = [activity.minute, found.c.update_time, found.c.session_id]
    return await fetch_page(tx, query, cursor, order=order, descending=True, size=found.c.listed_bytes)
