"""Queries for replays, their runs and their tool calls.

A transaction locks an execution before its replay, and a replay before its runs.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from decimal import Decimal

import sqlalchemy as sa

from wakeline.runtime.v1.execution_pb2 import ExecutionError
from wakeline.runtime.v1.replay_pb2 import REPLAY_STATUS_RUNNING, Divergence, ReplayProgress, ReplayRunStatus
from wakeline_chassis.database.columns import is_one_of
from wakeline_chassis.database.keyset_pagination import fetch_page
from wakeline_chassis.database.record_mapper import Records, from_row, to_row
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.paging import Cursor, Page
from wakeline_runtime.errors import ReplayNotFound
from wakeline_runtime.store import tables
from wakeline_runtime.store.records import Execution
from wakeline_runtime.store.replay_records import (
    COMPLETED,
    FAILED,
    PENDING,
    RUNNING,
    SKIPPED,
    Replay,
    ReplayCall,
    ReplayRun,
)

replays = Records(tables.replays, Replay, ReplayNotFound)
replay_runs = Records(tables.replay_runs, ReplayRun)
replay_calls = Records(tables.replay_calls, ReplayCall)

_replay, _run, _call = tables.replays.c, tables.replay_runs.c, tables.replay_calls.c


async def add_runs(tx: Transaction, new: Iterable[ReplayRun]) -> None:
    await tx.insert(tables.replay_runs, *map(to_row, new))


async def newest_first(tx: Transaction, cursor: Cursor, **filters: object) -> Page[Replay]:
    query = replays.select(tx, deleted=False, **{name: value for name, value in filters.items() if value})
    rows = await fetch_page(tx, query, cursor, order=[_replay.create_time, _replay.replay_id], descending=True)
    return rows.map(lambda row: from_row(Replay, row))


async def page_of_runs(tx: Transaction, replay: Replay, cursor: Cursor, **filters: object) -> Page[ReplayRun]:
    given = {name: value for name, value in filters.items() if value}
    query = replay_runs.select(tx, replay_id=replay.replay_id, discarded=False, **given)
    return (await fetch_page(tx, query, cursor, order=[_run.position])).map(lambda row: from_row(ReplayRun, row))


async def first_runs(tx: Transaction, replay: Replay, *, limit: int | None = None, **equal: object) -> list[ReplayRun]:
    query = replay_runs.select(tx, replay_id=replay.replay_id, **equal)
    return await replay_runs.all(tx, query.order_by(_run.position).limit(limit))


async def progress(tx: Transaction, of: Sequence[Replay]) -> dict[str, ReplayProgress]:
    query = (
        sa.select(_run.replay_id, _run.status, sa.func.count(), sa.func.count().filter(_run.divergence_count > 0))
        .where(tx.in_tenant(tables.replay_runs, discarded=False))
        .where(is_one_of(_run.replay_id, (replay.replay_id for replay in of)))
        .group_by(_run.replay_id, _run.status)
    )
    found = defaultdict[str, ReplayProgress](ReplayProgress)
    for replay_id, status, count, diverged in await tx.all(query):
        counts = found[replay_id]
        setattr(counts, ReplayRunStatus.Name(status).removeprefix("REPLAY_RUN_STATUS_").lower(), count)
        counts.total += count
        counts.diverged += diverged if status in (COMPLETED, FAILED) else 0
    for replay in of:
        found[replay.replay_id].deleted = replay.run_count - found[replay.replay_id].total
    return found


async def count_running(tx: Transaction) -> int:
    running = tx.in_tenant(tables.replays, status=REPLAY_STATUS_RUNNING)
    return int((await tx.execute(sa.select(sa.func.count()).where(running))).scalar_one())


async def lock_and_count_running_runs(tx: Transaction) -> dict[str, int]:
    """Counts the running runs of the tenant's replays, by model. The lock keeps two from taking the last place."""
    await tx.execute(sa.select(sa.func.pg_advisory_xact_lock(sa.func.hashtextextended(f"replays {tx.tenant}", 0))))
    query = (
        sa.select(_replay.model, sa.func.count())
        .where(tx.in_tenant(tables.replay_runs, status=RUNNING), tx.in_tenant(tables.replays))
        .where(_replay.replay_id == _run.replay_id)
        .group_by(_replay.model)
    )
    return {model: int(count) for model, count in await tx.all(query)}


async def skip_unstarted(tx: Transaction, replay: Replay, why: ExecutionError) -> None:
    unstarted = tx.in_tenant(tables.replay_runs, replay_id=replay.replay_id, execution_id="")
    update = tables.replay_runs.update().where(unstarted, _run.status.in_([PENDING, RUNNING]))
    await tx.execute(update.values(status=SKIPPED, skip_reason=why))


async def discard_all_runs(tx: Transaction, replay: Replay) -> None:
    """Marks a replay's runs as discarded. Those that never had a session leave nothing behind, and go at once."""
    own = tx.in_tenant(tables.replay_runs, replay_id=replay.replay_id)
    await tx.execute(tables.replay_runs.delete().where(own, _run.session_id == ""))
    await tx.execute(tables.replay_runs.update().where(own).values(discarded=True))


async def update_run(tx: Transaction, replay_id: str, source_run_id: str, **changes: object) -> None:
    """Updates a replay's run, unless it is gone."""
    this = tx.in_tenant(tables.replay_runs, replay_id=replay_id, source_run_id=source_run_id)
    await tx.execute(tables.replay_runs.update().where(this).values(changes))


async def add_call(tx: Transaction, execution: Execution, call: ReplayCall) -> None:
    """Stores a call and counts it in its run, once however often this is repeated."""
    if await replay_calls.insert_new(tx, call):
        counter = _run.divergence_count if call.recorded_index is None else _run.matched_calls
        await update_run(tx, execution.replay_id, execution.source_run_id, **{counter.name: counter + 1})


async def delete_run(tx: Transaction, run: ReplayRun) -> None:
    this = tx.in_tenant(tables.replay_runs, replay_id=run.replay_id, source_run_id=run.source_run_id)
    await tx.execute(tables.replay_runs.delete().where(this))


async def add_cost(tx: Transaction, replay_id: str, cost: Decimal) -> None:
    this = tx.in_tenant(tables.replays, replay_id=replay_id)
    await tx.execute(tables.replays.update().where(this).values(cost=_replay.cost + cost))


async def calls_of(tx: Transaction, execution: Execution) -> list[ReplayCall]:
    query = replay_calls.select(tx, execution_id=execution.execution_id)
    return await replay_calls.all(tx, query.order_by(_call.number))


async def divergences(tx: Transaction, of: Sequence[ReplayRun]) -> dict[str, list[Divergence]]:
    """Returns the described divergences of each run, by its execution's id."""
    diverged = is_one_of(_call.execution_id, (run.execution_id for run in of if run.divergence_count))
    query = replay_calls.select(tx).where(diverged, _call.divergence.is_not(None)).order_by(_call.number)
    found = defaultdict(list)
    for row in await tx.all(query):
        found[row.execution_id].append(row.divergence)
    return found


async def errors(tx: Transaction, of: Sequence[ReplayRun]) -> dict[str, ExecutionError]:
    """Returns the error of each failed run, by its execution's id. It is not copied, because it may quote a user."""
    execution = tables.executions.c
    failed = is_one_of(execution.execution_id, (run.execution_id for run in of if run.status == FAILED))
    query = sa.select(execution.execution_id, execution.error).where(tx.in_tenant(tables.executions), failed)
    return {row.execution_id: row.error for row in await tx.all(query)}


async def erase_arguments(tx: Transaction, execution: Execution) -> None:
    described = replay_calls.select(tx, execution_id=execution.execution_id).where(_call.divergence.is_not(None))
    for call in await replay_calls.all(tx, described):
        if divergence := call.divergence:
            divergence.arguments, divergence.arguments_truncated = "", False
            await replay_calls.update(tx, call, divergence=divergence)


async def delete_one_owned_by(tx: Transaction, owner: str) -> str | None:
    """Deletes one of a user's replays with its runs, and returns its id. The executions are left to the caller."""
    row = await tx.first(replays.select(tx, owner=owner).limit(1).with_for_update())
    if row is None:
        return None
    for table in (tables.replay_runs, tables.replays):
        await tx.execute(table.delete().where(tx.in_tenant(table, replay_id=row.replay_id)))
    return str(row.replay_id)
