"""Asks again for an agent, for a task that none has taken up.

The broker keeps what it has confirmed, but no backup of the database holds that. After a restore, the request may be
gone from the outbox without having reached the runtime's inbox.
"""

from datetime import timedelta

from wakeline.publisher.v1.task_pb2 import TASK_STATUS_OPEN
from wakeline_chassis.work.lease import Lease
from wakeline_github_publisher import work_kinds
from wakeline_github_publisher.store.records import tasks
from wakeline_github_publisher.tasks.lifecycle import request_agent

_LONGEST_PAUSE = timedelta(days=1)


async def remind(lease: Lease) -> None:
    async with lease.transaction() as tx:
        task = await tasks.get(tx, task_id=lease.subject, lock=True)
        if task.status == TASK_STATUS_OPEN:
            request_agent(tx, task)
            pause = min(max(tx.now - task.create_time, work_kinds.REMINDER_AFTER), _LONGEST_PAUSE)
            tx.schedule(work_kinds.REMINDER, task.task_id, tx.now + pause)
