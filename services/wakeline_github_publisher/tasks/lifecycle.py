"""Opens a task, opens one again, and withdraws those that are out of date."""

import uuid
from dataclasses import dataclass
from typing import Any

from wakeline.publisher.v1 import task_pb2
from wakeline.publisher.v1.connection_pb2 import Reviewer
from wakeline.publisher.v1.events_pb2 import TaskRequested
from wakeline.type.v1 import receipt_pb2
from wakeline_chassis.database.transaction import Transaction
from wakeline_github_publisher import work_kinds
from wakeline_github_publisher.connections import policy as rules
from wakeline_github_publisher.entities.connection import Connection
from wakeline_github_publisher.entities.pull_request import Person, Pull
from wakeline_github_publisher.entities.task import UNDER_WAY, Task
from wakeline_github_publisher.entities.write import REACTION
from wakeline_github_publisher.store import activity_log, queue
from wakeline_github_publisher.store.records import attachments, tasks
from wakeline_github_publisher.tasks import approvals
from wakeline_github_publisher.tasks.trigger import Occasion


class TaskBusy(Exception):
    """The task has a run or a publication under way, and can be opened again only after that."""


@dataclass(frozen=True, slots=True)
class Opening:
    connection: Connection
    occasion: Occasion
    # What GitHub says now, not what a webhook said then.
    pull: Pull
    # None for an operator's request.
    person: Person | None
    linked_user: str | None
    owner: str = ""
    for_outside_agent: bool = False

    def refusal(self, reviewer: Reviewer, permission: str | None) -> str | None:
        """With no `permission`, only what can be decided without asking GitHub about the person."""
        policy, trigger = rules.effective(reviewer, self.occasion.repository_id), self.occasion.trigger
        if self.person is None:
            return None
        linked = self.linked_user is not None
        return (
            rules.event_refusal(policy, trigger, self.pull)
            or rules.person_refusal(policy, trigger, self.person, linked=linked)
            or (None if permission is None or rules.has_access(policy, permission, linked=linked) else "no_access")
        )

    async def open(self, tx: Transaction, reviewer: Reviewer) -> tuple[Task, bool]:
        """The task, and whether this opened it."""
        identity: dict[str, Any] = {
            "connection_id": self.connection.connection_id,
            "reviewer": reviewer.name,
            "repository_id": self.occasion.repository_id,
            "number": self.occasion.number,
            "head_sha": self.pull.head_sha,
            "origin_id": self.occasion.request_id,
        }
        task = Task(task_id=uuid.uuid4().hex, create_time=tx.now, **identity, **self._turn(reviewer))
        if not await tasks.insert_new(tx, task):
            return await tasks.get(tx, lock=True, **identity), False
        return await _announce(tx, task, "task_opened"), True

    async def reopen(self, tx: Transaction, task: Task, reviewer: Reviewer, request_id: str) -> Task:
        """The caller holds the task's lock."""
        if task.request_id == request_id:
            return task
        await require_idle(tx, task)
        # It keeps its owner, who must go on seeing the review. A reply is public on the pull request anyway.
        turn = self._turn(reviewer) | {"request_id": request_id, "owner": task.owner}
        return await _announce(tx, await tasks.update(tx, task, **turn), "task_reopened")

    def _turn(self, reviewer: Reviewer) -> dict[str, Any]:
        occasion, policy = self.occasion, rules.effective(reviewer, self.occasion.repository_id)
        person = self.person or Person("", 0, is_bot=False)
        return {
            "owner": self.owner or self.linked_user or self.connection.owner,
            "repository": self.pull.shown.repository,
            "generation": self.connection.generation,
            "assigned_profile": reviewer.agent_profile,
            "agent_profile": "" if self.for_outside_agent else reviewer.agent_profile,
            "policy": policy,
            "policy_revision": reviewer.revision,
            "request_id": occasion.request_id,
            "trigger": occasion.trigger,
            "initiator_login": person.login,
            "initiator_id": person.account_id,
            "initiator_is_bot": person.is_bot,
            "expects_review": occasion.wants_review,
            "prompt": occasion.prompt(self.pull, policy),
            "comment_id": occasion.comment_id,
            "thread_id": occasion.thread_id,
            "status": task_pb2.TASK_STATUS_OPEN,
            "reason": "",
            "run_id": "",
            "publication_id": "",
        }


async def require_idle(tx: Transaction, task: Task) -> None:
    run = await attachments.find(tx, run_id=task.run_id) if task.run_id else None
    unfinished = await queue.pending(tx, task_id=task.task_id)
    if task.status in UNDER_WAY or (run and not run.termination):
        raise TaskBusy
    if any(each.kind != receipt_pb2.PUBLICATION_KIND_SWEEP for each in unfinished):
        raise TaskBusy


async def withdraw_outdated(tx: Transaction, connection: Connection, occasion: Occasion, pull: Pull) -> None:
    where = {
        "connection_id": connection.connection_id,
        "repository_id": occasion.repository_id,
        "number": occasion.number,
    }
    unfinished = tasks.table.c.status.in_([*UNDER_WAY, task_pb2.TASK_STATUS_PUBLISHING])
    query = tasks.select(tx, **where).where(unfinished).order_by(tasks.table.c.task_id)
    for task in await tasks.all(tx, query.with_for_update(key_share=True)):
        is_stale = task.head_sha != pull.head_sha
        if task.status in UNDER_WAY and (is_stale or (not pull.is_open and not occasion.trigger)):
            await approvals.abandon(tx, task, task_pb2.TASK_STATUS_CANCELLED, "stale_head" if is_stale else "closed")
        if is_stale:
            # One that waits for an approval would otherwise never learn that it is too late.
            for parked in await queue.pending(tx, task_id=task.task_id):
                if parked.next_attempt_time is None:
                    await approvals.wake(tx, parked)


async def _announce(tx: Transaction, task: Task, action: str) -> Task:
    await activity_log.note(tx, task, action, f"{task.pull_request} {task.head_sha} {task.request_id}".strip())
    if task.comment_id:
        await approvals.enqueue(tx, task, receipt_pb2.PUBLICATION_KIND_REACTION, slot=REACTION)
    request_agent(tx, task)
    if task.agent_profile:
        tx.schedule(work_kinds.REMINDER, task.task_id, tx.now + work_kinds.REMINDER_AFTER)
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
