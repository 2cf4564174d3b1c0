"""SQL statements that insert, find or delete any number of rows at once, with one array for each column.

Python's overhead for each statement dominates a write, so a thousand spans take as few statements as ten.
"""

# Only the names of this service's own tables and columns are formatted into these statements.
# ruff: noqa: S608

import functools
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import sqlalchemy as sa
from pydantic_core import to_json
from sqlalchemy.dialects import postgresql

from wakeline_chassis.database.transaction import Row, Transaction

Key = tuple[Any, ...]

_DIALECT = postgresql.dialect()  # type: ignore[no-untyped-call]
_REPLAN = sa.text("SELECT set_config('plan_cache_mode', 'force_custom_plan', true), set_config('jit', 'off', true)")


def as_json(value: object) -> str:
    return to_json(value).decode()


async def disable_plan_cache(tx: Transaction) -> None:
    """Replans every statement in this transaction. A plan cached for a small table would scan it once for each key."""
    await tx.execute(_REPLAN)


async def insert(
    tx: Transaction, table: sa.Table, rows: Sequence[Mapping[str, Any]], on_conflict: str = ""
) -> Sequence[Row]:
    """Inserts and locks rows in the given order. Values must be encoded already: JSON as text, messages as bytes."""
    if not rows:
        return []
    columns = {name: [row[name] for row in rows] for name in rows[0]}
    result = await tx.execute(_insert(table, tuple(columns), on_conflict), {**columns, "tenant": tx.tenant})
    return result.all() if result.returns_rows else []


async def find(tx: Transaction, table: sa.Table, keys: Collection[Key], *columns: str) -> Sequence[Row]:
    """Returns the tenant's rows with these primary keys, with the named columns or else all of them."""
    return (await tx.execute(_find(table, columns), _by_key(tx, table, keys))).all() if keys else []


async def delete(tx: Transaction, table: sa.Table, keys: Collection[Key]) -> None:
    if keys:
        await tx.execute(_delete(table), _by_key(tx, table, keys))


def upsert_clause(table: sa.Table, expression: str = "excluded.{name}") -> str:
    """Returns an ON CONFLICT clause that sets every column outside the primary key to `expression`."""
    values = (f"{each.name} = {expression.format(name=each.name)}" for each in table.c if not each.primary_key)
    return f"ON CONFLICT (tenant_id, {', '.join(_key(table))}) DO UPDATE SET {', '.join(values)}"


@functools.cache
def _insert(table: sa.Table, names: tuple[str, ...], on_conflict: str) -> sa.TextClause:
    return sa.text(
        f"INSERT INTO {table.name} (tenant_id, {', '.join(names)})"
        f" SELECT CAST(:tenant AS text), * FROM {_unnest(table, names)} {on_conflict}"
    )


@functools.cache
def _find(table: sa.Table, names: tuple[str, ...]) -> sa.Executable:
    columns = [table.c[name] for name in names] or list(table.c)
    return sa.text(_probe(table, ", ".join(each.name for each in columns))).columns(*columns)


@functools.cache
def _delete(table: sa.Table) -> sa.TextClause:
    # The subquery finds the exact rows. The key conditions keep the scan narrow if the planner uses the index instead.
    narrow = " AND ".join(f"{name} = ANY({_array(table, name)})" for name in _key(table))
    return sa.text(f"DELETE FROM {table.name} WHERE ctid = ANY(ARRAY({_probe(table, 'ctid')})) AND {narrow}")


def _probe(table: sa.Table, columns: str) -> str:
    # LIMIT forces one index lookup for each key. As a plain join, the query may be planned as a scan of the tenant.
    matches = " AND ".join(f"{name} = given.{name}" for name in _key(table))
    return (
        f"SELECT found.* FROM {_unnest(table, _key(table))}, LATERAL"
        f" (SELECT {columns} FROM {table.name} WHERE tenant_id = :tenant AND {matches} LIMIT 1) AS found"
    )


def _unnest(table: sa.Table, names: Sequence[str]) -> str:
    return f"unnest({', '.join(_array(table, name) for name in names)}) AS given ({', '.join(names)})"


def _array(table: sa.Table, name: str) -> str:
    return f"CAST(:{name} AS {table.c[name].type.compile(_DIALECT).partition(' COLLATE')[0]}[])"


def _key(table: sa.Table) -> list[str]:
    return [each.name for each in table.primary_key.columns][1:]


def _by_key(tx: Transaction, table: sa.Table, keys: Collection[Key]) -> dict[str, Any]:
    return {"tenant": tx.tenant, **dict(zip(_key(table), map(list, zip(*keys, strict=True)), strict=True))}
