"""Passes many rows to one SQL statement, as an array for each column."""

from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from wakeline_chassis.database.transaction import DIALECT, Statement


def arrays(prefix: str, rows: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Returns the parameters `PREFIX_COLUMN`, for a statement that reads them with `unnest`."""
    names = [f"{prefix}_{name}" for name in (rows[0] if rows else ())]
    return dict(zip(names, zip(*(row.values() for row in rows), strict=True), strict=True))


def select_arrays(table: sa.Table, prefix: str, *names: str) -> str:
    """Returns a query for the rows that `arrays` passes. A column of arrays is passed as text, such as `{1,2}`.

    In a FROM clause, `unnest` would copy each array into a temporary store, which is slow for a few rows.
    """
    columns = []
    for name in names:
        kind = table.c[name].type.compile(DIALECT).partition(" COLLATE")[0]
        passed_as = "text" if kind.endswith("[]") else kind
        columns.append(f"CAST(unnest(CAST(:{prefix}_{name} AS {passed_as}[])) AS {kind}) AS {name}")
    return f"SELECT {', '.join(columns)}"


def insert_arrays(table: sa.Table, prefix: str) -> Statement:
    names = table.c.keys()
    given = select_arrays(table, prefix, *names[1:])
    return Statement(
        f"INSERT INTO {table.name} ({', '.join(names)}) SELECT CAST(:tenant AS text), * FROM ({given}) AS new"  # noqa: S608
    )


def update_by_key(table: sa.Table, prefix: str, *changed: str) -> Statement:
    """Returns a statement that updates locked rows from `arrays` of keys and new values. A null changes nothing.

    It is an upsert, which always finds a row by its key. An UPDATE is planned, and a plan that was made for a small
    table reads all of the tenant's rows however many they become.
    """
    names, key = table.c.keys(), table.primary_key.columns.keys()
    values = (f"coalesce(new.{name}, old.{name})" if name in changed else f"old.{name}" for name in names)
    return Statement(
        f"""
        INSERT INTO {table.name} ({", ".join(names)})
        SELECT {", ".join(values)} FROM ({select_arrays(table, prefix, *key[1:], *changed)}) AS new, LATERAL (
            SELECT * FROM {table.name}
            WHERE tenant_id = :tenant AND {" AND ".join(f"{name} = new.{name}" for name in key[1:])} LIMIT 1
        ) AS old
        ON CONFLICT ({", ".join(key)}) DO UPDATE SET {", ".join(f"{name} = excluded.{name}" for name in changed)}
        """  # noqa: S608
    )
