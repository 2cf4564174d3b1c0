"""Lists and resolves review threads through GitHub's GraphQL API, since the REST API cannot resolve them."""

from typing import Any

from wakeline_github_publisher.entities.connection import RESOLVE_THREAD_PERMISSIONS
from wakeline_github_publisher.github import graphql
from wakeline_github_publisher.github.errors import ListTooLong
from wakeline_github_publisher.github.repository_client import MAX_PAGES, Repository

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
    """Returns the GraphQL node id of each unresolved review thread, keyed by the id of the thread's first comment."""
    owner, name = repository.full_name.split("/")
    found: dict[int, str] = {}
    after = None
    for _ in range(MAX_PAGES):
        data = await _graphql(repository, _THREADS, owner=owner, name=name, number=number, after=after)
        threads = data["repository"]["pullRequest"]["reviewThreads"]
        for thread in threads["nodes"]:
            if not thread["isResolved"]:
                found |= {int(first["fullDatabaseId"]): thread["id"] for first in thread["comments"]["nodes"]}
        if not threads["pageInfo"]["hasNextPage"]:
            return found
        after = threads["pageInfo"]["endCursor"]
    raise ListTooLong


async def resolve(repository: Repository, node_id: str) -> None:
    await _graphql(repository, _RESOLVE, threadId=node_id)


async def _graphql(repository: Repository, query: str, **variables: object) -> Any:
    return await graphql.request(repository, query, variables, RESOLVE_THREAD_PERMISSIONS)
