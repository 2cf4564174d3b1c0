"""Simulated GitHub endpoints for comments in the conversation of an issue or a pull request."""

from dataclasses import replace
from functools import partial

from starlette.responses import JSONResponse, Response

from wakeline_sandbox.github import payloads
from wakeline_sandbox.github.api.pagination import page
from wakeline_sandbox.github.api.routing import Body, GitHub, RepositoryCall, repository_route
from wakeline_sandbox.github.errors import NotFound, ValidationFailed
from wakeline_sandbox.github.records import Comment, Issue, Repository

MAX_BODY_CHARACTERS = 65_536
TOO_LONG = f"Body is too long (maximum is {MAX_BODY_CHARACTERS} characters)"


class _Text(Body):
    body: str


async def _list_comments(call: RepositoryCall) -> Response:
    issue = call.issue()
    comments = call.listed(call.store.comments.under(issue.id))
    return page(call, comments, partial(to_json, call.github, call.repository, issue))


async def _create_comment(call: RepositoryCall) -> Response:
    issue = call.issue()
    body = await comment_text(call, "IssueComment")
    comment = Comment(call.store.next_id(), issue.id, call.actor, body, call.now, call.listed_at)
    return JSONResponse(to_json(call.github, call.repository, issue, call.store.comments.put(comment)), 201)


async def _get_comment(call: RepositoryCall) -> Response:
    return JSONResponse(to_json(call.github, call.repository, *comment_in_path(call)))


async def _update_comment(call: RepositoryCall) -> Response:
    body = await comment_text(call, "IssueComment")
    issue, comment = comment_in_path(call)
    edited = call.store.comments.put(replace(comment, body=body, edited_at=call.now))
    return JSONResponse(to_json(call.github, call.repository, issue, edited))


async def _delete_comment(call: RepositoryCall) -> Response:
    call.store.comments.delete(comment_in_path(call)[1])
    return Response(status_code=204)


async def comment_text(call: RepositoryCall, resource: str) -> str:
    body = (await call.body(_Text)).body
    if not body.strip():
        raise ValidationFailed(resource, "body", "Body cannot be blank")
    if len(body) > MAX_BODY_CHARACTERS:
        raise ValidationFailed(resource, "body", TOO_LONG)
    return body


def comment_in_path(call: RepositoryCall) -> tuple[Issue, Comment]:
    """Returns the comment that the URL names, with its issue. As on GitHub, the App may edit any user's comment."""
    comment = call.store.comments.get(call.request.path_params["id"])
    for issue in call.store.issues_of(call.repository):
        if comment and comment.issue_id == issue.id:
            call.require_for(issue)
            return issue, comment
    raise NotFound


def to_json(github: GitHub, repository: Repository, issue: Issue, comment: Comment) -> payloads.Json:
    site, store = github.site, github.store
    api, by_app = site.repository_api(repository), comment.author == store.app.bot
    return {
        **payloads.identity("IssueComment", comment.id),
        "body": comment.body,
        "user": payloads.user(site, comment.author),
        "author_association": "NONE" if by_app else "MEMBER",
        "performed_via_github_app": payloads.app(site, store) if by_app else None,
        "created_at": payloads.timestamp(comment.created_at),
        "updated_at": payloads.timestamp(comment.edited_at or comment.created_at),
        "url": f"{api}/issues/comments/{comment.id}",
        "html_url": site.comment_url(repository, issue, comment),
        "issue_url": f"{api}/issues/{issue.number}",
    }


_EITHER = "issues", "pull_requests"
ROUTES = [
    repository_route("GET", "/issues/{number:int}/comments", _list_comments, *_EITHER),
    repository_route("POST", "/issues/{number:int}/comments", _create_comment, *_EITHER),
    repository_route("GET", "/issues/comments/{id:int}", _get_comment, *_EITHER),
    repository_route("PATCH", "/issues/comments/{id:int}", _update_comment, *_EITHER),
    repository_route("DELETE", "/issues/comments/{id:int}", _delete_comment, *_EITHER),
]
