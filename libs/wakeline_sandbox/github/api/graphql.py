"""Simulates the GraphQL operations that REST lacks: listing and resolving review threads, and reading a merge queue.

There is no GraphQL engine. The operation is recognized by its field name, and always returns the same fields.
"""

import base64
import json
import re
from typing import Any

from starlette.responses import JSONResponse, Response

from wakeline_sandbox.github import payloads, review_threads
from wakeline_sandbox.github.api import review_comments
from wakeline_sandbox.github.api.pagination import MAX_PAGE_SIZE
from wakeline_sandbox.github.api.routing import Body, Call, unversioned_route
from wakeline_sandbox.github.auth import Grant
from wakeline_sandbox.github.errors import HttpError, NotFound
from wakeline_sandbox.github.records import Repository, User
from wakeline_sandbox.github.review_threads import PostedComment
from wakeline_sandbox.github.store import Store
from wakeline_sandbox.github.urls import GRAPHQL_PATH

_THREAD = "PullRequestReviewThread"
_EMOJI = {
    "+1": "THUMBS_UP",
    "-1": "THUMBS_DOWN",
    **{name: name.upper() for name in ("laugh", "hooray", "confused", "heart", "rocket", "eyes")},
}
_ERROR_TYPES = {403: "FORBIDDEN", 404: "NOT_FOUND", 422: "UNPROCESSABLE"}


class _Operation(Body):
    query: str
    variables: dict[str, Any] | None = None

    def argument(self, field: str, name: str) -> Any:
        """Returns the value of a field's argument in the query, whether a variable, a number or a string literal."""
        given = re.search(rf'\b{field}\s*\([^)]*?\b{name}\s*:\s*(?:\$(\w+)|([1-9]\d*|"[^"\\\n]*"))', self.query)
        if given is None:
            return None
        return (self.variables or {}).get(given[1]) if given[1] else json.loads(given[2], strict=False)


async def _execute(call: Call) -> Response:
    operation = await call.body(_Operation)
    resolves = "resolveReviewThread" in operation.query
    grant = call.grant(writes=resolves)
    query = _list_merge_queue if "mergeQueue" in operation.query else _list_threads
    field, handler = ("resolveReviewThread", _resolve) if resolves else ("repository", query)
    try:
        return JSONResponse({"data": {field: await handler(call, grant, operation)}})
    except HttpError as failure:
        # GraphQL reports errors in the body of a 200 response.
        error = {"type": _ERROR_TYPES[failure.status], "path": [field], "message": failure.message}
        return JSONResponse({"data": {field: None}, "errors": [error]})


def _page_size(operation: _Operation, field: str) -> int:
    first = operation.argument(field, "first")
    if not isinstance(first, int) or not 0 < first <= MAX_PAGE_SIZE:
        raise HttpError(422, f"The sandbox knows only `{field}`, with `first` from 1 to {MAX_PAGE_SIZE}.")
    return first


def _queried_repository(call: Call, grant: Grant, operation: _Operation) -> Repository:
    owner, name = (str(operation.argument("repository", each)) for each in ("owner", "name"))
    repository = _require_access(call, grant, call.store.repository_ever_named(owner, name))
    grant.require(("pull_requests",), "read")
    return repository


async def _list_merge_queue(call: Call, grant: Grant, operation: _Operation) -> payloads.Json:
    first, repository = _page_size(operation, "entries"), _queried_repository(call, grant, operation)
    grant.require(("merge_queues",), "read")
    queue = call.store.merge_queue(repository, operation.argument("mergeQueue", "branch"))
    nodes = [
        {
            "position": position,
            "headCommit": {"oid": group.head_sha},
            "pullRequest": {"number": pull.number, "headRefOid": pull.current.head_sha},
        }
        for position, group in enumerate(queue, 1)
        if (pull := call.store.pulls.get((repository.id, group.number)))
    ]
    start = int(operation.argument("entries", "after") or 0)
    page_info = {"hasNextPage": len(nodes) > start + first, "endCursor": str(start + first)}
    return {"mergeQueue": {"entries": {"nodes": nodes[start : start + first], "pageInfo": page_info}}}


async def _list_threads(call: Call, grant: Grant, operation: _Operation) -> payloads.Json:
    first, repository = _page_size(operation, "reviewThreads"), _queried_repository(call, grant, operation)
    pull = call.store.pulls.get((repository.id, operation.argument("pullRequest", "number")))
    if pull is None:
        raise NotFound("Could not resolve to a PullRequest with that number.")
    after = operation.argument("reviewThreads", "after")
    last_seen = _thread_key(after)[1] if after else 0
    listed = call.listed(review_threads.of_pull(call.store, pull))
    roots = [each for each in listed if not each.comment.in_reply_to_id and each.comment.id > last_seen]
    render = await review_comments.renderer(call.github, repository, roots[:first])
    reactors = _page_size(operation, "reactors") if "reactors" in operation.query else 0
    nodes = [_to_json(call.store, posted, render(posted), reactors) for posted in roots[:first]]
    page_info = {"hasNextPage": len(roots) > first, "endCursor": nodes[-1]["id"] if nodes else None}
    state = {"headRefOid": pull.current.head_sha, "closed": pull.closed_at is not None, "author": _if_user(pull.author)}
    return {"pullRequest": {**state, "reviewThreads": {"nodes": nodes, "pageInfo": page_info}}}


async def _resolve(call: Call, grant: Grant, operation: _Operation) -> payloads.Json:
    repository_id, comment_id = _thread_key(operation.argument("resolveReviewThread", "threadId"))
    repository = _require_access(call, grant, call.store.repositories.get(repository_id))
    grant.require(("contents",), "write")
    posted = review_threads.find(call.store, repository, comment_id)
    review_threads.change(call.store, posted, resolved=True, resolved_by=grant.actor(call.store))
    return {"thread": {"id": thread_id(posted), "isResolved": True}}


def _require_access(call: Call, grant: Grant, repository: Repository | None) -> Repository:
    if repository is None or not grant.can_access(call.store, repository):
        raise NotFound("Could not resolve to a Repository.")
    return repository


def _thread_key(node_id: object) -> tuple[int, int]:
    try:
        repository_id, comment_id = base64.b64decode(str(node_id)).decode().removeprefix(_THREAD).split(":")
        return int(repository_id), int(comment_id)
    except ValueError:
        raise NotFound(f"Could not resolve to a node with the global id of {node_id!r}.") from None


def thread_id(posted: PostedComment) -> str:
    return payloads.node_id(_THREAD, f"{posted.pull.repository_id}:{posted.comment.id}")


def _to_json(store: Store, posted: PostedComment, rest: payloads.Json, reactors: int) -> payloads.Json:
    """Renders a thread from its first comment, and from what the REST API says of that comment."""
    comment, author, reactions = posted.comment, posted.review.author, review_threads.reactions_to(store, posted)
    groups = {name: [each.author for each in reactions if each.content == emoji] for emoji, name in _EMOJI.items()}
    first = {
        "fullDatabaseId": str(comment.id),
        "url": rest["html_url"],
        "body": comment.body,
        "lastEditedAt": comment.edited_at and payloads.timestamp(comment.edited_at),
        "diffHunk": comment.anchor.diff_hunk,
        # Unlike REST, GraphQL gives a bot's login without its suffix.
        "author": {"__typename": author.type, "login": author.login.removesuffix("[bot]")},
        "reactionGroups": [
            {"content": name, "reactors": {"nodes": list(map(_if_user, users[:reactors]))}}
            for name, users in groups.items()
        ],
    }
    resolver = comment.resolved_by
    return {
        "id": thread_id(posted),
        "path": comment.anchor.path,
        "diffSide": comment.anchor.side,
        "line": rest.get("line"),
        "startLine": rest["start_line"],
        "originalLine": rest["original_line"],
        "originalStartLine": rest["original_start_line"],
        "isOutdated": "line" not in rest,
        "isResolved": comment.resolved,
        "resolvedBy": {"login": resolver.login, "databaseId": resolver.id} if resolver else None,
        "comments": {"nodes": [first]},
    }


def _if_user(account: User) -> payloads.Json:
    """Renders `... on User { login databaseId }`, which selects nothing of a bot."""
    return {"login": account.login, "databaseId": account.id} if account.type == "User" else {}


ROUTES = [unversioned_route(["POST"], GRAPHQL_PATH, _execute)]
