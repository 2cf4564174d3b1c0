"""Stops the execution of a task that is no longer wanted."""

from wakeline.publisher.v1.events_pb2 import TaskCancelled
from wakeline.type.v1.termination_pb2 import TERMINATION_STOPPED, TERMINATION_UNSPECIFIED
from wakeline_chassis.database.transaction import Transaction
from wakeline_runtime.domain.execution import WORK, Ending
from wakeline_runtime.store.records import executions, runs
from wakeline_runtime.usecases import lifecycle


async def withdraw(tx: Transaction, task: TaskCancelled) -> None:
    """If this overtakes the request, the execution is launched later and stops when `AttachRun` refuses it."""
    execution = await executions.find(tx, task_id=task.task_id, request_id=task.request_id, lock=True)
    if execution is None:
        return
    if run := await runs.find(tx, execution_id=execution.execution_id, termination=TERMINATION_UNSPECIFIED, lock=True):
        message = f"The task was cancelled: {task.reason.replace('_', ' ')}."
        await lifecycle.finish(
            tx, execution, run, Ending(TERMINATION_STOPPED, reason="TASK_CANCELLED", message=message)
        )
        await tx.unschedule(WORK, execution.execution_id)
