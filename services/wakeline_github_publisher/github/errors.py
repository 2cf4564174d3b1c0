"""The ways in which a request to GitHub can fail. No error quotes GitHub, whose messages can echo what was sent."""

from collections.abc import Iterator
from contextlib import contextmanager

from wakeline_chassis.errors import FailedPrecondition, Overloaded, Unavailable


class GitHubUnavailable(Unavailable):
    """GitHub gave no usable response, so a write may or may not have been stored."""

    reason = "GITHUB_UNAVAILABLE"


class NotSent(GitHubUnavailable):
    """The request never reached GitHub, or failed authentication, so a write was certainly not stored."""


class QueryFailed(GitHubUnavailable):
    """GitHub timed out or broke while it ran a GraphQL query, which it reports with the status 200."""


class RateLimited(Overloaded):
    reason = "GITHUB_RATE_LIMITED"

    def __init__(self, *, retry_after: float, status_code: int = 0) -> None:
        super().__init__("GitHub is limiting this installation's requests.", retry_after=retry_after)
        # Zero if the request was not sent, because an earlier rate limit still applies.
        self.status_code = status_code


class GitHubRefused(FailedPrecondition):
    reason = "GITHUB_REFUSED"

    def __init__(self, message: str, *, status_code: int) -> None:
        super().__init__(message)
        self.status_code = status_code


class AccessWithdrawn(FailedPrecondition):
    reason = "GITHUB_ACCESS_DENIED"


class ListTooLong(FailedPrecondition):
    """A list has too many pages to search for a marker. A duplicate cannot be ruled out, so nothing is posted."""

    reason = "GITHUB_LIST_TOO_LONG"
    message = "The pull request has too many comments, reviews or checks to search."


@contextmanager
def ignore_not_found() -> Iterator[None]:
    """Suppresses a 404 response from GitHub inside the block. Any other error is raised."""
    try:
        yield
    except GitHubRefused as refusal:
        if refusal.status_code != 404:
            raise
