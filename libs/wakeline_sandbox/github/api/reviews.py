"""Reviews, and their inline comments."""

from functools import partial
from typing import Literal

from pydantic import Field
from starlette.responses import JSONResponse, Response

from wakeline_sandbox.github import shapes
from wakeline_sandbox.github.anchors import Anchors
from wakeline_sandbox.github.api.calls import Body, RepositoryCall, repository_route
from wakeline_sandbox.github.api.comments import MAX_BODY_CHARACTERS, TOO_LONG
from wakeline_sandbox.github.api.paging import page
from wakeline_sandbox.github.diffs import MAX_LISTED_FILES
from wakeline_sandbox.github.errors import NotFound, Unprocessable
from wakeline_sandbox.github.records import Anchor, InlineComment, Pull, Review, Revision, Side

_STATES = {
    None: "PENDING",
    "APPROVE": "APPROVED",
    "COMMENT": "COMMENTED",
    "REQUEST_CHANGES": "CHANGES_REQUESTED",
}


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


async def _create_review(call: RepositoryCall) -> Response:
    pull, store = call.pull(), call.store
    new = await call.body(_NewReview)
    _check_text(new)
    revision = next((r for r in reversed(pull.revisions) if new.commit_id in (None, r.head_sha)), None)
    if revision is None:
        raise Unprocessable("The commitOID is not part of the pull request")
    anchors = await _anchor_all(call, revision, new.comments)
    if any(other.state == "PENDING" for other in store.reviews.under(pull.id)):
        raise Unprocessable("User can only have one pending review per pull request")
    review = Review(
        id=store.next_id(),
        pull_id=pull.id,
        author=store.app.bot,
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
    return JSONResponse(_review_shape(call, pull, store.reviews.put(review)))


def _check_text(new: _NewReview) -> None:
    inline = [comment.body for comment in new.comments]
    if any(len(body) > MAX_BODY_CHARACTERS for body in (new.body, *inline)):
        raise Unprocessable(TOO_LONG)
    says_nothing = new.event in ("COMMENT", "REQUEST_CHANGES") and not new.body.strip() and not inline
    if says_nothing or not all(body.strip() for body in inline):
        raise Unprocessable("Body can't be blank")


async def _anchor_all(call: RepositoryCall, revision: Revision, comments: list[_NewInlineComment]) -> list[Anchor]:
    paths = {comment.path for comment in comments}
    files = (await call.objects.diff(revision))[:MAX_LISTED_FILES]
    places = {file.path: Anchors(file) for file in files if file.path in paths}
    return [_anchor(places.get(comment.path), comment) for comment in comments]


def _anchor(places: Anchors | None, comment: _NewInlineComment) -> Anchor:
    if places is None:
        raise Unprocessable("Path could not be resolved")
    if comment.line is not None:
        return places.at_line(comment.line, comment.side, comment.start_line, comment.start_side)
    if comment.position is not None:
        return places.at_position(comment.position)
    raise Unprocessable("A comment needs a line or a position")


async def _list_reviews(call: RepositoryCall) -> Response:
    pull = call.pull()
    return page(call, call.listed(call.store.reviews.under(pull.id)), partial(_review_shape, call, pull))


async def _list_comments_of_review(call: RepositoryCall) -> Response:
    pull = call.pull()
    review = call.store.reviews.get(call.request.path_params["id"])
    if review is None or review.pull_id != pull.id:
        raise NotFound
    comments = review.comments if call.listed([review]) else ()
    return page(call, comments, partial(_comment_shape, call, pull, review))


async def _list_comments_of_pull(call: RepositoryCall) -> Response:
    pull = call.pull()
    reviews = [r for r in call.listed(call.store.reviews.under(pull.id)) if r.state != "PENDING"]
    comments = [(review, comment) for review in reviews for comment in review.comments]
    return page(call, comments, lambda pair: _comment_shape(call, pull, *pair) | _lines_shape(pair[1].anchor))


def _review_shape(call: RepositoryCall, pull: Pull, review: Review) -> shapes.Json:
    html_url = call.site.place_on_page(call.repository, pull, review)
    pull_url = call.site.pull_api(call.repository, pull)
    return {
        **shapes.identity("PullRequestReview", review.id),
        "user": shapes.user(call.site, review.author),
        "author_association": "NONE",
        "body": review.body,
        "state": review.state,
        "commit_id": review.commit_id,
        **({} if review.state == "PENDING" else {"submitted_at": shapes.timestamp(review.created_at)}),
        "html_url": html_url,
        "pull_request_url": pull_url,
        "_links": shapes.links(html=html_url, pull_request=pull_url),
    }


def _comment_shape(call: RepositoryCall, pull: Pull, review: Review, comment: InlineComment) -> shapes.Json:
    url = f"{call.site.repository_api(call.repository)}/pulls/comments/{comment.id}"
    html_url = call.site.place_on_page(call.repository, pull, comment)
    pull_url = call.site.pull_api(call.repository, pull)
    return {
        **shapes.identity("PullRequestReviewComment", comment.id),
        "pull_request_review_id": review.id,
        "user": shapes.user(call.site, review.author),
        "author_association": "NONE",
        "body": comment.body,
        "path": comment.anchor.path,
        "diff_hunk": comment.anchor.diff_hunk,
        **dict.fromkeys(("position", "original_position"), comment.anchor.position),
        **dict.fromkeys(("commit_id", "original_commit_id"), review.commit_id),
        **dict.fromkeys(("created_at", "updated_at"), shapes.timestamp(review.created_at)),
        "url": url,
        "html_url": html_url,
        "pull_request_url": pull_url,
        "_links": shapes.links(self=url, html=html_url, pull_request=pull_url),
    }


def _lines_shape(anchor: Anchor) -> shapes.Json:
    """GitHub gives these in the pull request's list of comments, and not in a review's."""
    return {
        **dict.fromkeys(("line", "original_line"), anchor.line),
        **dict.fromkeys(("start_line", "original_start_line"), anchor.start_line),
        "side": anchor.side,
        **({"start_side": anchor.start_side} if anchor.start_side else {}),
        "subject_type": "line",
    }


_PULL = "/pulls/{number:int}"
ROUTES = [
    repository_route("GET", _PULL + "/reviews", _list_reviews, "pull_requests"),
    repository_route("POST", _PULL + "/reviews", _create_review, "pull_requests"),
    repository_route("GET", _PULL + "/reviews/{id:int}/comments", _list_comments_of_review, "pull_requests"),
    repository_route("GET", _PULL + "/comments", _list_comments_of_pull, "pull_requests"),
]
