"""Simulated GitHub endpoints for the inline comments of submitted reviews, and replies to them."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import get_args

from starlette.responses import JSONResponse, Response

from wakeline_sandbox.control_types import Emoji
from wakeline_sandbox.github import payloads, review_threads
from wakeline_sandbox.github.api.issue_comments import comment_text
from wakeline_sandbox.github.api.pagination import page
from wakeline_sandbox.github.api.routing import GitHub, RepositoryCall, repository_route
from wakeline_sandbox.github.comment_anchors import track_line
from wakeline_sandbox.github.errors import HttpError, NotFound, ValidationFailed
from wakeline_sandbox.github.git_objects import FileDiff
from wakeline_sandbox.github.records import InlineComment, Pull, Repository, Review, Revision
from wakeline_sandbox.github.review_threads import PostedComment
from wakeline_sandbox.github.urls import Site

_RESOURCE = "PullRequestReviewComment"


async def _list_comments(call: RepositoryCall) -> Response:
    listed = call.listed(review_threads.of_pull(call.store, call.pull()))
    return page(call, listed, await renderer(call.github, call.repository, listed))


async def renderer(
    github: GitHub, repository: Repository, listed: Iterable[PostedComment]
) -> Callable[[PostedComment], payloads.Json]:
    """Returns a function that renders any of these comments, having compared each of their commits once."""
    one_per_commit = {posted.review.commit_id: posted for posted in listed}
    since = {sha: await _changes_since(github, repository, each) for sha, each in one_per_commit.items()}
    return lambda posted: _to_json(github, repository, posted, since[posted.review.commit_id])


async def _create_comment(call: RepositoryCall) -> Response:
    """Answers only the empty request that tests a token. As on GitHub, the permission is checked before the body."""
    call.pull()
    await comment_text(call, _RESOURCE)
    raise HttpError(422, "The sandbox takes inline comments only as part of a review.")


async def _get_comment(call: RepositoryCall) -> Response:
    return JSONResponse(await to_json(call.github, call.repository, comment_in_path(call)))


async def _update_comment(call: RepositoryCall) -> Response:
    body = await comment_text(call, _RESOURCE)
    edited = review_threads.change(call.store, comment_in_path(call), body=body, edited_at=call.now)
    return JSONResponse(await to_json(call.github, call.repository, edited))


async def _delete_comment(call: RepositoryCall) -> Response:
    review_threads.delete(call.store, comment_in_path(call))
    return Response(status_code=204)


async def _reply(call: RepositoryCall) -> Response:
    body = await comment_text(call, _RESOURCE)
    to = comment_in_path(call)
    if to.pull.id != call.pull().id:
        raise NotFound
    if to.comment.in_reply_to_id:
        raise ValidationFailed(_RESOURCE, "in_reply_to", "Replies to replies are not supported")
    posted = review_threads.reply(call.store, to, call.actor, body, call.now, call.listed_at)
    return JSONResponse(await to_json(call.github, call.repository, posted), 201)


def comment_in_path(call: RepositoryCall) -> PostedComment:
    return review_threads.find(call.store, call.repository, call.request.path_params["id"])


async def to_json(github: GitHub, repository: Repository, posted: PostedComment) -> payloads.Json:
    return _to_json(github, repository, posted, await _changes_since(github, repository, posted))


async def _changes_since(github: GitHub, repository: Repository, posted: PostedComment) -> dict[str, FileDiff]:
    """Returns the file diffs from the commented commit to the current head, keyed by each file's old path."""
    span = Revision(posted.review.commit_id, posted.pull.current.head_sha)
    files = [] if span.base_sha == span.head_sha else await github.store.objects(repository).diff(span)
    return {file.previous_path or file.path: file for file in files}


def _to_json(
    github: GitHub, repository: Repository, posted: PostedComment, changes: dict[str, FileDiff]
) -> payloads.Json:
    """Renders an inline comment with its current line number. If its line has changed, it has no `line` field."""
    anchor = posted.comment.anchor
    change = changes.get(anchor.path) if anchor.side == "RIGHT" else None
    line = track_line(anchor.line, change)
    fields = to_json_without_lines(github.site, repository, posted.pull, posted.review, posted.comment)
    counts = Counter(reaction.content for reaction in review_threads.reactions_to(github.store, posted))
    return {
        **fields,
        "reactions": {
            "url": f"{fields['url']}/reactions",
            "total_count": counts.total(),
            **{content: counts[content] for content in get_args(Emoji)},
        },
        **({"line": line, "commit_id": posted.pull.current.head_sha} if line else {}),
        "start_line": track_line(anchor.start_line, change) if line and anchor.start_line else None,
        "original_line": anchor.line,
        "original_start_line": anchor.start_line,
        "side": anchor.side,
        **({"start_side": anchor.start_side} if anchor.start_side else {}),
        "subject_type": "line",
    }


def to_json_without_lines(
    site: Site, repository: Repository, pull: Pull, review: Review, comment: InlineComment
) -> payloads.Json:
    """Renders an inline comment without line numbers, as GitHub does when listing one review's comments."""
    url = f"{site.repository_api(repository)}/pulls/comments/{comment.id}"
    html_url = site.comment_url(repository, pull, comment)
    pull_url = site.pull_api(repository, pull)
    return {
        **payloads.identity(_RESOURCE, comment.id),
        "pull_request_review_id": review.id,
        **({"in_reply_to_id": comment.in_reply_to_id} if comment.in_reply_to_id else {}),
        "user": payloads.user(site, review.author),
        "author_association": "NONE" if review.author.type == "Bot" else "MEMBER",
        "body": comment.body,
        "path": comment.anchor.path,
        "diff_hunk": comment.anchor.diff_hunk,
        **dict.fromkeys(("position", "original_position"), comment.anchor.position),
        **dict.fromkeys(("commit_id", "original_commit_id"), review.commit_id),
        **dict.fromkeys(("created_at", "updated_at"), payloads.timestamp(review.created_at)),
        "url": url,
        "html_url": html_url,
        "pull_request_url": pull_url,
        "_links": payloads.links(self=url, html=html_url, pull_request=pull_url),
    }


ROUTES = [
    repository_route("GET", "/pulls/{number:int}/comments", _list_comments, "pull_requests"),
    repository_route("POST", "/pulls/{number:int}/comments", _create_comment, "pull_requests"),
    repository_route("POST", "/pulls/{number:int}/comments/{id:int}/replies", _reply, "pull_requests"),
    repository_route("GET", "/pulls/comments/{id:int}", _get_comment, "pull_requests"),
    repository_route("PATCH", "/pulls/comments/{id:int}", _update_comment, "pull_requests"),
    repository_route("DELETE", "/pulls/comments/{id:int}", _delete_comment, "pull_requests"),
]
