"""Simulates the GraphQL operations that REST lacks: listing and resolving review threads, and reading a merge queue.

There is no GraphQL engine. The operation is recognized by its field name, and always returns the same fields.
"""

import base64
import json
import re
from typing import Any

from starlette.responses import JSONResponse, Response

from wakeline_sandbox.github import payloads, review_threads
from wakeline_sandbox.github.api.pagination import MAX_PAGE_SIZE
from wakeline_sandbox.github.api.routing import Body, Call, unversioned_route
from wakeline_sandbox.github.auth import Grant
from wakeline_sandbox.github.errors import HttpError, NotFound
from wakeline_sandbox.github.records import Repository
from wakeline_sandbox.github.review_threads import PostedComment
from wakeline_sandbox.github.urls import GRAPHQL_PATH

_THREAD = "PullRequestReviewThread"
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
        return JSONResponse({"data": {field: handler(call, grant, operation)}})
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


def _list_merge_queue(call: Call, grant: Grant, operation: _Operation) -> payloads.Json:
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


def _list_threads(call: Call, grant: Grant, operation: _Operation) -> payloads.Json:
    first, repository = _page_size(operation, "reviewThreads"), _queried_repository(call, grant, operation)
    pull = call.store.pulls.get((repository.id, operation.argument("pullRequest", "number")))
    if pull is None:
        raise NotFound("Could not resolve to a PullRequest with that number.")
    after = operation.argument("reviewThreads", "after")
    last_seen = _thread_key(after)[1] if after else 0
    listed = call.listed(review_threads.of_pull(call.store, pull))
    roots = [each for each in listed if not each.comment.in_reply_to_id and each.comment.id > last_seen]
    nodes = [_to_json(posted) for posted in roots[:first]]
    page_info = {"hasNextPage": len(roots) > first, "endCursor": nodes[-1]["id"] if nodes else None}
    return {"pullRequest": {"reviewThreads": {"nodes": nodes, "pageInfo": page_info}}}


def _resolve(call: Call, grant: Grant, operation: _Operation) -> payloads.Json:
    repository_id, comment_id = _thread_key(operation.argument("resolveReviewThread", "threadId"))
    repository = _require_access(call, grant, call.store.repositories.get(repository_id))
    grant.require(("contents",), "write")
    posted = review_threads.find(call.store, repository, comment_id)
    return {"thread": _to_json(review_threads.change(call.store, posted, resolved=True))}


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


def _to_json(posted: PostedComment) -> payloads.Json:
    return {
        "id": payloads.node_id(_THREAD, f"{posted.pull.repository_id}:{posted.comment.id}"),
        "isResolved": posted.comment.resolved,
        "comments": {"nodes": [{"fullDatabaseId": str(posted.comment.id)}]},
    }


ROUTES = [unversioned_route(["POST"], GRAPHQL_PATH, _execute)]
