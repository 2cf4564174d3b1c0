"""The events that this service acts on."""

import contextlib

from wakeline.runtime.v1.events_pb2 import RunEnded
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.events.inbox import Handlers
from wakeline_github_publisher.domain.errors import TaskNotFound, TaskTaken
from wakeline_github_publisher.usecases import runs


async def _run_ended(tx: Transaction, event: RunEnded) -> None:
    # A run that had no task, or lost it to another run, has left nothing open.
    with contextlib.suppress(TaskNotFound, TaskTaken):
        await runs.end(tx, event.task_id, event.run_id, event.termination)


HANDLERS: Handlers = {RunEnded: _run_ended}
