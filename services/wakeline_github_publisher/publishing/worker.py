"""Attempts a pull request's pending publications in order, as its only writer, and records each outcome."""

from dataclasses import dataclass, replace
from datetime import timedelta

import structlog
from prometheus_client import Gauge
from sqlalchemy.ext.asyncio import AsyncConnection

from wakeline.publisher.v1 import task_pb2
from wakeline.publisher.v1.events_pb2 import PublicationSettled
from wakeline.type.v1 import receipt_pb2
from wakeline.type.v1.receipt_pb2 import PublicationStatus
from wakeline_chassis.database.engine import DatabaseUnavailable
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.errors import DomainError, Overloaded
from wakeline_chassis.telemetry import logs
from wakeline_chassis.work.lease import Lease, LeaseLost
from wakeline_github_publisher import work_kinds
from wakeline_github_publisher.entities.publication import (
    AWAITING_APPROVAL,
    AWAITING_REVIEWS,
    Publication,
    next_in_line,
)
from wakeline_github_publisher.github.client_factory import ClientFactory
from wakeline_github_publisher.github.errors import RateLimited
from wakeline_github_publisher.publishing import retry_policy
from wakeline_github_publisher.publishing.attempt import Attempt
from wakeline_github_publisher.publishing.idempotent_writer import IdempotentWriter
from wakeline_github_publisher.publishing.preconditions import WritePreconditions
from wakeline_github_publisher.publishing.receipt_waiter import ReceiptWaiter
from wakeline_github_publisher.publishing.rendering import Links
from wakeline_github_publisher.store import activity_log, writes
from wakeline_github_publisher.store.queries import approvals, publications, tasks
from wakeline_github_publisher.tasks.approvals import hold_for_approval, void_late_rejection
from wakeline_github_publisher.tasks.attach_run import load_authorization
from wakeline_github_publisher.tasks.lifecycle import abandon_task, complete_task

log = structlog.get_logger()

RETRYING = Gauge("wakeline_publications_retrying", "Publications that are waiting to be retried.")
RETRYING_AGE = Gauge(
    "wakeline_publication_retrying_age_seconds", "The age of the oldest publication that awaits a retry."
)
_KINDS_WITH_VERDICT = (receipt_pb2.PUBLICATION_KIND_ASSESSMENT, receipt_pb2.PUBLICATION_KIND_CHECK_UPDATE)
_ENDS_TASK_AS = {
    receipt_pb2.PUBLICATION_STATUS_CANCELLED: task_pb2.TASK_STATUS_CANCELLED,
    receipt_pb2.PUBLICATION_STATUS_FAILED: task_pb2.TASK_STATUS_FAILED,
}


@dataclass(frozen=True)
class PublicationWorker:
    github: ClientFactory
    receipt_waiter: ReceiptWaiter
    # How long a sent write may take to show up: the request timeout plus the lag of GitHub's lists.
    settle_window: timedelta
    public_url: str

    async def __call__(self, lease: Lease) -> None:
        while True:
            async with lease.transaction() as tx:
                publication = await _next_due(tx, lease.subject)
            if publication is None:
                return
            error = await self._try_to_publish(lease, publication)
            async with lease.transaction() as tx:
                publication = retry_policy.after_attempt(publication, error, tx.now)
                await _record_attempt(tx, publication)
            log.info("publication_attempted", publication=publication.publication_id, code=publication.code)
            self.receipt_waiter.notify_attempted(lease.tenant, publication.publication_id)

    async def _try_to_publish(self, lease: Lease, publication: Publication) -> Exception | None:
        """Makes one attempt to publish to GitHub. Returns the error that stopped it, or None if it succeeded."""
        try:
            await self._publish(lease, publication)
        except (LeaseLost, DatabaseUnavailable):
            raise
        except (DomainError, retry_policy.AttemptStopped) as error:
            if isinstance(error, Overloaded) and not isinstance(error, RateLimited):
                raise
            return error
        except Exception as error:
            # A bug counts as a failure, or one unexpected response would block the pull request forever.
            return logs.unexpected(error)
        return None

    async def _publish(self, lease: Lease, publication: Publication) -> None:
        async with lease.transaction() as tx:
            authorization = await load_authorization(tx, publication.task_id, publication.run_id)
            # A sweep may run after its task was reopened, and must use the markers of the request that it belongs to.
            task = replace(authorization.task, request_id=publication.request_id, run_id=publication.run_id)
            # A verdict that is carried over links to the run that made it.
            task = replace(task, run_id=task.run_id or task.carried_over.run_id)
            known = await writes.of_publication(tx, publication)
            is_assessment = publication.kind in _KINDS_WITH_VERDICT
            links = Links(self.public_url, await writes.earlier_summary_urls(tx, task) if is_assessment else [])
        if job := authorization.connection.job:
            # The console stops with the job.
            links = replace(links, public_url="", job_url=job.url)
        authorization.check_connection()
        repository = self.github.repository(lease.tenant, authorization.connection, task.repository_id, task.repository)
        throttle = self.github.throttle(lease.tenant, authorization.connection)
        preconditions = WritePreconditions(lease, publication, repository, throttle)
        if not any(write.settle_time and not write.object for write in known):
            # No write has an unknown outcome, so the publication can be cancelled at once, even while GitHub is down.
            await preconditions.check_stored_state()
        by_slot = {each.slot: each for each in known}
        writer = IdempotentWriter(lease, preconditions, task, by_slot, tx.now, self.settle_window)
        await Attempt(lease, publication, authorization, task, repository, writer, links).run()


async def _next_due(tx: Transaction, subject: str) -> Publication | None:
    """Returns the pull request's next publication if it is due. Otherwise schedules the worker for when it will be."""
    for candidate in next_in_line(await publications.pending(tx, subject=subject)):
        if candidate.next_attempt_time and candidate.next_attempt_time <= tx.now:
            return await publications.get(tx, publication_id=candidate.publication_id)
        tx.schedule(work_kinds.PUBLICATIONS, subject, candidate.next_attempt_time)
    return None


async def _record_attempt(tx: Transaction, attempted: Publication) -> None:
    task = await tasks.get(tx, task_id=attempted.task_id, lock=True)
    progress = ("status", "code", "detail", "attempts", "failures", "next_attempt_time")
    publication = await publications.update(tx, attempted, **{name: getattr(attempted, name) for name in progress})
    if publication.code == AWAITING_REVIEWS:
        return
    outcome = PublicationStatus.Name(publication.status).removeprefix("PUBLICATION_STATUS_").lower()
    detail = f"{publication.publication_id} {publication.code}".strip()
    await activity_log.record(tx, task, f"publication_{outcome}", detail)
    if publication.is_pending:
        if publication.code == AWAITING_APPROVAL:
            await hold_for_approval(tx, replace(task, run_id=publication.run_id), publication)
        return
    if publication.status == receipt_pb2.PUBLICATION_STATUS_CANCELLED:
        await approvals.withdraw_pending(tx, task, publication.publication_id)
    elif publication.tool and publication.status == receipt_pb2.PUBLICATION_STATUS_PUBLISHED:
        await void_late_rejection(tx, task, publication)
    if publication.run_id:
        receipt = await writes.receipt_of(tx, publication)
        tx.emit(PublicationSettled(task_id=task.task_id, run_id=publication.run_id, owner=task.owner, receipt=receipt))
    if publication.publication_id == task.publication_id:
        if publication.status in _ENDS_TASK_AS:
            await abandon_task(tx, task, _ENDS_TASK_AS[publication.status], publication.code)
        else:
            await complete_task(tx, task)


async def measure_publications(connection: AsyncConnection) -> None:
    count, age = await publications.retrying(connection)
    RETRYING.set(count)
    RETRYING_AGE.set(age)
