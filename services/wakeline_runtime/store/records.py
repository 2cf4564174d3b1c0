"""The tables that hold one kind of record each."""

from collections import defaultdict
from collections.abc import Iterable

import sqlalchemy as sa

from wakeline_chassis.database.columns import among
from wakeline_chassis.database.records import Records
from wakeline_chassis.database.transaction import Transaction
from wakeline_runtime.domain.errors import ExecutionNotFound
from wakeline_runtime.domain.execution import Execution, Run
from wakeline_runtime.store import tables

executions = Records(tables.executions, Execution, ExecutionNotFound)
runs = Records(tables.runs, Run)


async def run_ids(tx: Transaction, of: Iterable[Execution]) -> dict[str, list[str]]:
    """By execution, in order."""
    run = tables.runs.c
    wanted = tx.in_tenant(tables.runs) & among(run.execution_id, (execution.execution_id for execution in of))
    found = defaultdict(list)
    for row in await tx.all(sa.select(run.execution_id, run.run_id).where(wanted).order_by(run.number)):
        found[row.execution_id].append(row.run_id)
    return found
