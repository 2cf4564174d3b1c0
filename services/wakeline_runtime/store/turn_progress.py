"""Writes a turn's progress. That happens several times per step, so it is a single cached SQL statement."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from wakeline.runtime.v1.execution_pb2 import ExecutionEvent
from wakeline.type.v1.termination_pb2 import TERMINATION_UNSPECIFIED
from wakeline_chassis.database.record_mapper import from_row
from wakeline_chassis.database.transaction import Transaction
from wakeline_runtime.store import event_log, tables
from wakeline_runtime.store.records import Execution, Run


async def advance(
    tx: Transaction,
    run: Run,
    revision: int,
    new_events: Sequence[ExecutionEvent],
    *,
    of_run: Mapping[str, Any],
    of_execution: Mapping[str, Any],
) -> tuple[Execution, bool]:
    """Writes the run's next revision and its events. Returns the updated execution, and whether the run advanced.

    It does not advance if that revision is already written or the run has ended. The caller must then roll back.
    """
    values = {
        "of_tenant": tx.tenant,
        "of_run": run.run_id,
        "at_revision": revision,
        **{f"run_{name}": value for name, value in of_run.items()},
        **event_log.parameters(run.execution_id, new_events, of_execution),
    }
    row = (await tx.execute(_statement(frozenset(of_run), frozenset(of_execution)), values)).one()
    return from_row(Execution, row), row.has_advanced


@functools.lru_cache(maxsize=256)
def _statement(of_run: frozenset[str], of_execution: frozenset[str]) -> sa.Executable:
    execution, statement = event_log.add_statement(of_execution)
    run = tables.runs.c
    advanced = (
        tables.runs.update()
        .where(
            run.tenant_id == sa.bindparam("of_tenant"),
            run.run_id == sa.bindparam("of_run"),
            run.revision == sa.bindparam("at_revision"),
            run.termination == TERMINATION_UNSPECIFIED,
            # This locks the execution's row before the run's, in the same order as every other writer.
            sa.exists(execution.select()),
        )
        .values(revision=run.revision + 1, **{name: sa.bindparam(f"run_{name}") for name in of_run})
        .returning(run.run_id)
        .cte("advanced")
    )
    return statement.add_columns(sa.exists(advanced.select()).label("has_advanced"))
