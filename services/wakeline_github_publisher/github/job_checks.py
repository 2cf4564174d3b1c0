"""Lists the checks in which CI jobs have stored their reviews of a commit."""

from typing import Any

from wakeline_github_publisher.github.errors import GitHubRefused
from wakeline_github_publisher.github.repository_client import Repository
from wakeline_wording.stored_review import StoredReview, check_name, stored_reviews


async def with_reviews(
    repository: Repository, commit: str, number: int, reviewer: str
) -> list[tuple[Any, StoredReview]]:
    """Returns the reviewer's checks on a commit of one pull request, newest first, each with the review in it."""
    query: dict[str, str | int] = {"check_name": check_name(reviewer), "filter": "all"}
    try:
        checks = [each async for each in repository.items(f"/commits/{commit}/check-runs", query, within="check_runs")]
    except GitHubRefused:
        return []  # The token may not read checks, or a force push has removed the commit.
    return stored_reviews(checks, number)
