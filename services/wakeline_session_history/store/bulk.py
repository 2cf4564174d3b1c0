"""Passes many rows to one SQL statement, as an array for each column."""

from collections.abc import Mapping, Sequence
from typing import Any


def arrays(prefix: str, rows: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Returns the parameters `PREFIX_COLUMN`, for a statement that reads them with `unnest`."""
    return {f"{prefix}_{name}": [row[name] for row in rows] for name in (rows[0] if rows else ())}
