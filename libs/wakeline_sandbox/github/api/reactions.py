"""Simulated GitHub endpoints for reactions on issues, issue comments and inline review comments."""

from collections.abc import Callable
from functools import partial

from starlette.responses import JSONResponse, Response

from wakeline_sandbox.control_types import Emoji
from wakeline_sandbox.github import payloads
from wakeline_sandbox.github.api import issue_comments, review_comments
from wakeline_sandbox.github.api.routing import Body, RepositoryCall, repository_route
from wakeline_sandbox.github.errors import NotFound
from wakeline_sandbox.github.records import Reaction

_Subject = Callable[[RepositoryCall], tuple[int, int]]
"""A function that returns the issue's id and the id of the issue or comment that the URL names."""


class _NewReaction(Body):
    content: Emoji


async def _react(subject: _Subject, call: RepositoryCall) -> Response:
    store, content = call.store, (await call.body(_NewReaction)).content
    issue_id, subject_id = subject(call)
    for reaction in store.reactions.under(issue_id):
        if (reaction.subject_id, reaction.author, reaction.content) == (subject_id, call.actor, content):
            return JSONResponse(_to_json(call, reaction))
    reaction = Reaction(store.next_id(), issue_id, subject_id, call.actor, content, call.now)
    return JSONResponse(_to_json(call, store.reactions.put(reaction)), 201)


async def _withdraw(subject: _Subject, call: RepositoryCall) -> Response:
    reaction = call.store.reactions.get(call.request.path_params["reaction"])
    if reaction is None or (reaction.issue_id, reaction.subject_id) != subject(call):
        raise NotFound
    call.store.reactions.delete(reaction)
    return Response(status_code=204)


def _issue(call: RepositoryCall) -> tuple[int, int]:
    issue = call.issue()
    return issue.id, issue.id


def _comment(call: RepositoryCall) -> tuple[int, int]:
    issue, comment = issue_comments.comment_in_path(call)
    return issue.id, comment.id


def _inline_comment(call: RepositoryCall) -> tuple[int, int]:
    posted = review_comments.comment_in_path(call)
    return posted.pull.id, posted.comment.id


def _to_json(call: RepositoryCall, reaction: Reaction) -> payloads.Json:
    return {
        **payloads.identity("Reaction", reaction.id),
        "user": payloads.user(call.site, reaction.author),
        "content": reaction.content,
        "created_at": payloads.timestamp(reaction.created_at),
    }


_SUBJECTS: list[tuple[str, _Subject, tuple[str, ...]]] = [
    ("/issues/{number:int}", _issue, ("issues", "pull_requests")),
    ("/issues/comments/{id:int}", _comment, ("issues", "pull_requests")),
    ("/pulls/comments/{id:int}", _inline_comment, ("pull_requests",)),
]
ROUTES = [
    repository_route(method, path + ending, partial(handler, subject), *permissions)
    for path, subject, permissions in _SUBJECTS
    for method, ending, handler in (("POST", "/reactions", _react), ("DELETE", "/reactions/{reaction:int}", _withdraw))
]
