"""What an attempt's setback means for its publication."""

from datetime import datetime, timedelta

from wakeline.type.v1.receipt_pb2 import (
    PUBLICATION_STATUS_CANCELLED,
    PUBLICATION_STATUS_FAILED,
    PUBLICATION_STATUS_PUBLISHED,
)
from wakeline_chassis.errors import DomainError, Internal, Unavailable
from wakeline_chassis.retry import Backoff
from wakeline_github_publisher import errors
from wakeline_github_publisher.entities.publication import (
    AWAITING_APPROVAL,
    MAX_FAILURES,
    OUTAGE_ALLOWANCE,
    Publication,
)
from wakeline_github_publisher.github.errors import AccessWithdrawn, GitHubRefused, RateLimited
from wakeline_github_publisher.publishing.idempotent_writer import Deleted, OutcomeUnknown, Rejected
from wakeline_github_publisher.publishing.preconditions import CancelledByOperator, OutOfAttempts

_RETRY = Backoff(first=0.5, longest=120)
_LOOK_AGAIN = Backoff(first=0.5, longest=10)
_CANCELLATIONS: dict[type[Exception], tuple[str, str]] = {
    errors.StaleHead: ("stale_head", "The pull request has a newer head."),
    errors.Superseded: ("superseded", ""),
    errors.AuthorizationChanged: ("authorization_changed", ""),
    errors.TaskEnded: ("authorization_changed", "The task was cancelled."),
    AccessWithdrawn: ("authorization_changed", ""),
    Deleted: ("comment_deleted", "A person deleted the comment."),
    CancelledByOperator: ("cancelled", "An operator cancelled it."),
}
_FAILURES: dict[type[Exception], str] = {
    Rejected: "GitHub answered 422, and did not store it.",
    OutOfAttempts: f"It failed {MAX_FAILURES} times.",
}


def after(publication: Publication, setback: Exception | None, now: datetime) -> Publication:
    if setback is None:
        return publication.ended(PUBLICATION_STATUS_PUBLISHED)
    detail = setback.message if isinstance(setback, DomainError) else ""
    if cancellation := _CANCELLATIONS.get(type(setback)):
        return publication.ended(PUBLICATION_STATUS_CANCELLED, cancellation[0], cancellation[1] or detail)
    return _retried(publication, setback, detail, now)


def _retried(publication: Publication, setback: Exception, detail: str, now: datetime) -> Publication:
    def retry(code: str, seconds: float, *, failed: bool) -> Publication:
        if failed and publication.failures + 1 >= MAX_FAILURES:
            return publication.ended(PUBLICATION_STATUS_FAILED, "publication_failed", detail)
        return publication.postponed(code, detail, now + timedelta(seconds=seconds), failed=failed)

    backoff = _RETRY.delay(publication.attempts + 1)
    outage_is_long = now - publication.create_time > OUTAGE_ALLOWANCE
    match setback:
        case errors.ApprovalRequired():
            return publication.postponed(AWAITING_APPROVAL, "", None, failed=False)
        case OutcomeUnknown():
            # Even the last failure waits for its answer: the write may be there.
            soon = min(now + timedelta(seconds=_LOOK_AGAIN.delay(publication.attempts + 1)), setback.settle_time)
            detail = f"A write may have been stored. Nothing else is sent before {setback.settle_time:%H:%M:%S} UTC."
            return publication.postponed("outcome_unknown", detail, soon, failed=setback.failed or outage_is_long)
        case RateLimited():
            return retry("rate_limited", setback.retry_after, failed=outage_is_long)
        case Unavailable():
            return retry("github_unavailable", backoff, failed=outage_is_long)
        case Internal():
            return retry("github_unavailable", backoff, failed=True)
        case GitHubRefused(status_code=404):
            return publication.ended(PUBLICATION_STATUS_CANCELLED, "authorization_changed", detail)
    return publication.ended(PUBLICATION_STATUS_FAILED, "publication_failed", _FAILURES.get(type(setback), detail))
