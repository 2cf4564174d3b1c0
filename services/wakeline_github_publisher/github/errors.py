"""How a request to GitHub can fail. None quotes GitHub, whose messages can echo what was sent."""

from collections.abc import Iterator
from contextlib import contextmanager

from wakeline_chassis.errors import FailedPrecondition, Overloaded, Unavailable


class GitHubUnavailable(Unavailable):
    """No answer, or one that says nothing: a write may have been stored."""

    reason = "GITHUB_UNAVAILABLE"


class NotSent(GitHubUnavailable):
    """The request never left, or was turned away at the door: a write was not stored."""


class RateLimited(Overloaded):
    reason = "GITHUB_RATE_LIMITED"

    def __init__(self, *, retry_after: float, status_code: int = 0) -> None:
        super().__init__("GitHub is limiting this installation's requests.", retry_after=retry_after)
        # Zero if an earlier answer's limit still stands, and this request was not sent.
        self.status_code = status_code


class GitHubRefused(FailedPrecondition):
    reason = "GITHUB_REFUSED"

    def __init__(self, message: str, *, status_code: int) -> None:
        super().__init__(message)
        self.status_code = status_code


class AccessWithdrawn(FailedPrecondition):
    reason = "GITHUB_ACCESS_DENIED"


class ListTooLong(FailedPrecondition):
    """A search that did not reach the end proves nothing, so nothing may be posted on the strength of it."""

    reason = "GITHUB_LIST_TOO_LONG"
    message = "The pull request has too many comments, reviews or checks to search."


@contextmanager
def unless_missing() -> Iterator[None]:
    """Leaves the block quietly if GitHub answers 404. Any other refusal is raised."""
    try:
        yield
    except GitHubRefused as refusal:
        if refusal.status_code != 404:
            raise
