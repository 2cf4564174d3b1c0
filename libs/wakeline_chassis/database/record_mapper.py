"""Maps dataclasses to the rows of tables whose columns have the same names as their fields."""

from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import sqlalchemy as sa

from wakeline_chassis.database.keyset_pagination import fetch_page
from wakeline_chassis.database.transaction import Row, Transaction
from wakeline_chassis.errors import NotFound
from wakeline_chassis.paging import Cursor, Page

T = TypeVar("T")


def from_row(record_type: type[T], row: Row) -> T:
    names = record_type.__dataclass_fields__  # type: ignore[attr-defined]
    return record_type(**{name: getattr(row, name) for name in names})


def to_row(record: Any) -> dict[str, Any]:
    return {name: getattr(record, name) for name in record.__dataclass_fields__}


@dataclass(frozen=True, slots=True)
class Records(Generic[T]):
    """Common queries on a table of dataclass records. Each returns only rows that the transaction's caller may see."""

    table: sa.Table
    record_type: type[T]
    missing: type[NotFound] | type[LookupError] = LookupError

    async def find(self, tx: Transaction, *, lock: bool = False, **equal: object) -> T | None:
        query = self.select(tx, **equal)
        row = await tx.first(query.with_for_update(key_share=True) if lock else query)
        return from_row(self.record_type, row) if row else None

    async def get(self, tx: Transaction, *, lock: bool = False, **equal: object) -> T:
        record = await self.find(tx, lock=lock, **equal)
        if record is None:
            raise self.missing
        return record

    def select(self, tx: Transaction, **equal: object) -> sa.Select[*tuple[Any, ...]]:
        # A table without owners is reached only through a row that has one, or by those who see the tenant.
        scope = tx.visible if "owner" in self.table.c else tx.in_tenant
        return self.table.select().where(scope(self.table, **equal))

    async def all(self, tx: Transaction, query: sa.Select[*tuple[Any, ...]]) -> list[T]:
        return [from_row(self.record_type, row) for row in await tx.all(query)]

    async def newest_first(
        self, tx: Transaction, cursor: Cursor, size: sa.ColumnElement[int] | None = None, /, **filters: object
    ) -> Page[T]:
        """Returns a page of matching records, newest first. Empty or zero filters are ignored. See `fetch_page`."""
        query = self.select(tx, **{name: value for name, value in filters.items() if value})
        order = [self.table.c.create_time, *self._key()]
        rows = await fetch_page(tx, query, cursor, order=order, descending=True, size=size)
        return rows.map(lambda row: from_row(self.record_type, row))

    async def insert_new(self, tx: Transaction, record: T) -> bool:
        return await tx.insert_new(self.table, to_row(record))

    async def update(self, tx: Transaction, record: T, **changes: object) -> T:
        """Updates only the named columns of the record's row, and returns the updated record."""
        this = tx.in_tenant(self.table, **{key.name: getattr(record, key.name) for key in self._key()})
        changed = await tx.execute(self.table.update().where(this).values(changes).returning(self.table))
        return from_row(self.record_type, changed.one())

    def _key(self) -> list[sa.Column[Any]]:
        return list(self.table.primary_key.columns)[1:]
