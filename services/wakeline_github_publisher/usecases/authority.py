"""Gathers what a task's authority rests on."""

from wakeline_chassis.database.transaction import Transaction
from wakeline_github_publisher.store import account_links, queue
from wakeline_github_publisher.store.records import attachments, connections, tasks
from wakeline_github_publisher.tasks.authorization import Authority


async def load(tx: Transaction, task_id: str, run_id: str, *, lock: bool = False) -> Authority:
    task = await tasks.get(tx, task_id=task_id, lock=lock)
    attachment = await attachments.get(tx, run_id=run_id) if run_id else None
    return Authority(
        task=task,
        connection=await connections.get(tx, connection_id=task.connection_id),
        attachment=attachment,
        initiator_is_linked=await account_links.user(tx, task.connection_id, task.initiator_id) is not None,
        is_superseded=attachment is not None and await queue.has_later_assessment(tx, task, attachment),
    )
