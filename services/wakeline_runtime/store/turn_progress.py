"""Writes a turn's progress. That happens several times per step, so it usually takes one exchange with PostgreSQL."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from wakeline.runtime.v1.execution_pb2 import ExecutionEvent
from wakeline_chassis.database.optimistic_transaction import OptimisticTransaction
from wakeline_chassis.database.transaction import Statement, Transaction
from wakeline_chassis.work.lease import LeaseLost
from wakeline_runtime.store import event_log
from wakeline_runtime.store.queries import executions, runs
from wakeline_runtime.store.records import Execution, Run

# Whatever another writer can do to a running execution changes one of these columns.
_LOCK_IF_UNCHANGED = Statement(
    """
    SELECT (last_sequence, commands, status, erased) = (:last_sequence, :commands, :status, :erased)
        AND (stop IS NOT NULL) = :is_stopping
    FROM executions WHERE tenant_id = :tenant AND execution_id = :execution_id FOR NO KEY UPDATE
    """
)
_LOCK_IF_AT_REVISION = Statement(
    """
    SELECT revision = :revision AND termination = 0
    FROM runs WHERE tenant_id = :tenant AND run_id = :run_id FOR NO KEY UPDATE
    """
)


async def lock(tx: Transaction, known: Execution, run: Run, revision: int) -> tuple[Execution, bool]:
    """Locks an execution and then its run, as every other writer does.

    Returns the execution as it is now, and whether the run is still at this revision. It is not if an earlier attempt
    committed, or if another replica took over.
    """
    if isinstance(tx, OptimisticTransaction):
        watched = {name: getattr(known, name) for name in ("last_sequence", "commands", "status", "erased")}
        tx.commit_only_if(
            _LOCK_IF_UNCHANGED, execution_id=known.execution_id, is_stopping=known.stop is not None, **watched
        )
        tx.commit_once_if(_LOCK_IF_AT_REVISION, run_id=run.run_id, revision=revision)
        return known, True
    execution = await executions.find(tx, execution_id=known.execution_id, lock=True)
    if execution is None or execution.end_time:
        raise LeaseLost
    ((is_at_revision,),) = await tx.fetch(_LOCK_IF_AT_REVISION, run_id=run.run_id, revision=revision)
    return execution, is_at_revision


async def advance(
    tx: Transaction,
    execution: Execution,
    run: Run,
    new_events: Sequence[ExecutionEvent],
    *,
    of_run: Mapping[str, Any],
    of_execution: Mapping[str, Any],
) -> Execution:
    """Writes changes to a run and its execution, which `lock` returned. Returns the updated execution."""
    await runs.write(tx, run, **of_run)
    if new_events or of_execution:
        changes = {**of_execution, "last_sequence": execution.last_sequence + len(new_events)}
        await executions.write(tx, execution, **changes)
        execution = replace(execution, **changes)
        await event_log.insert_latest(tx, execution, new_events)
    return execution
