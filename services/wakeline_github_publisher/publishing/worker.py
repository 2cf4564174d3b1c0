"""Works through a pull request's publications in order, as its only writer."""

from dataclasses import dataclass, replace
from datetime import timedelta

import structlog

from wakeline.type.v1.receipt_pb2 import PUBLICATION_KIND_ASSESSMENT, PUBLICATION_KIND_SWEEP
from wakeline_chassis.database.engine import DatabaseUnavailable
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.errors import DomainError, Overloaded
from wakeline_chassis.telemetry import logs
from wakeline_chassis.work.lease import Lease, LeaseLost
from wakeline_github_publisher import work_kinds
from wakeline_github_publisher.entities.publication import Publication
from wakeline_github_publisher.github.client_factory import GitHub
from wakeline_github_publisher.github.errors import RateLimited
from wakeline_github_publisher.publishing import retry_policy
from wakeline_github_publisher.publishing.attempt import Attempt
from wakeline_github_publisher.publishing.idempotent_writer import Deleted, Ledger, OutcomeUnknown, Rejected
from wakeline_github_publisher.publishing.preconditions import CancelledByOperator, Guard, OutOfAttempts
from wakeline_github_publisher.publishing.receipt_waiter import Progress
from wakeline_github_publisher.publishing.rendering import Links
from wakeline_github_publisher.store import queue, writes
from wakeline_github_publisher.store.records import publications
from wakeline_github_publisher.tasks.approvals import record_attempt
from wakeline_github_publisher.usecases import authority

log = structlog.get_logger()


@dataclass(frozen=True)
class Publisher:
    github: GitHub
    progress: Progress
    # How long after its intent a write may still turn up: the request's timeout and GitHub's lag.
    uncertainty: timedelta
    public_url: str

    async def __call__(self, lease: Lease) -> None:
        while True:
            async with lease.transaction() as tx:
                publication = await _next(tx, lease.subject)
            if publication is None:
                return
            setback = await self._setback(lease, publication)
            async with lease.transaction() as tx:
                publication = retry_policy.after(publication, setback, tx.now)
                await record_attempt(tx, publication)
            log.info("publication_attempted", publication=publication.publication_id, code=publication.code)
            self.progress.announce(publication.publication_id)

    async def _setback(self, lease: Lease, publication: Publication) -> Exception | None:
        try:
            await self._attempt(lease, publication)
        except (LeaseLost, DatabaseUnavailable):
            raise
        except (DomainError, OutcomeUnknown, Rejected, Deleted, OutOfAttempts, CancelledByOperator) as setback:
            if isinstance(setback, Overloaded) and not isinstance(setback, RateLimited):
                raise
            return setback
        except Exception as error:
            # It counts as a failure, or one odd answer would hold up the pull request for ever.
            return logs.unexpected(error)
        return None

    async def _attempt(self, lease: Lease, publication: Publication) -> None:
        async with lease.transaction() as tx:
            standing = await authority.load(tx, publication.task_id, publication.run_id)
            # A sweep may come after its task was opened again, and must use the markers of its own time.
            task = replace(standing.task, request_id=publication.request_id, run_id=publication.run_id)
            known = await writes.of(tx, publication)
            earlier = (
                await writes.earlier_summaries(tx, task) if publication.kind == PUBLICATION_KIND_ASSESSMENT else []
            )
        standing.check_connection()
        repository = self.github.repository(lease.tenant, standing.connection, task.repository_id, task.repository)
        guard = Guard(lease, publication, repository, self.github.throttle(lease.tenant, standing.connection))
        if not any(write.settle_time and not write.object for write in known):
            # With no write in doubt there is nothing to look for first, so this holds even while GitHub is down.
            await guard.check_locally()
        ledger = Ledger(lease, guard, task, known, tx.now, self.uncertainty)
        await Attempt(lease, publication, standing, task, repository, ledger, Links(self.public_url, earlier)).run()


async def _next(tx: Transaction, subject: str) -> Publication | None:
    """Each waits for the one before it, unless that is a sweep or waits for an operator."""
    pending = await queue.pending(tx, subject=subject)
    parked = [each for each in pending if each.next_attempt_time is None]
    waiting = [each for each in pending if each.next_attempt_time and not any(map(each.rests_on, parked))]
    in_line = [each for each in waiting if each.kind != PUBLICATION_KIND_SWEEP]
    overtaking = [each for each in waiting if each.kind == PUBLICATION_KIND_SWEEP or each.cancel_requested]
    for candidate in [*in_line[:1], *overtaking]:
        if candidate.next_attempt_time and candidate.next_attempt_time <= tx.now:
            return await publications.get(tx, publication_id=candidate.publication_id)
        tx.schedule(work_kinds.PUBLICATIONS, subject, candidate.next_attempt_time)
    return None
