"""Decides from an attempt's error whether its publication is retried, and when, or is cancelled or has failed."""

from dataclasses import replace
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
    AWAITING_REVIEWS,
    MAX_FAILURES,
    OUTAGE_ALLOWANCE,
    Publication,
)
from wakeline_github_publisher.entities.task import GROUP_DESTROYED
from wakeline_github_publisher.github.errors import AccessWithdrawn, GitHubRefused, RateLimited


class AttemptStopped(Exception):
    """The base of the expected reasons, other than API errors, for which an attempt ends early."""


class OutcomeUnknown(AttemptStopped):
    """A write may or may not have reached GitHub. The worker searches again soon, by `settle_time` at the latest."""

    def __init__(self, settle_time: datetime, *, failed: bool) -> None:
        self.settle_time = settle_time
        self.failed = failed


class WriteRejected(AttemptStopped):
    """GitHub answered a write with 422, and a later search confirmed that it stored nothing."""


class CommentDeleted(AttemptStopped):
    """A person deleted the App's comment, and a progress update or failure notice does not justify posting it again."""


class CancelledByOperator(AttemptStopped):
    """An operator asked for the publication to be cancelled."""


class OutOfAttempts(AttemptStopped):
    """The publication has failed as many times as is allowed, so no more writes are sent for it."""


class OwnPullRequest(AttemptStopped):
    """The App opened the pull request, and GitHub refuses an author's approval or request for changes."""


class AwaitingReviews(AttemptStopped):
    """A merge group's verdict cannot be decided yet. The argument says what it waits for."""


class GroupDestroyed(AttemptStopped):
    """The merge queue no longer has the group."""


_OWN_PULL_REQUEST = "GitHub does not let the App approve, or request changes on, a pull request that it opened."
_GROUP_POLL = timedelta(seconds=1), timedelta(seconds=30)
_RETRY_BACKOFF = Backoff(first=0.5, longest=120)
_SEARCH_BACKOFF = Backoff(first=0.5, longest=10)
_CANCELLATIONS: dict[type[Exception], tuple[str, str]] = {
    errors.StaleHead: ("stale_head", "The pull request has a newer head or another base branch."),
    errors.Superseded: ("superseded", ""),
    errors.AuthorizationChanged: ("authorization_changed", ""),
    errors.ApprovalRejected: ("rejected", "An operator rejected it."),
    errors.TaskEnded: ("authorization_changed", "The task was cancelled."),
    AccessWithdrawn: ("authorization_changed", ""),
    GroupDestroyed: (GROUP_DESTROYED, "The merge queue no longer has the group."),
    CommentDeleted: ("comment_deleted", "A person deleted the comment."),
    CancelledByOperator: ("cancelled", "An operator cancelled the publication."),
}
_FAILURES: dict[type[Exception], str] = {
    WriteRejected: "GitHub answered 422, and did not store the write.",
    OutOfAttempts: f"The publication failed {MAX_FAILURES} times.",
}


def after_attempt(publication: Publication, error: Exception | None, now: datetime) -> Publication:
    if error is None:
        return publication.ended(PUBLICATION_STATUS_PUBLISHED)
    detail = error.message if isinstance(error, DomainError) else ""
    if cancellation := _CANCELLATIONS.get(type(error)):
        return publication.ended(PUBLICATION_STATUS_CANCELLED, cancellation[0], cancellation[1] or detail)
    if isinstance(error, OwnPullRequest):
        return publication.ended(PUBLICATION_STATUS_FAILED, "own_pull_request", _OWN_PULL_REQUEST)
    if isinstance(error, AwaitingReviews):
        return _await_reviews(publication, str(error), now)
    return _retry_or_fail(publication, error, detail, now)


def _await_reviews(publication: Publication, detail: str, now: datetime) -> Publication:
    """Looks at the reviews again later. That is not a retry, so it counts as no attempt and raises no alert."""
    age, (shortest, longest) = now - publication.create_time, _GROUP_POLL
    if age > OUTAGE_ALLOWANCE:
        return publication.ended(PUBLICATION_STATUS_FAILED, "publication_failed", detail)
    until = now + min(max(age / 10, shortest), longest)
    return replace(publication, code=AWAITING_REVIEWS, detail=detail, next_attempt_time=until)


def _retry_or_fail(publication: Publication, error: Exception, detail: str, now: datetime) -> Publication:
    def retry(code: str, seconds: float, *, failed: bool) -> Publication:
        if failed and publication.failures + 1 >= MAX_FAILURES:
            return publication.ended(PUBLICATION_STATUS_FAILED, "publication_failed", detail)
        return publication.postponed(code, detail, now + timedelta(seconds=seconds), failed=failed)

    backoff = _RETRY_BACKOFF.delay(publication.attempts + 1)
    outage_is_long = now - publication.create_time > OUTAGE_ALLOWANCE
    match error:
        case errors.ApprovalRequired():
            return publication.postponed(AWAITING_APPROVAL, "", None, failed=False)
        case OutcomeUnknown():
            # Even after the last allowed failure the search goes on, because the write may have been stored.
            soon = min(now + timedelta(seconds=_SEARCH_BACKOFF.delay(publication.attempts + 1)), error.settle_time)
            detail = f"A write may have been stored. Nothing else is sent before {error.settle_time:%H:%M:%S} UTC."
            return publication.postponed("outcome_unknown", detail, soon, failed=error.failed or outage_is_long)
        case RateLimited():
            return retry("rate_limited", error.retry_after, failed=outage_is_long)
        case Unavailable():
            return retry("github_unavailable", backoff, failed=outage_is_long)
        case Internal():
            return retry("github_unavailable", backoff, failed=True)
        case GitHubRefused(status_code=404):
            return publication.ended(PUBLICATION_STATUS_CANCELLED, "authorization_changed", detail)
    return publication.ended(PUBLICATION_STATUS_FAILED, "publication_failed", _FAILURES.get(type(error), detail))
