"""Deletes runs of a replay, with their sessions and executions. A replay goes with its last run.

Only a replay's worker deletes its sessions, because it also makes them, and so knows that none is on its way.
"""

from collections.abc import Sequence

import wakeline
from wakeline.history.v1.service_pb2 import CreateSessionRequest, DeleteSessionRequest
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.work.lease import Lease
from wakeline_runtime.executions import lifecycle, resume_and_stop
from wakeline_runtime.store import queries, replays
from wakeline_runtime.store.queries import executions
from wakeline_runtime.store.records import SESSION_DELETED, Execution
from wakeline_runtime.store.replay_records import Replay, ReplayRun

# How many runs a replay's worker deletes before it lets another replay's worker have its slot.
BATCH = 50


async def delete_discarded(
    lease: Lease, client: wakeline.AsyncClient, replay: Replay, discarded: Sequence[ReplayRun]
) -> None:
    """Deletes the row of each run last, so that a crash loses track of nothing."""
    for run in discarded:
        async with lease.transaction() as tx:
            stopped = await _stop_with_children(tx, run)
        for session_id in {run.session_id, *(each.session_id for each in stopped)} - {""}:
            await _delete_session(client.acting_for(lease.tenant), session_id, replay.owner)
        async with lease.transaction() as tx:
            await _delete_executions(tx, await _stop_with_children(tx, run))
            await _delete_row(tx, run)


async def _stop_with_children(tx: Transaction, run: ReplayRun) -> list[Execution]:
    execution = await executions.find(tx, execution_id=run.execution_id, lock=True)
    if execution is None:
        return []
    if not execution.end_time:
        await resume_and_stop.force_stop(tx, execution, SESSION_DELETED)
    return [execution, *await lifecycle.lock_descendants(tx, execution)]


async def _delete_session(client: wakeline.AsyncClient, session_id: str, owner: str) -> None:
    request = DeleteSessionRequest(session_id=session_id)
    try:
        await client.history.DeleteSession(request)
    except wakeline.NotFound:
        # A replica that has lost its lease may be about to make it. Only a deleted session's id cannot be used.
        await client.history.CreateSession(CreateSessionRequest(session_id=session_id, owner=owner))
        await client.history.DeleteSession(request)


async def _delete_executions(tx: Transaction, stopped: Sequence[Execution]) -> None:
    while await queries.delete_batch(tx, [each.execution_id for each in stopped]):
        pass
    for execution in stopped:
        if execution.settings.HasField("workspace"):
            tx.schedule(lifecycle.CLEANUP_WORK, execution.execution_id)


async def _delete_row(tx: Transaction, run: ReplayRun) -> None:
    replay = await replays.replays.find(tx, replay_id=run.replay_id, lock=True)
    await replays.delete_run(tx, run)
    if replay and not await replays.first_runs(tx, replay, limit=1):
        await replays.replays.update(tx, replay, deleted=True, request_digest=b"")
