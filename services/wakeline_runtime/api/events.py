"""Maps the events that the runtime consumes to their handlers."""

from wakeline.history.v1.events_pb2 import SessionDeleted
from wakeline.publisher.v1.events_pb2 import TaskCancelled, TaskRequested
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.events.inbox import Handlers, Redactors
from wakeline_runtime.config.profiles import Agents
from wakeline_runtime.executions import tasks
from wakeline_runtime.executions.erasure import erase_session, redact

REDACTORS: Redactors = {TaskRequested: redact}


def handlers(agents: Agents) -> Handlers:
    async def task_requested(tx: Transaction, task: TaskRequested) -> None:
        await tasks.launch(tx, agents, task)

    return {TaskRequested: task_requested, TaskCancelled: tasks.cancel, SessionDeleted: erase_session}
