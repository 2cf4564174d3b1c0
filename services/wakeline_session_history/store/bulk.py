"""Passes many rows to one SQL statement, as an array for each column."""

from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from wakeline_chassis.database.transaction import DIALECT, Statement


def arrays(prefix: str, rows: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Returns the parameters `PREFIX_COLUMN`, for a statement that reads them with `unnest`."""
    return {f"{prefix}_{name}": [row[name] for row in rows] for name in (rows[0] if rows else ())}


def update_by_key(table: sa.Table, prefix: str, *changed: str) -> Statement:
    """Returns a statement that updates locked rows from `arrays` of keys and new values. A null changes nothing.

    It is an upsert, which always finds a row by its key. An UPDATE is planned, and a plan that was made for a small
    table reads all of the tenant's rows however many they become.
    """
    names, key = table.c.keys(), table.primary_key.columns.keys()
    given = [*key[1:], *changed]
    types = [table.c[name].type.compile(DIALECT).partition(" COLLATE")[0] for name in given]
    new = ", ".join(f"CAST(:{prefix}_{name} AS {kind}[])" for name, kind in zip(given, types, strict=True))
    values = (f"coalesce(new.{name}, old.{name})" if name in changed else f"old.{name}" for name in names)
    return Statement(
        f"""
        INSERT INTO {table.name} ({", ".join(names)})
        SELECT {", ".join(values)} FROM unnest({new}) AS new ({", ".join(given)}), LATERAL (
            SELECT * FROM {table.name}
            WHERE tenant_id = :tenant AND {" AND ".join(f"{name} = new.{name}" for name in key[1:])} LIMIT 1
        ) AS old
        ON CONFLICT ({", ".join(key)}) DO UPDATE SET {", ".join(f"{name} = excluded.{name}" for name in changed)}
        """  # noqa: S608
    )
