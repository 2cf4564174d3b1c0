"""Reads one page of a query, at a cost that does not depend on how deep the page lies."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, Self

import sqlalchemy as sa

from wakeline_chassis.database.transaction import Row, Transaction
from wakeline_chassis.paging import Cursor, Page

# Leaves room within 1 MiB for the token and for each item's framing.
MAX_PAGE_BYTES = 2**20 - 2**14

# As many of the last code point as an id has room for.
_AFTER_EVERY_ID = "\U0010ffff" * 64
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_LAST = (datetime.max.replace(tzinfo=UTC) - _EPOCH) // _MICROSECOND


@dataclass(frozen=True, slots=True)
class Period:
    """From a list request's `start_time` to before its `end_time`. It may be open at either end."""

    start: datetime | None
    end: datetime | None

    @classmethod
    def of(cls, request: Any) -> Self:
        names = ("start_time", "end_time")
        return cls(*(getattr(request, name).ToDatetime(UTC) if request.HasField(name) else None for name in names))

    def conditions(self, time: sa.ColumnElement[datetime]) -> list[sa.ColumnElement[bool]]:
        return ([time >= self.start] if self.start else []) + ([time < self.end] if self.end else [])


async def fetch_page(
    tx: Transaction,
    query: sa.Select[*tuple[Any, ...]],
    cursor: Cursor,
    *,
    order: Sequence[sa.Column[Any]],
    descending: bool = False,
    size: sa.ColumnElement[int] | None = None,
) -> Page[Row]:
    """`order` must be unique, and end with the id if the request has an `id_prefix`.

    `size` is a row's bytes in the response, from 1 to `MAX_PAGE_BYTES`.
    """
    if prefix := cursor.id_prefix:
        # In the order of the primary key, or a short prefix would have to sort all that it matches. A range, because
        # a prepared `LIKE` cannot use an index.
        order, descending = order[-1:], False
        query = query.where(order[0] >= prefix, order[0] <= prefix + _AFTER_EVERY_ID)
    if position := cursor.position(*(str if key.type.python_type is str else int for key in order)):
        after = sa.tuple_(*(_bound(key, value) for key, value in zip(order, position, strict=True)))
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
    return Page(kept, cursor.token([_plain(getattr(kept[-1], key.name)) for key in order]) if more else "")


def _plain(value: datetime | int | str) -> int | str:
    return (value - _EPOCH) // _MICROSECOND if isinstance(value, datetime) else value


def _bound(key: sa.Column[Any], value: Any) -> sa.ColumnElement[Any]:
    if key.type.python_type is datetime:
        return sa.literal(_EPOCH + min(value, _LAST) * _MICROSECOND, key.type)
    return sa.literal(value, sa.BigInteger() if isinstance(value, int) else key.type)
