"""Works through a pull request's publications in order, as its only writer."""

from dataclasses import dataclass
from datetime import datetime, timedelta

import structlog

from wakeline.type.v1.receipt_pb2 import (
    PUBLICATION_STATUS_CANCELLED,
    PUBLICATION_STATUS_FAILED,
    PUBLICATION_STATUS_PENDING,
    PUBLICATION_STATUS_PUBLISHED,
)
from wakeline_chassis.backoff import Backoff
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.errors import FailedPrecondition
from wakeline_chassis.work.lease import Lease
from wakeline_github_publisher.domain import work
from wakeline_github_publisher.domain.errors import StaleHead
from wakeline_github_publisher.domain.publication import MAX_FAILURES, OUTAGE_ALLOWANCE, Publication
from wakeline_github_publisher.github.errors import (
    AccessWithdrawn,
    GitHubRefused,
    GitHubUnavailable,
    RateLimited,
)
from wakeline_github_publisher.github.gateway import GitHub
from wakeline_github_publisher.store import writes
from wakeline_github_publisher.store.records import connections, publications, tasks
from wakeline_github_publisher.usecases.once import Ledger, OutcomeUnknown, OutOfAttempts, Rejected
from wakeline_github_publisher.usecases.progress import Progress
from wakeline_github_publisher.usecases.publications import record_attempt
from wakeline_github_publisher.usecases.publish import Attempt

log = structlog.get_logger()

_RETRY = Backoff(first=0.5, longest=120)
_LOOK_AGAIN = Backoff(first=0.5, longest=10)
_SETBACKS = (OutcomeUnknown, Rejected, OutOfAttempts, GitHubUnavailable, RateLimited, FailedPrecondition)


@dataclass(frozen=True)
class Publisher:
    github: GitHub
    progress: Progress
    # How long after its intent a write may still turn up: the request's timeout and GitHub's lag.
    uncertainty: timedelta

    async def __call__(self, lease: Lease) -> None:
        while attempt := await self._next(lease):
            setback = None
            try:
                await attempt.run()
            except _SETBACKS as error:
                setback = error
            async with lease.transaction() as tx:
                publication = _after(attempt.publication, setback, tx.now)
                await record_attempt(tx, publication)
            log.info("publication_attempted", publication=publication.publication_id, code=publication.code)
            self.progress.announce(publication.publication_id)

    async def _next(self, lease: Lease) -> Attempt | None:
        async with lease.transaction() as tx:
            publication = await _first_pending(tx, lease.subject)
            if publication is None:
                return None
            if publication.next_attempt_time and publication.next_attempt_time > tx.now:
                tx.schedule(work.PUBLICATIONS, lease.subject, publication.next_attempt_time)
                return None
            task = await tasks.get(tx, task_id=publication.task_id)
            connection = await connections.get(tx, connection_id=task.connection_id)
            known = await writes.of_task(tx, task.task_id)
        may_send = publication.failures < MAX_FAILURES
        ledger = Ledger(lease, task.task_id, known, began=tx.now, uncertainty=self.uncertainty, may_send=may_send)
        repository = self.github.repository(connection, task.repository_id, task.repository)
        return Attempt(publication, task, connection, repository, ledger)


async def _first_pending(tx: Transaction, subject: str) -> Publication | None:
    pending = publications.select(tx, subject=subject, status=PUBLICATION_STATUS_PENDING)
    in_order = pending.order_by(publications.table.c.create_time, publications.table.c.kind)
    return next(iter(await publications.all(tx, in_order.limit(1))), None)


def _after(publication: Publication, setback: Exception | None, now: datetime) -> Publication:
    def retry(code: str, seconds: float, *, failed: bool) -> Publication:
        if failed and publication.failures + 1 >= MAX_FAILURES:
            return publication.ended(PUBLICATION_STATUS_FAILED, "publication_failed")
        return publication.postponed(code, now + timedelta(seconds=seconds), failed=failed)

    backoff = _RETRY.delay(publication.attempts + 1)
    outage_is_long = now - publication.create_time > OUTAGE_ALLOWANCE
    match setback:
        case None:
            return publication.ended(PUBLICATION_STATUS_PUBLISHED)
        case StaleHead():
            return publication.ended(PUBLICATION_STATUS_CANCELLED, "stale_head")
        case AccessWithdrawn():
            return publication.ended(PUBLICATION_STATUS_CANCELLED, "authorization_changed")
        case OutcomeUnknown():
            # Even the last failure waits for its answer: the write may be there.
            soon = now + timedelta(seconds=_LOOK_AGAIN.delay(publication.attempts + 1))
            return publication.postponed("outcome_unknown", min(soon, setback.settle_time), failed=setback.just_sent)
        case RateLimited():
            return retry("rate_limited", setback.retry_after, failed=outage_is_long)
        case GitHubUnavailable():
            return retry("github_unavailable", backoff, failed=outage_is_long)
        case GitHubRefused(status_code=403):
            # A fresh token can be refused for a few seconds.
            return retry("github_unavailable", backoff, failed=True)
    return publication.ended(PUBLICATION_STATUS_FAILED, "publication_failed")
