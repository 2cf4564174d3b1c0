"""Comments on a pull request's conversation."""

from functools import partial

from starlette.responses import JSONResponse, Response

from wakeline_sandbox.github import shapes
from wakeline_sandbox.github.api.calls import Body, RepositoryCall, repository_route
from wakeline_sandbox.github.api.paging import page
from wakeline_sandbox.github.errors import ValidationFailed
from wakeline_sandbox.github.records import Comment, Pull

MAX_BODY_CHARACTERS = 65_536
TOO_LONG = f"Body is too long (maximum is {MAX_BODY_CHARACTERS} characters)"


class _NewComment(Body):
    body: str


async def _list_comments(call: RepositoryCall) -> Response:
    pull = call.pull()
    return page(call, call.listed(call.store.comments.under(pull.id)), partial(_shape, call, pull))


async def _create_comment(call: RepositoryCall) -> Response:
    pull = call.pull()
    body = (await call.body(_NewComment)).body
    if not body.strip():
        raise ValidationFailed("IssueComment", "body", "Body cannot be blank")
    if len(body) > MAX_BODY_CHARACTERS:
        raise ValidationFailed("IssueComment", "body", TOO_LONG)
    comment = Comment(call.store.next_id(), pull.id, call.store.app.bot, body, call.now, call.listed_at)
    return JSONResponse(_shape(call, pull, call.store.comments.put(comment)), 201)


def _shape(call: RepositoryCall, pull: Pull, comment: Comment) -> shapes.Json:
    api, by_app = call.site.repository_api(call.repository), comment.author == call.store.app.bot
    return {
        **shapes.identity("IssueComment", comment.id),
        "body": comment.body,
        "user": shapes.user(call.site, comment.author),
        "author_association": "NONE" if by_app else "MEMBER",
        "performed_via_github_app": shapes.app(call.site, call.store) if by_app else None,
        "created_at": shapes.timestamp(comment.created_at),
        "updated_at": shapes.timestamp(comment.created_at),
        "url": f"{api}/issues/comments/{comment.id}",
        "html_url": call.site.place_on_page(call.repository, pull, comment),
        "issue_url": f"{api}/issues/{pull.number}",
    }


ROUTES = [
    repository_route("GET", "/issues/{number:int}/comments", _list_comments, "issues", "pull_requests"),
    repository_route("POST", "/issues/{number:int}/comments", _create_comment, "issues", "pull_requests"),
]
