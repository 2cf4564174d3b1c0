"""Keyset pagination: reads one page of a query, at a cost that does not grow with the page's offset."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, Self

import sqlalchemy as sa

from wakeline_chassis.database.transaction import Row, Transaction
from wakeline_chassis.paging import Cursor, Page

# Leaves room within 1 MiB for the token and for each item's framing.
MAX_PAGE_BYTES = 2**20 - 2**14

# Sorts after every id with a given prefix: the highest code point, repeated to the longest id's length.
_AFTER_EVERY_ID = "\U0010ffff" * 64
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_LAST = (datetime.max.replace(tzinfo=UTC) - _EPOCH) // _MICROSECOND


@dataclass(frozen=True, slots=True)
class Period:
    """A list request's time filter: from `start_time` inclusive to `end_time` exclusive. Either may be absent."""

    start: datetime | None
    end: datetime | None

    @classmethod
    def of(cls, request: Any, prefix: str = "") -> Self:
        names = (f"{prefix}start_time", f"{prefix}end_time")
        return cls(*(getattr(request, name).ToDatetime(UTC) if request.HasField(name) else None for name in names))

    def conditions(self, time: sa.ColumnElement[datetime]) -> list[sa.ColumnElement[bool]]:
        return ([time >= self.start] if self.start else []) + ([time < self.end] if self.end else [])


async def fetch_page(
    tx: Transaction,
    query: sa.Select[*tuple[Any, ...]],
    cursor: Cursor,
    *,
    order: Sequence[sa.ColumnElement[Any]],
    descending: bool = False,
    size: sa.ColumnElement[int] | None = None,
) -> Page[Row]:
    """Returns the cursor's page of `query`. `order` must be unique, and end with the id if there is an `id_prefix`.

    `size` gives a row's bytes in the response, from 1 to `MAX_PAGE_BYTES`, and makes the page end at that budget.
    """
    if prefix := cursor.id_prefix:
        # Order by primary key, or a short prefix would have to sort all that it matches. Use a range, because a
        # prepared `LIKE` cannot use an index.
        order, descending = order[-1:], False
        query = query.where(order[0] >= prefix, order[0] <= prefix + _AFTER_EVERY_ID)
    if position := cursor.position(*(str if key.type.python_type is str else int for key in order)):
        after = sa.tuple_(*(from_token_value(key, value) for key, value in zip(order, position, strict=True)))
        query = query.where(sa.tuple_(*order) < after if descending else sa.tuple_(*order) > after)
    ordering = [key.desc() if descending else key for key in order]
    query = query.order_by(*ordering).limit(cursor.size + 1)

    if size is None:
        rows = await tx.all(query)
        kept = rows[: cursor.size]
    else:
        # The server stops one row past the budget, so a thousand large rows are never loaded to send a few.
        running = sa.func.sum(size).over(order_by=ordering, rows=(None, 0))
        sized = query.add_columns(size.label("row_bytes"), running.label("page_bytes")).subquery()
        before = sized.c.page_bytes - sized.c.row_bytes
        rows = await tx.all(sa.select(sized).where(before <= MAX_PAGE_BYTES).order_by(sized.c.page_bytes))
        kept = [row for row in rows[: cursor.size] if row.page_bytes <= MAX_PAGE_BYTES]

    more = len(rows) > len(kept)
    return Page(kept, cursor.token([_to_token_value(getattr(kept[-1], key.name)) for key in order]) if more else "")


def _to_token_value(value: datetime | int | str) -> int | str:
    return (value - _EPOCH) // _MICROSECOND if isinstance(value, datetime) else value


def from_token_value(key: sa.ColumnElement[Any], value: Any) -> sa.ColumnElement[Any]:
    if key.type.python_type is datetime:
        return sa.literal(_EPOCH + min(value, _LAST) * _MICROSECOND, key.type)
    return sa.literal(value, sa.BigInteger() if isinstance(value, int) else key.type)
