"""Comments, review threads and checks stay correct as a pull request gets pushes, re-runs and deletions."""

import json

import pytest

from tests.support.external_agent_run import OutsideRun
from tests.support.git_repositories import LINES
from tests.support.waiting import eventually
from wakeline.publisher.v1 import service_pb2 as pb
from wakeline.type.v1.receipt_pb2 import PUBLICATION_STATUS_CANCELLED
from wakeline_sandbox.client import Effect

CHANGED = LINES.replace("line 10\n", "ten\n").replace("line 50\n", "fifty\n")
WRITES = dict.fromkeys(("checks", "issues", "pull_requests"), "write")


def test_the_summary_is_found_among_250_comments_although_a_person_quotes_it(tenant, repository):
    run = OutsideRun.on(tenant, repository)
    for number in range(1, 229):
        run.sandbox.comment(run.pull, f"Comment {number}")
    receipt = run.stalled(lambda: run.comment("Reviewing."))
    marked = json.loads(run.requests()[-1].request_body)["body"]
    assert "<!--" in marked
    quote = run.sandbox.comment(run.pull, marked)

    # The response never arrives, so the publisher can find the comment only by its marker.
    run.inject("POST", "/comments$", Effect.STORE_THEN_HOLD)
    run.skip_the_wait()
    run.sandbox.wait_until_held()
    for number in range(231, 251):
        run.sandbox.comment(run.pull, f"Comment {number}")
    run.succeeded(receipt)
    run.publish()

    comments = run.published().comments
    assert [number for number, each in enumerate(comments, 1) if each.author != quote.author] == [230]
    assert (len(comments), comments[228]) == (250, quote)
    assert "Reviewed." in comments[229].body


def test_a_finding_whose_line_moves_gets_no_second_thread(tenant, repository):
    first = OutsideRun.on(tenant, repository)
    first.publish({"key": "moves", "line": 10})
    second = OutsideRun(tenant, first.push(repository, {"app.txt": "new\n" * 4 + CHANGED}))

    second.publish({"key": "moves", "line": 14}, {"key": "another", "line": 54, "body": "Also wrong."})

    assert [comment.line for comment in second.inline()] == [10, 54]
    assert (second.published().replies, second.published().resolved_threads) == ([], [])


@pytest.mark.parametrize("contents", ["write", "read"])
def test_a_fixed_findings_thread_is_closed_once(tenant, repository, contents):
    tenant.installation_id = tenant.sandbox.install(WRITES | {"contents": contents})
    kept = {"key": "kept", "line": 50}
    run = OutsideRun.on(tenant, repository)
    run.publish({"key": "fixed", "line": 10}, kept)
    fixed, _ = run.inline()

    def review_a_push(text, **fields):
        pushed = run.push(repository, {"app.txt": CHANGED.replace("ten\n", text)})
        OutsideRun(tenant, pushed).publish(kept, **fields)
        published = run.published()
        return published.resolved_threads, [reply.in_reply_to_id for reply in published.replies]

    assert review_a_push("perhaps\n", complete=False) == ([], []), "an incomplete review proves nothing"
    closed = ([fixed.id], []) if contents == "write" else ([], [fixed.id])
    assert review_a_push("right\n") == closed
    assert review_a_push("still right\n") == closed
    assert len(run.inline()) == 2


@pytest.mark.parametrize("death", ["reported", "silent"])
def test_an_agent_that_dies_leaves_a_failure_notice_and_a_closed_check(tenant, repository, death):
    run = OutsideRun.on(tenant, repository)
    run.begin()
    run.succeeded(run.comment("Reviewing.", pb.PHASE_ACKNOWLEDGEMENT))

    if death == "reported":
        run.end("TERMINATION_FAILED")
    else:
        run.update("attachments", "expire_time = now()")
        run.skip_the_wait()

    eventually(lambda: [check.conclusion for check in run.published().checks] == ["action_required"])
    eventually(lambda: run.published().comments[0].body.startswith("The review failed"))
    assert len(run.published().comments) == 1


@pytest.mark.parametrize("way", ["re-run", "mention", "api"])
def test_a_second_review_of_a_commit_gets_a_new_check(tenant, repository, way):
    first = OutsideRun.on(tenant, repository)
    first.begin()
    first.publish({})
    first.end()
    (complete,), pull = first.published().checks, first.pull

    if way == "re-run":
        tenant.sandbox.rerequest_check(pull, complete.id)
    elif way == "mention":
        tenant.sandbox.comment(pull, f"@{tenant.sandbox.app().slug} review", deliver=True)
    else:
        request = pb.RequestReviewRequest(request_id="again", repository=pull.repository, number=pull.number)
        tenant.operator.publisher.RequestReview(request)
    second = OutsideRun(tenant, pull)
    second.begin()
    assert [check.status for check in second.published().checks] == ["completed", "in_progress"]
    second.publish(score=5)

    untouched, new = second.published().checks
    assert (untouched, new.name, new.conclusion) == (complete, complete.name, "success")


def test_a_deleted_progress_comment_returns_only_as_the_summary(tenant, repository):
    run = OutsideRun.on(tenant, repository)
    run.succeeded(run.comment("Reviewing.", pb.PHASE_ACKNOWLEDGEMENT))
    run.sandbox.delete_comment(run.pull, run.published().comments[0].id)

    for body in ("Halfway.", "Nearly done."):
        receipt = run.ended(run.comment(body))
        assert (receipt.status, receipt.code) == (PUBLICATION_STATUS_CANCELLED, "comment_deleted")
    assert run.published().comments == []

    assert run.publish().publication_id == run.publish().publication_id
    (summary,) = run.published().comments
    assert "Reviewed." in summary.body
