"""The events that this service acts on."""

import contextlib

from wakeline.runtime.v1.events_pb2 import RunEnded
from wakeline.type.v1.termination_pb2 import TERMINATION_STOPPED
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.events.inbox import Handlers
from wakeline_github_publisher.errors import TaskNotFound, TaskTaken
from wakeline_github_publisher.store.records import attachments
from wakeline_github_publisher.tasks import runs


async def _run_ended(tx: Transaction, event: RunEnded) -> None:
    # A run that was stopped before it attached belongs to a request that was withdrawn. The task may since have
    # been opened again, for another run.
    if event.termination == TERMINATION_STOPPED and not await attachments.find(tx, run_id=event.run_id):
        return
    # A run that had no task, or lost it to another run, has left nothing open.
    with contextlib.suppress(TaskNotFound, TaskTaken):
        await runs.end(tx, event.task_id, event.run_id, event.termination)


HANDLERS: Handlers = {RunEnded: _run_ended}
