"""Control API routes for users' comments, reactions and resolved threads, a pending review and a rejected line."""

import time
from dataclasses import replace

from wakeline_sandbox import control_types
from wakeline_sandbox.control import response_builders
from wakeline_sandbox.control.routing import ISSUE, Call, Routes, emit_webhook, issue_payload, pull_payload
from wakeline_sandbox.github import review_threads
from wakeline_sandbox.github.api import graphql, issue_comments, review_comments
from wakeline_sandbox.github.errors import HttpError
from wakeline_sandbox.github.records import Comment, Reaction, Review

_ON_CONVERSATION, _ON_DIFF = "issue_comment", "pull_request_review_comment"
_ON_THREAD = "pull_request_review_thread"


async def _comment(call: Call) -> control_types.Comment:
    github, repository, issue, new = call.github, call.repository(), call.issue(), call.body(control_types.NewComment)
    author = call.store.person(new.login)
    comment = call.store.comments.put(Comment(call.store.next_id(), issue.id, author, new.body, time.time(), 0))
    rendered = issue_comments.to_json(github, repository, issue, comment)
    payload = {"action": "created", "comment": rendered, **issue_payload(github, repository, issue)}
    sent = await emit_webhook(github, _ON_CONVERSATION, payload, author, new.deliver)
    return replace(response_builders.comment(github.site, repository, issue, comment), **vars(sent))


async def _reply(call: Call) -> control_types.Comment:
    github, repository, new = call.github, call.repository(), call.body(control_types.NewComment)
    author, to = call.store.person(new.login), review_threads.find(call.store, repository, call.named["id"])
    posted = review_threads.reply(call.store, to, author, new.body, time.time())
    rendered = await review_comments.to_json(github, repository, posted)
    payload = {"action": "created", "comment": rendered, **await pull_payload(github, repository, posted.pull)}
    sent = await emit_webhook(github, _ON_DIFF, payload, author, new.deliver)
    return replace(response_builders.reply(github.site, repository, posted), **vars(sent))


async def _delete_comment(call: Call) -> control_types.WebhookResult:
    github, repository, issue, act = call.github, call.repository(), call.issue(), call.body(control_types.UserAction)
    comment = call.store.comments.get(call.named["id"])
    if comment and comment.issue_id == issue.id:
        call.store.comments.delete(comment)
        event, subject = _ON_CONVERSATION, issue_payload(github, repository, issue)
        rendered = issue_comments.to_json(github, repository, issue, comment)
    else:
        posted = review_threads.find(call.store, repository, call.named["id"])
        review_threads.delete(call.store, posted)
        event, subject = _ON_DIFF, await pull_payload(github, repository, posted.pull)
        rendered = await review_comments.to_json(github, repository, posted)
    payload = {"action": "deleted", "comment": rendered, **subject}
    return await emit_webhook(github, event, payload, call.store.person(act.login), act.deliver)


async def _react(call: Call) -> None:
    """Adds or removes a reaction. As on GitHub, no webhook is sent."""
    store, change = call.store, call.body(control_types.ReactionChange)
    posted, author = review_threads.find(store, call.repository(), call.named["id"]), store.person(change.login)
    own = [
        each
        for each in review_threads.reactions_to(store, posted)
        if (each.author, each.content) == (author, change.content)
    ]
    if own and change.remove:
        store.reactions.delete(own[0])
    elif not (own or change.remove):
        store.reactions.put(
            Reaction(store.next_id(), posted.pull.id, posted.comment.id, author, change.content, time.time())
        )


async def _change_resolution(call: Call) -> control_types.WebhookResult:
    github, store, repository, act = call.github, call.store, call.repository(), call.body(control_types.UserAction)
    root, person = review_threads.find(store, repository, call.named["id"]), store.person(act.login)
    if root.comment.in_reply_to_id:
        raise HttpError(422, "A thread is named by its first comment.")
    if person != root.pull.author and store.role(repository, person.login) not in ("write", "maintain", "admin"):
        raise HttpError(403, "Only the pull request's author, or someone with write access, can resolve a thread.")
    is_resolved = act.action == "resolved"
    review_threads.change(store, root, resolved=is_resolved, resolved_by=person if is_resolved else None)
    replies = [
        each for each in review_threads.of_pull(store, root.pull) if each.comment.in_reply_to_id == root.comment.id
    ]
    comments = [await review_comments.to_json(github, repository, each) for each in (root, *replies)]
    thread = {"node_id": graphql.thread_id(root), "comments": comments}
    payload = {"action": act.action, "thread": thread, **await pull_payload(github, repository, root.pull)}
    deliver = act.deliver and _ON_THREAD in store.installation_of(repository).events
    return await emit_webhook(github, _ON_THREAD, payload, person, deliver)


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
    ("POST", ISSUE + "/comments/{id:int}/reactions", _react),
    ("POST", ISSUE + "/comments/{id:int}/resolution", _change_resolution),
    ("POST", ISSUE + "/pending-review", _leave_pending_review),
    ("POST", ISSUE + "/refused-anchors", _refuse_anchor),
]
