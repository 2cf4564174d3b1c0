"""What people write and delete, and what stands in the way of the App's next review."""

import time
from dataclasses import replace

from wakeline_sandbox import control_api
from wakeline_sandbox.control import inspection
from wakeline_sandbox.control.announcements import about_issue, about_pull, announce
from wakeline_sandbox.control.routing import ISSUE, Call, Routes
from wakeline_sandbox.github import review_threads
from wakeline_sandbox.github.api import issue_comments, review_comments
from wakeline_sandbox.github.records import Comment, Review

_ON_CONVERSATION, _ON_DIFF = "issue_comment", "pull_request_review_comment"


async def _comment(call: Call) -> control_api.Comment:
    github, repository, issue, remark = call.github, call.repository(), call.issue(), call.body(control_api.Remark)
    author = call.store.person(remark.login)
    comment = call.store.comments.put(Comment(call.store.next_id(), issue.id, author, remark.body, time.time(), 0))
    shape = issue_comments.shape(github, repository, issue, comment)
    payload = {"action": "created", "comment": shape, **about_issue(github, repository, issue)}
    sent = await announce(github, _ON_CONVERSATION, payload, author, remark.deliver)
    return replace(inspection.comment(github.site, repository, issue, comment), **vars(sent))


async def _reply(call: Call) -> control_api.Comment:
    github, repository, remark = call.github, call.repository(), call.body(control_api.Remark)
    author, to = call.store.person(remark.login), review_threads.find(call.store, repository, call.named["id"])
    posted = review_threads.reply(call.store, to, author, remark.body, time.time())
    shape = await review_comments.shape(github, repository, posted)
    payload = {"action": "created", "comment": shape, **await about_pull(github, repository, posted.pull)}
    sent = await announce(github, _ON_DIFF, payload, author, remark.deliver)
    return replace(inspection.reply(github.site, repository, posted), **vars(sent))


async def _delete_comment(call: Call) -> control_api.Sent:
    github, repository, issue, act = call.github, call.repository(), call.issue(), call.body(control_api.Act)
    comment = call.store.comments.get(call.named["id"])
    if comment and comment.issue_id == issue.id:
        call.store.comments.delete(comment)
        event, about = _ON_CONVERSATION, about_issue(github, repository, issue)
        shape = issue_comments.shape(github, repository, issue, comment)
    else:
        posted = review_threads.find(call.store, repository, call.named["id"])
        review_threads.delete(call.store, posted)
        event, about = _ON_DIFF, await about_pull(github, repository, posted.pull)
        shape = await review_comments.shape(github, repository, posted)
    payload = {"action": "deleted", "comment": shape, **about}
    return await announce(github, event, payload, call.store.person(act.login), act.deliver)


async def _leave_pending_review(call: Call) -> int:
    store, pull, body = call.store, call.pull(), call.body(str)
    review_threads.refuse_if_pending(store, pull, store.app.bot)
    review = Review(store.next_id(), pull.id, store.app.bot, pull.current.head_sha, "PENDING", body, (), time.time(), 0)
    return store.reviews.put(review).id


async def _refuse_anchor(call: Call) -> None:
    pull = call.pull()
    call.store.pulls.put(replace(pull, refused_anchors=(*pull.refused_anchors, call.body(tuple[str, int]))))


ROUTES: Routes = [
    ("POST", ISSUE + "/comments", _comment),
    ("POST", ISSUE + "/comments/{id:int}/replies", _reply),
    ("POST", ISSUE + "/comments/{id:int}/deletion", _delete_comment),
    ("POST", ISSUE + "/pending-review", _leave_pending_review),
    ("POST", ISSUE + "/refused-anchors", _refuse_anchor),
]
