"""Lists and resolves review threads through GitHub's GraphQL API. REST does not say whether a thread is resolved."""

from collections.abc import Callable
from typing import Any

from wakeline._ids_and_utf8 import encodable
from wakeline_github_publisher.entities.connection import PERMISSIONS, RESOLVE_THREAD_PERMISSIONS
from wakeline_github_publisher.entities.markers import FIXED
from wakeline_github_publisher.entities.pull_request import Person
from wakeline_github_publisher.entities.review_thread import Discussion, ReviewThread
from wakeline_github_publisher.github import graphql
from wakeline_github_publisher.github.errors import ListTooLong
from wakeline_github_publisher.github.repository_client import Repository

MAX_PAGES = 10

# A reactor that is not a `User`, such as a bot, comes back as an empty object.
_THREADS = """
query($owner: String!, $name: String!, $number: Int!, $after: String) {
  repository(owner: $owner, name: $name) {
    pullRequest(number: $number) {
      headRefOid closed author { ... on User { login databaseId } }
      reviewThreads(first: 100, after: $after) {
        nodes {
          id path diffSide line startLine originalLine originalStartLine isOutdated isResolved
          resolvedBy { login databaseId }
          comments(first: 1) {
            nodes {
              fullDatabaseId url body lastEditedAt diffHunk author { __typename login }
              reactionGroups { content reactors(first: 40) { nodes { ... on User { login databaseId } } } }
            }
          }
        }
        pageInfo { hasNextPage endCursor }
      }
    }
  }
}"""
_RESOLVE = "mutation($threadId: ID!) { resolveReviewThread(input: {threadId: $threadId}) { thread { id } } }"


async def discussion(repository: Repository, number: int, on_request: Callable[[], object]) -> Discussion:
    """Returns the threads that the App started, with every person who reacted, whatever their access."""
    owner, name = repository.full_name.split("/")
    variables, threads = {"owner": owner, "name": name, "number": number, "after": None}, []
    for _ in range(MAX_PAGES):
        on_request()
        pull = (await graphql.request(repository, _THREADS, variables, PERMISSIONS))["repository"]["pullRequest"]
        page = pull["reviewThreads"]
        threads += [
            _thread(node, first)
            for node in filter(None, page["nodes"])
            for first in filter(None, node["comments"]["nodes"])
            if _rest_login(first["author"]) == repository.app_login
        ]
        if not page["pageInfo"]["hasNextPage"]:
            author = _person(pull["author"])
            return Discussion(pull["headRefOid"], not pull["closed"], author.account_id if author else 0, threads)
        variables["after"] = page["pageInfo"]["endCursor"]
    raise ListTooLong


async def resolve(repository: Repository, node_id: str) -> None:
    await graphql.request(repository, _RESOLVE, {"threadId": node_id}, RESOLVE_THREAD_PERMISSIONS)


async def closed_by_jobs(repository: Repository, number: int) -> set[int]:
    """Returns the threads that a job has closed. GitHub does not say reliably who resolved one, so each has a reply."""
    replies = await repository.own_items(f"/pulls/{number}/comments")
    return {
        reply["in_reply_to_id"] for reply in replies if reply.get("in_reply_to_id") and reply["body"].startswith(FIXED)
    }


def _thread(node: Any, first: Any) -> ReviewThread:
    groups = {group["content"]: group["reactors"]["nodes"] or () for group in first["reactionGroups"] or ()}
    up, down = (list(filter(None, map(_person, groups.get(thumb, ())))) for thumb in ("THUMBS_UP", "THUMBS_DOWN"))
    start, line = ("startLine", "line") if node["line"] else ("originalStartLine", "originalLine")
    return ReviewThread(
        node_id=node["id"],
        comment_id=int(first["fullDatabaseId"]),
        url=first["url"],
        body=encodable(first["body"]),
        path=encodable(node["path"]),
        is_on_base=node["diffSide"] == "LEFT",
        start_line=node[start] or 0,
        line=node[line] or 0,
        code=encodable(_commented_code(node, first["diffHunk"])),
        is_outdated=node["isOutdated"],
        is_resolved=node["isResolved"],
        resolved_by=_person(node["resolvedBy"]) if node["isResolved"] else None,
        thumbs_up=up,
        thumbs_down=down,
        can_silence=first["lastEditedAt"] is None,
    )


def _commented_code(node: Any, hunk: str) -> str:
    """Returns the lines that a thread was started on, with which its comment's hunk ends."""
    signs = (" ", "-" if node["diffSide"] == "LEFT" else "+")
    lines = [line[1:] for line in hunk.split("\n") if line.startswith(signs)]
    count = node["originalLine"] - node["originalStartLine"] + 1 if node["originalStartLine"] else 1
    return "\n".join(lines[-count:])


def _rest_login(actor: Any) -> str:
    """Returns an author's login as the REST API spells it. GraphQL leaves `[bot]` off a bot's."""
    if not actor:
        return ""
    return f"{actor['login'].removesuffix('[bot]')}[bot]" if actor["__typename"] == "Bot" else str(actor["login"])


def _person(user: Any) -> Person | None:
    """Returns None for a deleted account and for a bot, which a field of the type `User` may name all the same."""
    is_person = user and user.get("databaseId") and not user["login"].endswith("[bot]")
    return Person(user["login"], user["databaseId"], is_bot=False) if is_person else None
