"""Acts on a pull request's stored webhooks, or an installation's."""

from dataclasses import dataclass, replace
from datetime import timedelta

from wakeline.publisher.v1 import policy_pb2
from wakeline.publisher.v1.connection_pb2 import Reviewer
from wakeline_chassis.telemetry import logs
from wakeline_chassis.work.lease import Lease
from wakeline_github_publisher import work_kinds
from wakeline_github_publisher.connections.management import set_standing
from wakeline_github_publisher.entities.connection import Connection
from wakeline_github_publisher.entities.delivery import Delivery
from wakeline_github_publisher.entities.task import Task, check_name
from wakeline_github_publisher.github import app_api, pull_requests
from wakeline_github_publisher.github.client_factory import GitHub
from wakeline_github_publisher.github.errors import AccessWithdrawn, GitHubRefused, NotSent
from wakeline_github_publisher.store import account_links, dispatching, threads
from wakeline_github_publisher.store.records import connections, deliveries, tasks
from wakeline_github_publisher.tasks.lifecycle import Opening, TaskBusy, require_idle, withdraw_outdated
from wakeline_github_publisher.tasks.trigger import Occasion
from wakeline_github_publisher.webhooks import payloads
from wakeline_github_publisher.webhooks.intake import INSTALLATION_EVENTS, open_tasks, settle

# GitHub can send a webhook a moment before its API knows the pull request.
_REFUSALS_BEFORE_IGNORING = 4
_BUSY_WAIT = timedelta(seconds=3)
_LONGEST_WAIT = timedelta(hours=24)


class _Ignored(Exception):
    """Its argument is the reason."""


@dataclass(frozen=True)
class Dispatcher:
    """It holds the pull request, not the delivery. Otherwise a slow read of an old head could cancel a new one."""

    github: GitHub

    async def __call__(self, lease: Lease) -> None:
        async with lease.transaction() as tx:
            ids = await dispatching.undispatched(tx, lease.subject)
        for delivery_id in ids:
            async with lease.transaction() as tx:
                delivery = await deliveries.get(tx, delivery_id=delivery_id)
                connection = await connections.get(tx, connection_id=delivery.connection_id)
            reason = await self._reason_to_ignore(lease, delivery, connection)
            if reason:
                async with lease.transaction() as tx:
                    await settle(tx, delivery, connection, reason)

    async def _reason_to_ignore(self, lease: Lease, delivery: Delivery, connection: Connection) -> str | None:
        try:
            await self._dispatch(lease, delivery, connection)
        except _Ignored as ignored:
            return str(ignored)
        except TaskBusy:
            async with lease.transaction() as tx:
                if tx.now - delivery.create_time > _LONGEST_WAIT:
                    return "task_busy"
                tx.schedule(
                    work_kinds.DELIVERIES, lease.subject, tx.now + max(_BUSY_WAIT, (tx.now - delivery.create_time) / 10)
                )
        except (AccessWithdrawn, GitHubRefused) as refusal:
            if isinstance(refusal, GitHubRefused) and lease.failures < _REFUSALS_BEFORE_IGNORING:
                raise NotSent(refusal.message) from None
            return "unreadable"
        except (LookupError, TypeError, ValueError) as error:
            # An answer that cannot be understood must not hold up the deliveries behind it for ever.
            if lease.failures < _REFUSALS_BEFORE_IGNORING:
                raise
            logs.unexpected(error)
            return "unreadable"
        return None

    async def _dispatch(self, lease: Lease, delivery: Delivery, connection: Connection) -> None:
        event = delivery.event.partition(".")[0]
        if event in INSTALLATION_EVENTS and not connection.is_deleted:
            await self._check_installation(lease, delivery, connection)
            return
        occasion = payloads.parse(delivery.payload).occasion(event, connection.app_login)
        if not connection.is_active:
            raise _Ignored("connection_inactive")
        if isinstance(occasion, str):
            raise _Ignored(occasion)
        if not connection.covers(occasion.repository_id):
            raise _Ignored("repository_not_enabled")
        await self._open(lease, delivery, connection, *await _addressed(lease, connection, occasion))

    async def _check_installation(self, lease: Lease, delivery: Delivery, connection: Connection) -> None:
        """A suspension and its end can arrive in either order, so GitHub is asked how things stand."""
        try:
            permissions = await app_api.granted_permissions(self.github.installation(lease.tenant, connection))
        except AccessWithdrawn:
            permissions = None
        async with lease.transaction() as tx:
            await set_standing(tx, connection, permissions)
            await settle(tx, delivery, connection)

    async def _open(
        self, lease: Lease, delivery: Delivery, connection: Connection, occasion: Occasion, replied_to: Task | None
    ) -> None:
        repository = self.github.repository(lease.tenant, connection, occasion.repository_id, occasion.repository)
        pull = await pull_requests.pull(repository, occasion.number, is_issue=occasion.on_issue)
        person = occasion.asker or pull.author
        async with lease.transaction() as tx:
            await withdraw_outdated(tx, connection, occasion, pull)
            user = await account_links.user(tx, connection.connection_id, person.account_id)
        if person.login == connection.app_login:
            raise _Ignored("own_event")
        if not occasion.trigger or (occasion.wants_review and not pull.is_open):
            raise _Ignored("closed")

        opening = Opening(connection, occasion, pull, person, user)
        meant = [
            reviewer
            for reviewer in connection.settings.reviewers
            if occasion.check_name in ("", check_name(reviewer.name))
            and (replied_to is None or replied_to.reviewer == reviewer.name)
        ]
        # GitHub is asked about the person only if its answer could matter.
        admitted = _admitted(
            opening, _admitted(opening, meant, None), await pull_requests.permission(repository, person)
        )
        async with lease.transaction() as tx:
            # Each reviewer reviews, but one answer to a question is enough.
            await open_tasks(tx, delivery, opening, admitted if occasion.wants_review else admitted[:1], replied_to)


async def _addressed(lease: Lease, connection: Connection, occasion: Occasion) -> tuple[Occasion, Task | None]:
    """A comment on the diff is for us if it is in a finding's thread, or mentions the App."""
    if not occasion.thread_id:
        return occasion, None
    async with lease.transaction() as tx:
        task_id = await threads.task_id(tx, connection.connection_id, occasion.thread_id)
        if task_id:
            task = await tasks.get(tx, task_id=task_id)
            # Before GitHub is asked anything, or a reply that waits for hours would use up the rate limit.
            await require_idle(tx, task)
            return replace(occasion, trigger=policy_pb2.TRIGGER_COMMENT), task
    if not occasion.is_mention:
        raise _Ignored("not_addressed")
    return occasion, None


def _admitted(opening: Opening, reviewers: list[Reviewer], permission: str | None) -> list[Reviewer]:
    refusals = [opening.refusal(reviewer, permission) for reviewer in reviewers]
    if all(refusals):
        raise _Ignored(refusals[0] if refusals else "not_addressed")
    return [reviewer for reviewer, refusal in zip(reviewers, refusals, strict=True) if not refusal]
