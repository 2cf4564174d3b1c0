"""Processes stored webhooks in order: opens and cancels tasks, and updates an installation's status."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta

from wakeline.publisher.v1 import policy_pb2
from wakeline.publisher.v1.connection_pb2 import Reviewer
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.telemetry import logs
from wakeline_chassis.work.lease import Lease
from wakeline_github_publisher import work_kinds
from wakeline_github_publisher.connections.management import update_installation_status
from wakeline_github_publisher.entities.connection import Connection, Delivery
from wakeline_github_publisher.entities.task import Task
from wakeline_github_publisher.github import app_api, pull_requests
from wakeline_github_publisher.github.client_factory import ClientFactory
from wakeline_github_publisher.github.errors import AccessWithdrawn, GitHubRefused, NotSent
from wakeline_github_publisher.store import account_links, activity_log, threads
from wakeline_github_publisher.store.queries import connections, deliveries, tasks
from wakeline_github_publisher.tasks import lifecycle
from wakeline_github_publisher.tasks.admission import TaskCandidate, TaskTrigger
from wakeline_github_publisher.webhooks import payloads
from wakeline_github_publisher.webhooks.admission import (
    DeliveryIgnored,
    PersonRefused,
    addressed_reviewers,
    admitted_reviewers,
    check_trigger,
    should_reopen,
)
from wakeline_github_publisher.webhooks.store_delivery import INSTALLATION_EVENTS, final_status

# GitHub can send a webhook a moment before its API knows the pull request.
_REFUSALS_BEFORE_IGNORING = 4
_BUSY_WAIT = timedelta(seconds=3)
_LONGEST_WAIT = timedelta(hours=24)


@dataclass(frozen=True)
class DeliveryWorker:
    """Processes a pull request's webhooks under one lease, so a slow read of an old head cannot cancel a new one."""

    github: ClientFactory

    async def __call__(self, lease: Lease) -> None:
        async with lease.transaction() as tx:
            ids = await deliveries.pending_ids(tx, lease.subject)
        for delivery_id in ids:
            async with lease.transaction() as tx:
                delivery = await deliveries.get(tx, delivery_id=delivery_id)
                connection = await connections.get(tx, connection_id=delivery.connection_id)
            if reason := await self._try_to_process(lease, delivery, connection):
                async with lease.transaction() as tx:
                    await finish_delivery(tx, delivery, connection, reason)

    async def _try_to_process(self, lease: Lease, delivery: Delivery, connection: Connection) -> str | None:
        """Processes a delivery, or reschedules it if its task is busy. Returns a reason code if it is ignored."""
        try:
            await self._process(lease, delivery, connection)
        except PersonRefused as refused:
            async with lease.transaction() as tx:
                person = refused.person
                await deliveries.update(tx, delivery, person_login=person.login, person_id=person.account_id)
            return str(refused)
        except DeliveryIgnored as ignored:
            return str(ignored)
        except lifecycle.TaskBusy:
            async with lease.transaction() as tx:
                if (age := tx.now - delivery.create_time) > _LONGEST_WAIT:
                    return "task_busy"
                tx.schedule(work_kinds.DELIVERIES, lease.subject, tx.now + max(_BUSY_WAIT, age / 10))
        except (AccessWithdrawn, GitHubRefused) as refusal:
            if isinstance(refusal, GitHubRefused) and lease.failures < _REFUSALS_BEFORE_IGNORING:
                raise NotSent(refusal.message) from None
            return "unreadable"
        except (LookupError, TypeError, ValueError) as error:
            # A response that cannot be parsed must not block the deliveries behind this one forever.
            if lease.failures < _REFUSALS_BEFORE_IGNORING:
                raise
            logs.unexpected(error)
            return "unreadable"
        return None

    async def _process(self, lease: Lease, delivery: Delivery, connection: Connection) -> None:
        event = delivery.event.partition(".")[0]
        if event in INSTALLATION_EVENTS and not connection.is_deleted:
            await self._refresh_installation(lease, delivery, connection)
            return
        trigger = check_trigger(connection, payloads.parse(delivery.payload).trigger(event, connection.app_login))
        trigger, replied_to = await _resolve_reply(lease, connection, trigger)
        repository = self.github.repository(lease.tenant, connection, trigger.repository_id, trigger.repository)
        pull = await pull_requests.pull(repository, trigger.number, is_issue=trigger.on_issue)
        person = trigger.requester or pull.author
        async with lease.transaction() as tx:
            await lifecycle.cancel_outdated_tasks(tx, connection, trigger, pull)
            user = await account_links.user(tx, connection.connection_id, person.account_id)
        candidate = TaskCandidate(connection, trigger, pull, person, user)
        # The first pass needs no request, so GitHub is asked for the person's permission only if that could matter.
        reviewers = admitted_reviewers(candidate, addressed_reviewers(candidate, replied_to), None)
        reviewers = admitted_reviewers(candidate, reviewers, await pull_requests.permission(repository, person))
        async with lease.transaction() as tx:
            # Every reviewer reviews, but one answer to a question is enough.
            chosen = reviewers if trigger.wants_review else reviewers[:1]
            opened = [await _open_or_reopen(tx, delivery, candidate, reviewer, replied_to) for reviewer in chosen]
            await finish_delivery(tx, delivery, connection, task_ids=[task.task_id for task in opened])

    async def _refresh_installation(self, lease: Lease, delivery: Delivery, connection: Connection) -> None:
        """Asks GitHub for the installation's status, since suspend and unsuspend webhooks can arrive out of order."""
        try:
            permissions = await app_api.granted_permissions(self.github.installation(lease.tenant, connection))
        except AccessWithdrawn:
            permissions = None
        async with lease.transaction() as tx:
            await update_installation_status(tx, connection, permissions)
            await finish_delivery(tx, delivery, connection)


async def _resolve_reply(lease: Lease, connection: Connection, trigger: TaskTrigger) -> tuple[TaskTrigger, Task | None]:
    """Finds the task whose finding a diff comment replies to. Any other diff comment must mention the App."""
    if not trigger.thread_id:
        return trigger, None
    async with lease.transaction() as tx:
        if task_id := await threads.task_id(tx, connection.connection_id, trigger.thread_id):
            task = await tasks.get(tx, task_id=task_id)
            # Checked before any request to GitHub, so that a reply that waits for hours uses none of the rate limit.
            await lifecycle.require_idle(tx, task)
            return replace(trigger, kind=policy_pb2.TRIGGER_COMMENT), task
    if not trigger.is_mention:
        raise DeliveryIgnored("not_addressed")
    return trigger, None


async def _open_or_reopen(
    tx: Transaction, delivery: Delivery, candidate: TaskCandidate, reviewer: Reviewer, replied_to: Task | None
) -> Task:
    if replied_to and replied_to.head_sha == candidate.pull.head_sha:
        task = await tasks.get(tx, task_id=replied_to.task_id, lock=True)
        return await lifecycle.reopen_task(tx, task, candidate, reviewer, candidate.trigger.request_id)
    task, is_new = await lifecycle.open_task(tx, candidate, reviewer)
    if not (is_new or task.origin_id) and should_reopen(task, candidate.trigger.kind):
        return await lifecycle.reopen_task(tx, task, candidate, reviewer, f"again:{delivery.delivery_id}")
    return task


async def finish_delivery(
    tx: Transaction, delivery: Delivery, connection: Connection, reason: str = "", task_ids: Sequence[str] = ()
) -> None:
    await deliveries.update(
        tx, delivery, status=final_status(reason), reason=reason, task_ids=list(task_ids), payload=b""
    )
    detail = " ".join(filter(None, [delivery.delivery_id, delivery.event, delivery.pull_request, reason]))
    await activity_log.record(tx, connection, "delivery_ignored" if reason else "delivery_accepted", detail)
