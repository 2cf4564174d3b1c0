"""Processes stored webhooks in order: opens and cancels tasks, and updates an installation's status."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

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
from wakeline_github_publisher.github.repository_client import Repository
from wakeline_github_publisher.store import account_links, activity_log, review_history, threads
from wakeline_github_publisher.store.queries import connections, deliveries, tasks
from wakeline_github_publisher.tasks import automatic_reviews, lifecycle, merge_groups
from wakeline_github_publisher.tasks.admission import MergeGroup, TaskCandidate, TaskTrigger
from wakeline_github_publisher.webhooks import carry_over, payloads
from wakeline_github_publisher.webhooks.admission import (
    DeliveryIgnored,
    PersonRefused,
    addressed_reviewers,
    check_trigger,
    ignored_for,
    should_reopen,
)
from wakeline_github_publisher.webhooks.store_delivery import INSTALLATION_EVENTS, final_status

# GitHub can send a webhook a moment before its API knows the pull request.
_REFUSALS_BEFORE_IGNORING = 4
_BUSY_WAIT = timedelta(seconds=3)
_LAG_WAIT = timedelta(seconds=0.5)
_LONGEST_WAIT = timedelta(hours=24)
# A push that comes this soon after another is part of a burst.
BURST_WINDOW = timedelta(minutes=1)


class _Postponed(Exception):
    """The delivery is processed again at the time given, or when the pull request's next webhook arrives."""

    def __init__(self, until: datetime) -> None:
        self.until = until


@dataclass(frozen=True)
class DeliveryWorker:
    """Processes a pull request's webhooks under one lease, so a slow read of an old head cannot cancel a new one."""

    github: ClientFactory
    push_quiet: timedelta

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
        """Processes a delivery, or reschedules it if it must wait. Returns a reason code if it is ignored."""
        try:
            await self._process(lease, delivery, connection)
        except PersonRefused as refused:
            async with lease.transaction() as tx:
                person = refused.person
                await deliveries.update(tx, delivery, person_login=person.login, person_id=person.account_id)
            return str(refused)
        except DeliveryIgnored as ignored:
            return str(ignored)
        except _Postponed as postponed:
            async with lease.transaction() as tx:
                tx.schedule(work_kinds.DELIVERIES, lease.subject, postponed.until)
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
        if trigger.merge_group:
            await _process_merge_group(lease, delivery, connection, trigger, trigger.merge_group)
            return
        trigger, replied_to = await _resolve_reply(lease, connection, trigger)
        repository = self.github.repository(lease.tenant, connection, trigger.repository_id, trigger.repository)
        pull = await pull_requests.pull(repository, trigger.number, is_issue=trigger.on_issue)
        person = trigger.requester or pull.author
        async with lease.transaction() as tx:
            age = tx.now - delivery.create_time
            if trigger.reported and age < trigger.reported.lag_allowance(pull):
                raise _Postponed(tx.now + max(_LAG_WAIT, age / 4))
            await lifecycle.cancel_outdated_tasks(tx, connection, trigger, pull)
            user = await account_links.user(tx, connection.connection_id, person.account_id)
        if trigger.kind == policy_pb2.TRIGGER_SYNCHRONIZE:
            await self._wait_for_last_push(lease, delivery)
        candidate = TaskCandidate(connection, trigger, pull, person, user)
        if trigger.is_automatic and person.login == connection.app_login:
            # The App's own pull request is reviewed only on request, but that review's pass must not outlive its base.
            await _withdraw_outdated_passes(lease, candidate, connection.settings.reviewers)
        reviewers = await _admit(lease, repository, candidate, addressed_reviewers(candidate, replied_to))
        # A comparison that GitHub keeps failing must not stand in the way of a review.
        may_reuse = trigger.is_automatic and lease.failures < _REFUSALS_BEFORE_IGNORING
        reusable = {
            each.name: await carry_over.find(lease, repository, candidate, each) for each in reviewers if may_reuse
        }
        async with lease.transaction() as tx:
            # Every reviewer reviews, but one answer to a question is enough.
            opened = [
                await _open_automatic(tx, delivery, candidate, reviewer, reusable.get(reviewer.name))
                if trigger.is_automatic
                else await _open_requested(tx, candidate, reviewer, replied_to)
                for reviewer in (reviewers if trigger.wants_review else reviewers[:1])
            ]
            await finish_delivery(tx, delivery, connection, task_ids=[task.task_id for task in opened])

    async def _wait_for_last_push(self, lease: Lease, push: Delivery) -> None:
        """Lets a single push through at once. In a burst, only the last is reviewed, once no other has followed it."""
        async with lease.transaction() as tx:
            if await review_history.has_later_push(tx, push):
                raise DeliveryIgnored("newer_push")
            quiet_time = push.create_time + self.push_quiet
            if tx.now < quiet_time and await review_history.follows_a_push(tx, push, BURST_WINDOW):
                raise _Postponed(quiet_time)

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


async def _admit(
    lease: Lease, repository: Repository, candidate: TaskCandidate, reviewers: list[Reviewer]
) -> list[Reviewer]:
    """Returns the reviewers whose policy admits the task. Raises `DeliveryIgnored` if there is none."""
    refusals = [candidate.refusal(reviewer, None) for reviewer in reviewers]
    # The first pass needs no request, so GitHub is asked for the person's permission only if that could matter.
    if candidate.person and not all(refusals):
        permission = await pull_requests.permission(repository, candidate.person)
        refusals = [candidate.refusal(reviewer, permission) for reviewer in reviewers]
    admitted = [reviewer for reviewer, refusal in zip(reviewers, refusals, strict=True) if not refusal]
    if candidate.trigger.is_automatic and any(refusals):
        await _withdraw_outdated_passes(lease, candidate, [each for each in reviewers if each not in admitted])
    if not admitted:
        raise ignored_for(candidate, refusals[0] if refusals else None)
    return admitted


async def _withdraw_outdated_passes(lease: Lease, candidate: TaskCandidate, reviewers: Sequence[Reviewer]) -> None:
    async with lease.transaction() as tx:
        for reviewer in reviewers:
            await automatic_reviews.withdraw_outdated_pass(tx, candidate, reviewer)


async def _open_automatic(
    tx: Transaction,
    delivery: Delivery,
    candidate: TaskCandidate,
    reviewer: Reviewer,
    reusable: carry_over.ReusableReview | None,
) -> Task:
    origin_id = (await automatic_reviews.identify(tx, candidate, reviewer)).origin_id
    if reusable and (carried := await carry_over.open_task(tx, candidate, reviewer, origin_id, reusable)):
        return carried
    task, is_new = await lifecycle.open_task(tx, candidate, reviewer, origin_id)
    if not is_new and should_reopen(task, candidate.trigger.kind):
        return await lifecycle.reopen_task(tx, task, candidate, reviewer, f"again:{delivery.delivery_id}")
    return task


async def _open_requested(
    tx: Transaction, candidate: TaskCandidate, reviewer: Reviewer, replied_to: Task | None
) -> Task:
    if replied_to and replied_to.reviews(candidate.pull):
        task = await tasks.get(tx, task_id=replied_to.task_id, lock=True)
        return await lifecycle.reopen_task(tx, task, candidate, reviewer, candidate.trigger.request_id)
    return (await lifecycle.open_task(tx, candidate, reviewer))[0]


async def _process_merge_group(
    lease: Lease, delivery: Delivery, connection: Connection, trigger: TaskTrigger, group: MergeGroup
) -> None:
    async with lease.transaction() as tx:
        act = merge_groups.end_tasks if group.is_destroyed else merge_groups.open_tasks
        affected = await act(tx, connection, trigger, group)
        await finish_delivery(tx, delivery, connection, task_ids=[task.task_id for task in affected])


async def finish_delivery(
    tx: Transaction, delivery: Delivery, connection: Connection, reason: str = "", task_ids: Sequence[str] = ()
) -> None:
    await deliveries.update(
        tx, delivery, status=final_status(reason), reason=reason, task_ids=list(task_ids), payload=b""
    )
    detail = " ".join(filter(None, [delivery.delivery_id, delivery.event, delivery.pull_request, reason]))
    await activity_log.record(tx, connection, "delivery_ignored" if reason else "delivery_accepted", detail)
