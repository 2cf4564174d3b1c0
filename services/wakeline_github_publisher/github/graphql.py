"""Sends a request to GitHub's GraphQL API, which reports its errors in the body of a successful response."""

from collections.abc import Mapping
from typing import Any

from wakeline_github_publisher.github.errors import GitHubRefused, QueryFailed, RateLimited
from wakeline_github_publisher.github.repository_client import Repository

_RATE_LIMIT_SECONDS = 60
_TEMPORARY_TYPES = ("INTERNAL", "SERVICE_UNAVAILABLE")


async def request(
    repository: Repository, query: str, variables: Mapping[str, object], permissions: Mapping[str, str]
) -> Any:
    # The GraphQL endpoint is /api/graphql on Enterprise Server, and /graphql on github.com.
    url = f"{repository.installation.settings.api_url.removesuffix('/v3')}/graphql"
    body = {"query": query, "variables": variables}
    response = await repository.installation.request("POST", url, repository.scope(permissions), body=body)
    return data_of(response.json())


def data_of(answer: Any) -> Any:
    """Returns a response's data, or raises the error that its body reports."""
    errors = answer.get("errors") or ()
    if any(error.get("type") == "RATE_LIMITED" for error in errors):
        raise RateLimited(retry_after=_RATE_LIMIT_SECONDS)
    if any(map(_is_temporary, errors)):
        raise QueryFailed("GitHub could not run a GraphQL request.")
    if errors:
        raise GitHubRefused("GitHub refused a GraphQL request.", status_code=403)
    return answer["data"]


def _is_temporary(error: Any) -> bool:
    # A timeout has no type, and neither has an invalid query, so only the message tells them apart.
    return error.get("type") in _TEMPORARY_TYPES or str(error.get("message")).startswith("Something went wrong")
