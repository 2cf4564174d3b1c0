"""Reads many executions at once."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import sqlalchemy as sa

from wakeline_chassis.database.columns import is_one_of
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.paging import Cursor, Page
from wakeline_runtime.store import tables
from wakeline_runtime.store.record_tables import executions
from wakeline_runtime.store.records import MAX_TURNS, Execution

_execution, _run = tables.executions.c, tables.runs.c
# Its ids, its URL and its latest runs, and then what varies.
_LISTED_BYTES = 4096 + sum(
    sa.func.coalesce(sa.func.octet_length(varying, type_=sa.Integer), 0)
    for varying in (_execution.settings, _execution.last_answer, _execution.error)
)


async def newest_first(tx: Transaction, cursor: Cursor, **filters: object) -> Page[Execution]:
    return await executions.newest_first(tx, cursor, sa.cast(_LISTED_BYTES, sa.Integer), **filters)


async def run_ids(tx: Transaction, of: Iterable[Execution], *, latest: int = MAX_TURNS) -> dict[str, list[str]]:
    """By execution, in order."""
    query = (
        sa.select(_run.execution_id, _run.run_id)
        .join_from(tables.executions, tables.runs)
        .where(tx.in_tenant(tables.executions), is_one_of(_execution.execution_id, (each.execution_id for each in of)))
        .where(_run.number > _execution.turns - latest)
        .order_by(_run.number)
    )
    found = defaultdict(list)
    for row in await tx.all(query):
        found[row.execution_id].append(row.run_id)
    return found


async def last_sequences(tx: Transaction, execution_ids: Sequence[str]) -> dict[str, int]:
    return await _by_id(tx, execution_ids, _execution.last_sequence)


async def command_counts(tx: Transaction, execution_ids: Sequence[str]) -> dict[str, int]:
    return await _by_id(tx, execution_ids, _execution.commands)


async def unended(tx: Transaction, execution_ids: Sequence[str]) -> set[str]:
    statuses = await _by_id(tx, execution_ids, sa.cast(_execution.end_time.is_(None), sa.Integer))
    return {execution_id for execution_id, goes_on in statuses.items() if goes_on}


async def _by_id(tx: Transaction, execution_ids: Sequence[str], value: sa.ColumnElement[int]) -> dict[str, int]:
    wanted = tx.in_tenant(tables.executions) & is_one_of(_execution.execution_id, execution_ids)
    return {row[0]: row[1] for row in await tx.all(sa.select(_execution.execution_id, value).where(wanted))}
