"""Ends the runs whose attachment was not renewed."""

from wakeline.type.v1.termination_pb2 import TERMINATION_FAILED
from wakeline_chassis.work.lease import Lease
from wakeline_github_publisher import work_kinds
from wakeline_github_publisher.store.records import attachments, tasks
from wakeline_github_publisher.tasks import runs


async def reap(lease: Lease) -> None:
    async with lease.transaction() as tx:
        attachment = await attachments.get(tx, run_id=lease.subject)
        # A renewal holds the task's lock, so the attachment is read again under it.
        await tasks.get(tx, task_id=attachment.task_id, lock=True)
        attachment = await attachments.get(tx, run_id=lease.subject)
        if attachment.termination:
            return
        if attachment.expire_time > tx.now:
            tx.schedule(work_kinds.ATTACHMENT_EXPIRY, attachment.run_id, attachment.expire_time)
        else:
            await runs.end(tx, attachment.task_id, attachment.run_id, TERMINATION_FAILED, "attachment_expired")
