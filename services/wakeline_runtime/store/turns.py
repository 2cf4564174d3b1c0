"""Stores an execution's queue of turns, and their inputs."""

import sqlalchemy as sa

from wakeline.history.v1.entry_pb2 import Entry
from wakeline.runtime.v1.execution_pb2 import Input
from wakeline.type.v1.termination_pb2 import TERMINATION_UNSPECIFIED
from wakeline_chassis.database.transaction import Transaction
from wakeline_runtime.store import tables
from wakeline_runtime.store.event_text import input_preview
from wakeline_runtime.store.queries import runs
from wakeline_runtime.store.records import MAX_WAITING_TURNS, Execution, Run, child_run_id

# How far back to look for the turn that gave an execution's last answer.
_LATEST_ENDED = 100


async def add(tx: Transaction, run: Run, message: Entry, preview: Input) -> None:
    await runs.insert_new(tx, run)
    await tx.insert(tables.inputs, {"run_id": run.run_id, "entry": message, "preview": preview})


async def unfinished(tx: Transaction, execution: Execution) -> list[Run]:
    """Returns the execution's unfinished turns in order. Only the first may have started."""
    query = runs.select(tx, execution_id=execution.execution_id, termination=TERMINATION_UNSPECIFIED)
    recent = tables.runs.c.number >= execution.turns - MAX_WAITING_TURNS
    return await runs.all(tx, query.where(recent).order_by(tables.runs.c.number))


async def descendants(tx: Transaction, run: Run) -> list[Run]:
    """Returns a run's child runs and theirs, each parent before its children."""
    run_id, prefix = tables.runs.c.run_id, child_run_id(run, "")
    return await runs.all(tx, runs.select(tx).where(run_id > prefix, run_id < f"{prefix}~").order_by(run_id))


async def latest_ended(tx: Transaction, execution: Execution) -> list[Run]:
    """Returns the execution's most recent ended turns, newest first."""
    run = tables.runs.c
    query = runs.select(tx, execution_id=execution.execution_id).where(run.termination != TERMINATION_UNSPECIFIED)
    return await runs.all(tx, query.order_by(run.number.desc()).limit(_LATEST_ENDED))


async def undelivered(tx: Transaction, execution: Execution) -> list[Input]:
    """Returns, in order, the inputs of turns that have not started or that ended before reaching the session."""
    run, stored = tables.runs.c, tables.inputs.c
    # Release 0.1.0 stored no preview.
    entry = sa.type_coerce(sa.case((stored.preview.is_(None), stored.entry)), stored.entry.type)
    query = (
        sa.select(stored.preview, entry.label("entry"))
        .join_from(tables.runs, tables.inputs)
        .where(tx.in_tenant(tables.runs, execution_id=execution.execution_id))
        .where(run.number >= execution.turns - MAX_WAITING_TURNS)
        .where(run.start_time.is_(None) | (run.termination != TERMINATION_UNSPECIFIED))
    )
    return [row.preview or input_preview(row.entry) for row in await tx.all(query.order_by(run.number))]


async def message(tx: Transaction, run: Run) -> Entry | None:
    """Returns the turn's input, or None if the turn has ended and the input is in the session."""
    row = await tx.first(sa.select(tables.inputs.c.entry).where(tx.in_tenant(tables.inputs, run_id=run.run_id)))
    return row.entry if row else None


async def drop_message(tx: Transaction, run: Run) -> None:
    await tx.execute(tables.inputs.delete().where(tx.in_tenant(tables.inputs, run_id=run.run_id)))


async def erase_inputs(tx: Transaction, execution: Execution) -> None:
    """Deletes an execution's undelivered inputs, and the digests and result schemas of all its inputs."""
    execution_runs = tx.in_tenant(tables.runs, execution_id=execution.execution_id)
    run_ids = sa.select(tables.runs.c.run_id).where(execution_runs)
    await tx.execute(tables.inputs.delete().where(tx.in_tenant(tables.inputs), tables.inputs.c.run_id.in_(run_ids)))
    await tx.execute(tables.runs.update().where(execution_runs).values(input_digest=b"", result_schema=""))
