"""Opens, reopens, completes and cancels tasks, and emits the events that start and stop their agents."""

import uuid
from datetime import timedelta
from typing import Any

from wakeline.publisher.v1 import policy_pb2, task_pb2
from wakeline.publisher.v1.connection_pb2 import Reviewer
from wakeline.publisher.v1.events_pb2 import TaskCancelled, TaskRequested
from wakeline.type.v1 import receipt_pb2
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.work.lease import Lease
from wakeline_github_publisher import work_kinds
from wakeline_github_publisher.entities.connection import Connection
from wakeline_github_publisher.entities.github_write import REACTION
from wakeline_github_publisher.entities.pull_request import Pull
from wakeline_github_publisher.entities.task import ACTIVE_STATUSES, OBSOLETE_REASONS, Task
from wakeline_github_publisher.store import activity_log, review_history
from wakeline_github_publisher.store.queries import approvals, attachments, publications, tasks
from wakeline_github_publisher.tasks.admission import TaskCandidate, TaskTrigger

_LONGEST_PAUSE = timedelta(days=1)
# How long a task waits for an agent before the agent is requested again.
_REMINDER_AFTER = timedelta(minutes=5)


class TaskBusy(Exception):
    """The task cannot be reopened or cancelled yet, as when it still has an active run or a pending publication."""


async def open_task(
    tx: Transaction, candidate: TaskCandidate, reviewer: Reviewer, origin_id: str = ""
) -> tuple[Task, bool]:
    """Creates the reviewer's task, or locks the one that already exists. Returns the task, and whether it is new."""
    origin_id = origin_id or candidate.trigger.request_id
    task, is_new = await insert_task(tx, candidate, reviewer, origin_id=origin_id, request_id=origin_id)
    if is_new and task.is_automatic and origin_id:
        # The commit's check is about another base branch, and must not pass while the agent is on its way.
        await publications.enqueue(tx, task, receipt_pb2.PUBLICATION_KIND_CHECK_START)
    return (await _start(tx, task, "task_opened") if is_new else task), is_new


async def insert_task(
    tx: Transaction, candidate: TaskCandidate, reviewer: Reviewer, **overrides: Any
) -> tuple[Task, bool]:
    """Like `open_task`, but requests no agent. `overrides` replace the task's fields, and must include `origin_id`."""
    trigger, pull = candidate.trigger, candidate.pull
    identity: dict[str, Any] = {
        "connection_id": candidate.connection.connection_id,
        "reviewer": reviewer.name,
        "repository_id": trigger.repository_id,
        "number": trigger.number,
        "head_sha": pull.head_sha,
        "origin_id": overrides["origin_id"],
    }
    task = Task(
        task_id=uuid.uuid4().hex,
        create_time=tx.now,
        base_ref=pull.metadata.base_ref,
        base_sha=pull.base_sha,
        diff_size=pull.diff_size,
        replaced=trigger.reported.replaced if trigger.reported else "",
        **(identity | candidate.task_fields(reviewer) | overrides),
    )
    if await tasks.insert_new(tx, task):
        return task, True
    return await tasks.get(tx, lock=True, **identity), False


async def reopen_task(
    tx: Transaction, task: Task, candidate: TaskCandidate, reviewer: Reviewer, request_id: str
) -> Task:
    """Opens a finished task for another run, once for each request id. The caller must hold the task's row lock."""
    if task.request_id == request_id:
        return task
    await require_idle(tx, task)
    # The task keeps its owner, who must still be able to see the review. A reply is public on the pull request anyway.
    fields = candidate.task_fields(reviewer) | {"request_id": request_id, "owner": task.owner}
    if candidate.trigger.wants_review:
        fields["carried_over"] = task_pb2.CarriedOver()
    return await _start(tx, await tasks.update(tx, task, **fields), "task_reopened")


async def require_idle(tx: Transaction, task: Task) -> None:
    run = await attachments.find(tx, run_id=task.run_id) if task.run_id else None
    unfinished = await publications.pending(tx, task_id=task.task_id)
    if task.status in ACTIVE_STATUSES or (run and not run.termination):
        raise TaskBusy
    if any(each.kind != receipt_pb2.PUBLICATION_KIND_SWEEP for each in unfinished):
        raise TaskBusy


async def cancel_outdated_tasks(tx: Transaction, connection: Connection, trigger: TaskTrigger, pull: Pull) -> None:
    """Cancels the tasks for another head or base. Raises `TaskBusy` if one knows better than GitHub's lagging API."""
    where = {"repository_id": trigger.repository_id, "number": trigger.number}
    if trigger.kind == policy_pb2.TRIGGER_RETARGETED and trigger.reported:
        await review_history.set_unknown_base(
            tx, connection.connection_id, trigger.repository_id, trigger.number, trigger.reported.replaced
        )
    is_confirmed = trigger.reported is not None and trigger.reported.describes(pull)
    for task in await tasks.lock_unfinished(tx, connection_id=connection.connection_id, **where):
        if task.is_ahead_of(pull, tx.now) and not is_confirmed:
            raise TaskBusy
        is_stale = not (task.is_merge_group or task.reviews(pull))
        if task.status in ACTIVE_STATUSES and (is_stale or (not pull.is_open and not trigger.kind)):
            await abandon_task(tx, task, task_pb2.TASK_STATUS_CANCELLED, "stale_head" if is_stale else "closed")
        if is_stale:
            # A publication that awaits approval would otherwise never notice that its commit is outdated.
            for held in await publications.pending(tx, task_id=task.task_id):
                if held.next_attempt_time is None:
                    await publications.attempt_now(tx, held)


async def _start(tx: Transaction, task: Task, action: str) -> Task:
    await activity_log.record(tx, task, action, f"{task.pull_request} {task.head_sha} {task.request_id}".strip())
    if task.comment_id:
        await publications.enqueue(tx, task, receipt_pb2.PUBLICATION_KIND_REACTION, slot=REACTION)
    request_agent(tx, task)
    if task.agent_profile:
        tx.schedule(work_kinds.REMINDER, task.task_id, tx.now + _REMINDER_AFTER)
    return task


def request_agent(tx: Transaction, task: Task) -> None:
    tx.emit(
        TaskRequested(
            task_id=task.task_id,
            owner=task.owner,
            agent_profile=task.agent_profile,
            pull_request=task.pull_request,
            prompt=task.prompt,
            request_id=task.request_id,
        )
    )


async def abandon_task(tx: Transaction, task: Task, status: task_pb2.TaskStatus.ValueType, reason: str) -> Task:
    """Ends a task as failed or cancelled, and queues a cleanup so that its check neither stays open nor passes."""
    if task.status in ACTIVE_STATUSES and status == task_pb2.TASK_STATUS_CANCELLED:
        tx.emit(TaskCancelled(task_id=task.task_id, request_id=task.request_id, reason=reason, owner=task.owner))
    task = await tasks.update(tx, task, status=status, reason=reason)
    await activity_log.record(
        tx, task, "task_failed" if status == task_pb2.TASK_STATUS_FAILED else "task_cancelled", reason
    )
    await approvals.withdraw_pending(tx, task)
    conclusion = "cancelled" if reason in OBSOLETE_REASONS else "action_required"
    await publications.enqueue(
        tx, task, receipt_pb2.PUBLICATION_KIND_CLEANUP, conclusion=conclusion if task.expects_review else ""
    )
    return task


async def complete_task(tx: Transaction, task: Task) -> Task:
    await activity_log.record(tx, task, "task_completed")
    await approvals.withdraw_pending(tx, task)
    if task.comment_id:
        await publications.enqueue(tx, task, receipt_pb2.PUBLICATION_KIND_CLEANUP)
    return await tasks.update(tx, task, status=task_pb2.TASK_STATUS_COMPLETED, reason="")


async def repeat_agent_request(lease: Lease) -> None:
    """Emits `TaskRequested` again, with growing pauses, for a task to which no run has attached.

    A database backup does not include the broker's queues. After a restore, the first event may have left the outbox
    without reaching the runtime's inbox.
    """
    async with lease.transaction() as tx:
        task = await tasks.get(tx, task_id=lease.subject, lock=True)
        if task.status == task_pb2.TASK_STATUS_OPEN:
            request_agent(tx, task)
            pause = min(max(tx.now - task.create_time, _REMINDER_AFTER), _LONGEST_PAUSE)
            tx.schedule(work_kinds.REMINDER, task.task_id, tx.now + pause)
