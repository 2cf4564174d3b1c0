"""An index table for listing records by label, at a cost that does not depend on how many records match.

Row-level security keeps PostgreSQL from using an index on JSON, and such an index would have no order. So each label is
also a row, which repeats its record's owner and sort key.
"""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from wakeline_chassis.database.columns import ID, TIME, column, tenant_table
from wakeline_chassis.database.keyset_pagination import Period, fetch_page
from wakeline_chassis.database.transaction import Row, Transaction
from wakeline_chassis.paging import Cursor, Page

# How many of each label's rows are sampled to choose the most selective label.
_SAMPLE = 100


class Labels:
    """Defines and queries the `labels` table for one table of records, which is sorted by `time` and `key`."""

    def __init__(self, *, time: sa.Column[datetime], key: sa.Column[str]) -> None:
        # Each partial index has a condition that only its own queries state, so the planner cannot confuse the two.
        self._of_anyone = sa.text(f"labels.{time.name} > '-infinity'")
        self._of_someone = sa.text("labels.owner <> ''")
        order, label = (time.name, key.name), ("tenant_id", "key", "value")
        self.table = tenant_table(
            "labels",
            key.table.metadata,
            *(column(name, ID) for name in (key.name, "key", "value", "owner")),
            column(time.name, TIME),
            sa.Index("labels_newest", *label, *order, postgresql_where=self._of_anyone),
            sa.Index("labels_newest_by_owner", *label, "owner", *order, postgresql_where=self._of_someone),
            key=(key.name, "key"),
        )
        self._record_key = key
        self._time, self._key = (self.table.c[name] for name in order)

    async def newest_first(
        self,
        tx: Transaction,
        records: sa.Select[*tuple[Any, ...]],
        wanted: sa.ColumnElement[bool],
        cursor: Cursor,
        *,
        labels: Mapping[str, str],
        owner: str,
        period: Period,
        size: sa.ColumnElement[int],
    ) -> Page[Row]:
        """Returns a page of records, found through the rarest label. `wanted` must check all labels and the caller."""
        owner = owner if tx.caller.sees_whole_tenant else tx.caller.user
        whose = (self.table.c.owner == owner, self._of_someone) if owner else (self._of_anyone,)
        choices = [
            sa.and_(tx.in_tenant(self.table, key=key, value=value), *whose, *period.conditions(self._time))
            for key, value in sorted(labels.items())
        ]
        query, size = join_records(tx, records, self._record_key, self.table, wanted, size)
        query = query.where(await rarest(tx, self._time, choices))
        return await fetch_page(tx, query, cursor, order=[self._time, self._key], descending=True, size=size)


def join_records(
    tx: Transaction,
    records: sa.Select[*tuple[Any, ...]],
    key: sa.Column[str],
    index: sa.FromClause,
    wanted: sa.ColumnElement[bool],
    size: sa.ColumnElement[int],
) -> tuple[sa.Select[*tuple[Any, ...]], sa.ColumnElement[int]]:
    """Returns a query for the wanted records whose `key` is in an index's rows, and that query's column for `size`."""
    # The LIMIT forces one look-up per index row. With `wanted` checked outside it, only the primary key can serve.
    one = records.add_columns(size.label("listed_bytes"), wanted.label("is_wanted"))
    found = one.where(tx.in_tenant(key.table), key == index.c[key.name]).limit(1).correlate(index).lateral()
    return sa.select(found).select_from(index.join(found, sa.true())).where(found.c.is_wanted), found.c.listed_bytes


async def rarest(
    tx: Transaction, time: sa.Column[datetime], choices: list[sa.ColumnElement[bool]]
) -> sa.ColumnElement[bool]:
    """Picks the rarest condition on an index: one with few rows, or else the one whose newest reach furthest back."""
    if len(choices) == 1:
        return choices[0]
    reach = sa.select(time).order_by(time.desc()).offset(_SAMPLE).limit(1)
    times = list((await tx.execute(sa.select(*(reach.where(each).scalar_subquery() for each in choices)))).one())
    return choices[times.index(None if None in times else min(times))]
