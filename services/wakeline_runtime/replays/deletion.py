"""Deletes runs of a replay, with their sessions and the text of their executions.

Only a replay's worker deletes its sessions, because it also makes them, and so knows that none is on its way.
"""

import contextlib
from collections.abc import Sequence

import wakeline
from wakeline.history.v1.service_pb2 import DeleteSessionRequest
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.work.lease import Lease
from wakeline_runtime.executions import erasure, lifecycle, resume_and_stop
from wakeline_runtime.store import replays
from wakeline_runtime.store.queries import executions
from wakeline_runtime.store.records import SESSION_DELETED
from wakeline_runtime.store.replay_records import ReplayRun

# How many runs a replay's worker deletes before it lets another replay's worker have its slot.
BATCH = 50


async def discard_run(tx: Transaction, run: ReplayRun) -> None:
    """Hides a run of a replay at once, and has the replay's worker delete it."""
    await replays.update_run(tx, run.replay_id, run.source_run_id, discarded=True)
    tx.schedule(lifecycle.REPLAY_WORK, run.replay_id)


async def delete_discarded(lease: Lease, client: wakeline.AsyncClient, discarded: Sequence[ReplayRun]) -> None:
    for run in discarded:
        async with lease.transaction() as tx:
            execution = await executions.find(tx, execution_id=run.execution_id, lock=True)
            if execution and not execution.end_time:
                execution = await resume_and_stop.force_stop(tx, execution, SESSION_DELETED)
            if execution:
                await erasure.erase_text(tx, execution)
        if run.session_id:
            # The run may have been skipped before its session was made.
            with contextlib.suppress(wakeline.NotFound):
                history = client.acting_for(lease.tenant).history
                await history.DeleteSession(DeleteSessionRequest(session_id=run.session_id))
        async with lease.transaction() as tx:
            await replays.delete_run(tx, run)
