"""Resolving a thread, which the REST API cannot do."""

from typing import Any

from wakeline_github_publisher.entities.connection import TO_RESOLVE_THREADS
from wakeline_github_publisher.github.errors import GitHubRefused, ListTooLong
from wakeline_github_publisher.github.repository import MAX_PAGES, Repository

_THREADS = """
query($owner: String!, $name: String!, $number: Int!, $after: String) {
  repository(owner: $owner, name: $name) {
    pullRequest(number: $number) {
      reviewThreads(first: 100, after: $after) {
        nodes { id isResolved comments(first: 1) { nodes { fullDatabaseId } } }
        pageInfo { hasNextPage endCursor }
      }
    }
  }
}"""
_RESOLVE = "mutation($threadId: ID!) { resolveReviewThread(input: {threadId: $threadId}) { thread { id } } }"


async def unresolved_threads(repository: Repository, number: int) -> dict[int, str]:
    """Each thread's node id, by the id of its first comment."""
    owner, name = repository.full_name.split("/")
    found: dict[int, str] = {}
    after = None
    for _ in range(MAX_PAGES):
        data = await _ask(repository, _THREADS, owner=owner, name=name, number=number, after=after)
        threads = data["repository"]["pullRequest"]["reviewThreads"]
        for thread in threads["nodes"]:
            if not thread["isResolved"]:
                found |= {int(first["fullDatabaseId"]): thread["id"] for first in thread["comments"]["nodes"]}
        if not threads["pageInfo"]["hasNextPage"]:
            return found
        after = threads["pageInfo"]["endCursor"]
    raise ListTooLong


async def resolve(repository: Repository, node_id: str) -> None:
    await _ask(repository, _RESOLVE, threadId=node_id)


async def _ask(repository: Repository, query: str, **variables: object) -> Any:
    # Enterprise Server has it beside /api/v3, and github.com at the root.
    url = f"{repository.installation.settings.api_url.removesuffix('/v3')}/graphql"
    narrowing = repository.narrowing(TO_RESOLVE_THREADS)
    answer = await repository.installation.request(
        "POST", url, narrowing, body={"query": query, "variables": variables}
    )
    if answer.json().get("errors"):
        raise GitHubRefused("GitHub refused a GraphQL request.", status_code=403)
    return answer.json()["data"]
