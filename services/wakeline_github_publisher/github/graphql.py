"""Sends a request to GitHub's GraphQL API, which reports its errors in the body of a successful response."""

from collections.abc import Mapping
from typing import Any

from wakeline_github_publisher.github.errors import GitHubRefused, RateLimited
from wakeline_github_publisher.github.repository_client import Repository

_RATE_LIMIT_SECONDS = 60


async def request(
    repository: Repository, query: str, variables: Mapping[str, object], permissions: Mapping[str, str]
) -> Any:
    # The GraphQL endpoint is /api/graphql on Enterprise Server, and /graphql on github.com.
    url = f"{repository.installation.settings.api_url.removesuffix('/v3')}/graphql"
    body = {"query": query, "variables": variables}
    answer = (await repository.installation.request("POST", url, repository.scope(permissions), body=body)).json()
    if any(error.get("type") == "RATE_LIMITED" for error in answer.get("errors") or ()):
        raise RateLimited(retry_after=_RATE_LIMIT_SECONDS)
    if answer.get("errors"):
        raise GitHubRefused("GitHub refused a GraphQL request.", status_code=403)
    return answer["data"]
