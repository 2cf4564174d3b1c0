"""Maps dataclasses to the rows of tables whose columns have the same names as their fields."""

import functools
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import asyncpg
import sqlalchemy as sa

from wakeline_chassis.database.columns import Proto, UserText
from wakeline_chassis.database.keyset_pagination import fetch_page
from wakeline_chassis.database.transaction import DIALECT, Query, Row, Statement, Transaction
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
        member = tx.caller.user if "owner" in self.table.c and not tx.caller.sees_whole_tenant else None
        nulls = tuple(name for name, value in equal.items() if value is None)
        rows = await tx.fetch(
            _lookup(self.table, tuple(equal), nulls, member is not None, lock), member=member, **equal
        )
        return self.from_record(rows[0]) if rows else None

    def from_record(self, row: asyncpg.Record) -> T:
        """Converts a row that a precompiled statement returned."""
        names = self.record_type.__dataclass_fields__  # type: ignore[attr-defined]
        fields = {name: row[name] for name in names}
        for name, kind in _encoded_columns(self.table):
            if name in fields:
                fields[name] = kind.process_result_value(fields[name], DIALECT)
        return self.record_type(**fields)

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

    async def write(self, tx: Transaction, record: T, **changes: object) -> None:
        """Like `update`, but precompiled for a hot path. It takes only plain values, and returns nothing."""
        key = {f"of_{column.name}": getattr(record, column.name) for column in self._key()}
        await tx.write(_update(self.table, frozenset(changes)), **key, **changes)

    def _key(self) -> list[sa.Column[Any]]:
        return list(self.table.primary_key.columns)[1:]


@functools.cache
def _lookup(table: sa.Table, names: tuple[str, ...], nulls: tuple[str, ...], of_member: bool, lock: bool) -> Statement:
    """Compiles a query for the rows with these columns' values. Building a query costs more than running it."""
    matches = [table.c[name].is_(None) if name in nulls else table.c[name] == sa.bindparam(name) for name in names]
    query = table.select().where(table.c.tenant_id == sa.bindparam("tenant"), *matches)
    if of_member:
        query = query.where(table.c.owner == sa.bindparam("member"))
    return Statement(query.with_for_update(key_share=True)) if lock else Query(query)


@functools.lru_cache(maxsize=256)
def _update(table: sa.Table, names: frozenset[str]) -> Statement:
    tenant, *key = table.primary_key.columns
    this = [tenant == sa.bindparam("tenant"), *(column == sa.bindparam(f"of_{column.name}") for column in key)]
    return Statement(table.update().where(*this).values({name: sa.bindparam(name) for name in names}))


@functools.cache
def _encoded_columns(table: sa.Table) -> list[tuple[str, sa.TypeDecorator[Any]]]:
    return [(column.name, column.type) for column in table.columns if isinstance(column.type, UserText | Proto)]
