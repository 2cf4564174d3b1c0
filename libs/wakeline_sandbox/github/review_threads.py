"""Finds, edits, deletes and replies to the inline comments of submitted reviews."""

from dataclasses import dataclass, replace
from typing import Any

from wakeline_sandbox.github.errors import NotFound, Unprocessable
from wakeline_sandbox.github.records import InlineComment, Pull, Reaction, Repository, Review, User
from wakeline_sandbox.github.store import Store


@dataclass(frozen=True)
class PostedComment:
    """A submitted inline comment, with the review and pull request that it belongs to."""

    pull: Pull
    review: Review
    comment: InlineComment

    @property
    def listed_at(self) -> float:
        return self.review.listed_at


def of_pull(store: Store, pull: Pull) -> list[PostedComment]:
    submitted = [review for review in store.reviews.under(pull.id) if review.state != "PENDING"]
    return [PostedComment(pull, review, comment) for review in submitted for comment in review.comments]


def find(store: Store, repository: Repository, comment_id: int) -> PostedComment:
    for pull in reversed(store.pulls.under(repository.id)):
        for posted in of_pull(store, pull):
            if posted.comment.id == comment_id:
                return posted
    raise NotFound


def reactions_to(store: Store, posted: PostedComment) -> list[Reaction]:
    return [each for each in store.reactions.under(posted.pull.id) if each.subject_id == posted.comment.id]


def change(store: Store, posted: PostedComment, **fields: Any) -> PostedComment:
    changed = replace(posted.comment, **fields)
    comments = tuple(changed if each.id == changed.id else each for each in posted.review.comments)
    return PostedComment(posted.pull, store.reviews.put(replace(posted.review, comments=comments)), changed)


def delete(store: Store, posted: PostedComment) -> None:
    if posted.review.is_reply:
        store.reviews.delete(posted.review)
    else:
        kept = tuple(each for each in posted.review.comments if each.id != posted.comment.id)
        store.reviews.put(replace(posted.review, comments=kept))


def reply(store: Store, to: PostedComment, author: User, body: str, now: float, listed_at: float = 0) -> PostedComment:
    refuse_if_pending(store, to.pull, author)
    comment = InlineComment(store.next_id(), to.comment.anchor, body, to.comment.in_reply_to_id or to.comment.id)
    review = Review(
        store.next_id(), to.pull.id, author, to.review.commit_id, "COMMENTED", "", (comment,), now, listed_at
    )
    return PostedComment(to.pull, store.reviews.put(review), comment)


def refuse_if_pending(store: Store, pull: Pull, author: User) -> None:
    if any(other.state == "PENDING" and other.author == author for other in store.reviews.under(pull.id)):
        raise Unprocessable("User can only have one pending review per pull request")
