"""Opens and ends the tasks that give a merge group's commit its checks. They have a publication, but no agent."""

import uuid

from wakeline.publisher.v1 import policy_pb2, task_pb2
from wakeline.publisher.v1.connection_pb2 import Reviewer
from wakeline.type.v1.receipt_pb2 import PUBLICATION_KIND_MERGE_GROUP
from wakeline_chassis.database.transaction import Transaction
from wakeline_github_publisher.connections import policy as rules
from wakeline_github_publisher.entities.connection import Connection
from wakeline_github_publisher.entities.task import GROUP_DESTROYED, Task
from wakeline_github_publisher.store import activity_log
from wakeline_github_publisher.store.queries import publications, tasks
from wakeline_github_publisher.tasks.admission import MergeGroup, TaskTrigger

_ORIGIN = "merge_group"


async def open_tasks(tx: Transaction, connection: Connection, trigger: TaskTrigger, group: MergeGroup) -> list[Task]:
    existing = {task.reviewer: task for task in await tasks.matching(tx, **_identity(connection, trigger, group))}
    return [
        existing.get(reviewer.name) or await _open_task(tx, connection, trigger, group, reviewer)
        for reviewer in connection.settings.reviewers
    ]


async def end_tasks(tx: Transaction, connection: Connection, trigger: TaskTrigger, group: MergeGroup) -> list[Task]:
    """Stops a destroyed group's wait for reviews. Its publication ends the task, once no write is in flight."""
    unfinished = await tasks.lock_unfinished(tx, **_identity(connection, trigger, group))
    for task in unfinished:
        await tasks.update(tx, task, reason=GROUP_DESTROYED)
        for waiting in await publications.pending(tx, publication_id=task.publication_id):
            await publications.attempt_now(tx, waiting)
    return unfinished


async def _open_task(
    tx: Transaction, connection: Connection, trigger: TaskTrigger, group: MergeGroup, reviewer: Reviewer
) -> Task:
    task = Task(
        task_id=uuid.uuid4().hex,
        connection_id=connection.connection_id,
        reviewer=reviewer.name,
        repository_id=trigger.repository_id,
        number=trigger.number,
        head_sha=group.head_sha,
        origin_id=_ORIGIN,
        create_time=tx.now,
        owner=connection.owner,
        repository=trigger.repository,
        generation=connection.generation,
        assigned_profile=reviewer.agent_profile,
        agent_profile="",
        policy=rules.effective(reviewer, trigger.repository_id),
        policy_revision=reviewer.revision,
        request_id=_ORIGIN,
        trigger=policy_pb2.TRIGGER_MERGE_GROUP,
        initiator_login="",
        initiator_id=0,
        initiator_is_bot=False,
        expects_review=True,
        prompt="",
        comment_id=0,
        thread_id=0,
        status=task_pb2.TASK_STATUS_PUBLISHING,
        reason="",
        run_id="",
        publication_id="",
        base_ref=group.base_ref,
    )
    await tasks.insert_new(tx, task)
    await activity_log.record(tx, task, "task_opened", f"{task.pull_request} {task.head_sha} {_ORIGIN}")
    publication = await publications.enqueue(tx, task, PUBLICATION_KIND_MERGE_GROUP)
    return await tasks.update(tx, task, publication_id=publication.publication_id)


def _identity(connection: Connection, trigger: TaskTrigger, group: MergeGroup) -> dict[str, object]:
    place = {"connection_id": connection.connection_id, "repository_id": trigger.repository_id}
    return {**place, "number": trigger.number, "head_sha": group.head_sha, "origin_id": _ORIGIN}
