"""Reads one page of the rows that belong to several runs, one run after another."""

from collections.abc import Collection, Sequence
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from wakeline_chassis.database.keyset_pagination import fetch_page, from_token_value
from wakeline_chassis.database.transaction import Row, Select, Transaction
from wakeline_chassis.paging import Cursor, Page

_LOWEST = {datetime: datetime.min.replace(tzinfo=UTC), int: -1, str: ""}


async def fetch_page_of_runs(
    tx: Transaction,
    query: Select,
    cursor: Cursor,
    run_ids: Sequence[str],
    visible: Collection[str],
    *,
    order: Sequence[sa.Column[Any]],
    size: sa.ColumnElement[int],
) -> Page[Row]:
    """Returns the cursor's page of the `visible` runs' rows. `order` must be unique in a run.

    A token holds its run's place in `run_ids`, so a run that is left out keeps its place, with an id that none has.
    """
    position = cursor.position(int, *(str if key.type.python_type is str else int for key in order))
    first = position[0] if position else 0
    ids = [each if each in visible and place >= first else "" for place, each in enumerate(dict.fromkeys(run_ids), 1)]
    given = sa.func.unnest(sa.literal(ids, sa.ARRAY(sa.Text))).table_valued("id", with_ordinality="place")
    given = given.render_derived()
    place = sa.type_coerce(given.c.place, sa.BigInteger).label("place")
    query = query.add_columns(size.label("item_bytes")).where(query.selected_columns.run_id == given.c.id)
    if position:
        # Only the token's run is resumed. With OR instead of CASE, its index would be read from the run's beginning.
        after = (
            sa.case((place == first, from_token_value(key, value)), else_=_lowest(key))
            for key, value in zip(order, position[1:], strict=True)
        )
        query = query.where(sa.tuple_(*order) > sa.tuple_(*after))
    # LIMIT forces one index lookup for each run. As a plain join, the query may be planned as a scan of the tenant.
    found = query.order_by(*order).limit(cursor.size + 1).lateral()
    joined = sa.select(place, found).join_from(given, found, sa.true())
    return await fetch_page(
        tx, joined, cursor, order=[place, *(found.c[key.name] for key in order)], size=found.c.item_bytes
    )


def _lowest(key: sa.Column[Any]) -> sa.ColumnElement[Any]:
    return sa.literal(_LOWEST[key.type.python_type], key.type)
