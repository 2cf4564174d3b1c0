"""An index table for listing records by label, at a cost that does not depend on how many records match.

Row-level security keeps PostgreSQL from using an index on JSON, and such an index would have no order. So each label is
also a row, which repeats its record's owner and sort key.
"""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, cast

import sqlalchemy as sa

from wakeline_chassis.database.columns import ID, TIME, column, tenant_table
from wakeline_chassis.database.keyset_pagination import Period, fetch_page
from wakeline_chassis.database.transaction import Row, Transaction
from wakeline_chassis.paging import Cursor, Page

# How many of each label's rows are sampled to choose the most selective label.
_SAMPLE = 100

# Selects the sort times and keys of the records in one index.
Index = sa.Select[datetime, str]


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
        choices = [
            self.records_with(tx, key, value, owner).where(*period.conditions(self._time)).order_by(self._time.desc())
            for key, value in sorted(labels.items())
        ]
        query, size = join_records(tx, records, self._record_key, self.table, wanted, size)
        query = query.where(cast("sa.ColumnElement[bool]", (await rarest(tx, choices)).whereclause))
        return await fetch_page(tx, query, cursor, order=[self._time, self._key], descending=True, size=size)

    def records_with(self, tx: Transaction, key: str, value: str, owner: str) -> Index:
        """Selects the sort times and keys of the records that have a label. An empty `owner` means anyone."""
        whose = (self.table.c.owner == owner, self._of_someone) if owner else (self._of_anyone,)
        return sa.select(self._time, self._key).where(tx.in_tenant(self.table, key=key, value=value), *whose)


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


async def rarest(tx: Transaction, choices: Sequence[Index]) -> Index:
    """Of indexes sorted newest first, picks one with few rows, or else the one whose newest reach furthest back."""
    if len(choices) == 1:
        return choices[0]
    reaches = (each.with_only_columns(each.selected_columns[0]).offset(_SAMPLE).limit(1) for each in choices)
    times = list((await tx.execute(sa.select(*(reach.scalar_subquery() for reach in reaches)))).one())
    return choices[times.index(None if None in times else min(times))]
