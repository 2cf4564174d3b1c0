"""Ends an execution that was told to stop, if the replica that holds it has not."""

from wakeline_chassis.work.lease import Lease
from wakeline_runtime.executions import commands
from wakeline_runtime.store.record_tables import executions


async def enforce_stop(lease: Lease) -> None:
    async with lease.transaction() as tx:
        execution = await executions.find(tx, execution_id=lease.subject, lock=True)
        if execution and execution.stop and not execution.end_time:
            await commands.force_stop(tx, execution, execution.stop)
