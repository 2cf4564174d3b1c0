"""Simulated GitHub endpoints that create, list, dismiss and delete pull request reviews."""

from dataclasses import replace
from functools import partial
from typing import Literal

from pydantic import Field
from starlette.responses import JSONResponse, Response

from wakeline_sandbox.github import payloads
from wakeline_sandbox.github.api.issue_comments import MAX_BODY_CHARACTERS, TOO_LONG
from wakeline_sandbox.github.api.pagination import page
from wakeline_sandbox.github.api.review_comments import to_json_without_lines
from wakeline_sandbox.github.api.routing import Body, RepositoryCall, repository_route
from wakeline_sandbox.github.comment_anchors import Anchors
from wakeline_sandbox.github.errors import NotFound, Unprocessable
from wakeline_sandbox.github.git_objects import MAX_LISTED_FILES
from wakeline_sandbox.github.records import Anchor, InlineComment, Pull, Review, Revision, Side
from wakeline_sandbox.github.review_threads import refuse_if_pending

_STATES = {None: "PENDING", "APPROVE": "APPROVED", "COMMENT": "COMMENTED", "REQUEST_CHANGES": "CHANGES_REQUESTED"}
_VERDICTS: dict[str | None, str] = {"APPROVE": "approve", "REQUEST_CHANGES": "request changes on"}


class _NewInlineComment(Body):
    path: str
    body: str
    line: int | None = None
    side: Side = "RIGHT"
    start_line: int | None = None
    start_side: Side | None = None
    position: int | None = None


class _NewReview(Body):
    commit_id: str | None = None
    body: str = ""
    event: Literal["APPROVE", "COMMENT", "REQUEST_CHANGES"] | None = None
    comments: list[_NewInlineComment] = Field(default_factory=list)


class _Dismissal(Body):
    message: str
    event: Literal["DISMISS"] = "DISMISS"


async def _create_review(call: RepositoryCall) -> Response:
    pull, store = call.pull(), call.store
    new = await call.body(_NewReview)
    _check_text(new)
    call.github.limiter.admit_review(call.repository.installation_id, len(new.comments))
    revision = next((r for r in reversed(pull.revisions) if new.commit_id in (None, r.head_sha)), None)
    if revision is None:
        raise Unprocessable("The commitOID is not part of the pull request")
    anchors = await _anchor_all(call, revision, new.comments)
    if any((anchor.path, anchor.line) in pull.refused_anchors for anchor in anchors):
        raise Unprocessable("Line could not be resolved")
    if new.event in _VERDICTS and pull.author == call.actor:
        raise Unprocessable(f"Can not {_VERDICTS[new.event]} your own pull request")
    refuse_if_pending(store, pull, call.actor)
    review = Review(
        id=store.next_id(),
        pull_id=pull.id,
        author=call.actor,
        commit_id=revision.head_sha,
        state=_STATES[new.event],
        body=new.body,
        comments=tuple(
            InlineComment(store.next_id(), anchor, comment.body)
            for anchor, comment in zip(anchors, new.comments, strict=True)
        ),
        created_at=call.now,
        listed_at=call.listed_at,
    )
    return JSONResponse(_review_json(call, pull, store.reviews.put(review)))


def _check_text(new: _NewReview) -> None:
    inline = [comment.body for comment in new.comments]
    if any(len(body) > MAX_BODY_CHARACTERS for body in (new.body, *inline)):
        raise Unprocessable(TOO_LONG)
    is_empty = new.event in ("COMMENT", "REQUEST_CHANGES") and not new.body.strip() and not inline
    if is_empty or not all(body.strip() for body in inline):
        raise Unprocessable("Body can't be blank")


async def _anchor_all(call: RepositoryCall, revision: Revision, comments: list[_NewInlineComment]) -> list[Anchor]:
    paths = {comment.path for comment in comments}
    files = (await call.objects.diff(revision))[:MAX_LISTED_FILES]
    anchors = {file.path: Anchors(file) for file in files if file.path in paths}
    return [_anchor(anchors.get(comment.path), comment) for comment in comments]


def _anchor(anchors: Anchors | None, comment: _NewInlineComment) -> Anchor:
    if anchors is None:
        raise Unprocessable("Path could not be resolved")
    if comment.line is not None:
        return anchors.at_line(comment.line, comment.side, comment.start_line, comment.start_side)
    if comment.position is not None:
        return anchors.at_position(comment.position)
    raise Unprocessable("A comment needs a line or a position")


async def _list_reviews(call: RepositoryCall) -> Response:
    pull = call.pull()
    reviews = [review for review in call.listed(call.store.reviews.under(pull.id)) if _is_visible(call, review)]
    return page(call, reviews, partial(_review_json, call, pull))


async def _get_review(call: RepositoryCall) -> Response:
    return JSONResponse(_review_json(call, call.pull(), _review_in_path(call)))


async def _delete_review(call: RepositoryCall) -> Response:
    review = _review_in_path(call)
    if review.state != "PENDING":
        raise Unprocessable("Can not delete a non-pending pull request review")
    call.store.reviews.delete(review)
    return JSONResponse(_review_json(call, call.pull(), review))


async def _dismiss_review(call: RepositoryCall) -> Response:
    await call.body(_Dismissal)
    review = _review_in_path(call)
    if review.state not in ("APPROVED", "CHANGES_REQUESTED"):
        raise Unprocessable(f"Can not dismiss a {review.state.lower()} pull request review")
    return JSONResponse(_review_json(call, call.pull(), call.store.reviews.put(replace(review, state="DISMISSED"))))


async def _list_comments_of_review(call: RepositoryCall) -> Response:
    review = _review_in_path(call)
    comments = review.comments if call.listed([review]) else ()
    return page(call, comments, partial(to_json_without_lines, call.site, call.repository, call.pull(), review))


def _review_in_path(call: RepositoryCall) -> Review:
    review = call.store.reviews.get(call.request.path_params["id"])
    if review is None or review.pull_id != call.pull().id or not _is_visible(call, review):
        raise NotFound
    return review


def _is_visible(call: RepositoryCall, review: Review) -> bool:
    return review.state != "PENDING" or review.author.login == call.actor.login


def _review_json(call: RepositoryCall, pull: Pull, review: Review) -> payloads.Json:
    html_url = call.site.comment_url(call.repository, pull, review)
    pull_url = call.site.pull_api(call.repository, pull)
    return {
        **payloads.identity("PullRequestReview", review.id),
        "user": payloads.user(call.site, review.author),
        "author_association": "NONE",
        "body": review.body,
        "state": review.state,
        "commit_id": review.commit_id,
        **({} if review.state == "PENDING" else {"submitted_at": payloads.timestamp(review.created_at)}),
        "html_url": html_url,
        "pull_request_url": pull_url,
        "_links": payloads.links(html=html_url, pull_request=pull_url),
    }


_PULL = "/pulls/{number:int}"
ROUTES = [
    repository_route("GET", _PULL + "/reviews", _list_reviews, "pull_requests"),
    repository_route("POST", _PULL + "/reviews", _create_review, "pull_requests"),
    repository_route("GET", _PULL + "/reviews/{id:int}/comments", _list_comments_of_review, "pull_requests"),
    repository_route("GET", _PULL + "/reviews/{id:int}", _get_review, "pull_requests"),
    repository_route("PUT", _PULL + "/reviews/{id:int}/dismissals", _dismiss_review, "pull_requests"),
    repository_route("DELETE", _PULL + "/reviews/{id:int}", _delete_review, "pull_requests"),
]
