"""A finding that a maintainer has rejected is not raised again, and does not keep the check failing."""

import json

import pytest

from tests.publisher.reviewed_pull import CHANGED, FIRST, SECOND, ReviewedPull
from tests.support.waiting import eventually
from wakeline.publisher.v1 import admin_pb2
from wakeline.publisher.v1 import service_pb2 as pb
from wakeline.publisher.v1.assessment_pb2 import WITHHOLDING_REASON_REJECTED
from wakeline.type.v1.receipt_pb2 import PUBLICATION_STATUS_FAILED
from wakeline_sandbox.changes import snapshot
from wakeline_sandbox.client import Effect

MOVED = "moved\n" * 20 + CHANGED
REWORDED = {"key": "other-key", "line": 30, "body": "Cents get lost, since tax comes after rounding."}
ANOTHER = {"key": "first", "line": 50, "severity": 3, "body": "The password is logged."}


def told(pull):
    metadata = pull.run.tools.ReadPullRequest(pb.ReadPullRequestRequest())
    return [(each.line, each.body) for each in metadata.rejected_findings], [
        each.key for each in metadata.previous_assessment.findings
    ]


@pytest.mark.parametrize("way", ["thumb", pytest.param("resolution", marks=pytest.mark.slow)])
def test_a_rejected_finding_is_withheld_under_another_key_after_its_lines_moved(tenant, repository, way):
    pull = ReviewedPull(tenant, repository, allow_request_changes=True)
    pull.react("first", "-1") if way == "thumb" else pull.resolve("first", deliver=False)
    pull.push(MOVED)
    assert told(pull) == ([(30, FIRST["body"])], ["second"])

    review = pull.review(REWORDED, score=2)

    assert dict(review.withheld) == {"other-key": WITHHOLDING_REASON_REJECTED}
    assert (review.outcomes["other-key"].published_key, review.assessment.score) == ("first", 2)
    published = pull.run.published()
    assert (len(pull.run.inline()), pull.conclusion(), review.publication.receipt.conclusion) == (
        2,
        "success",
        "success",
    )
    assert (
        "Not counted: 1 finding that a maintainer has rejected. The score would otherwise be 2."
        in published.comments[-1].body
    )
    assert "Cents" not in published.comments[-1].body
    assert [reply.in_reply_to_id for reply in published.replies] == [pull.threads["second"]]
    objection = pb.SubmitFormalReviewRequest(key="k", head_sha=pull.run.pull.head_sha, decision=2, body="Fix it.")
    assert pull.run.ended(pull.run.tools.SubmitFormalReview(objection).receipt).code == "superseded"


def test_the_check_follows_a_rejection_and_its_withdrawal_without_another_review(tenant, repository):
    pull = ReviewedPull(tenant, repository)
    pull.react("first", "-1")
    pull.refreshed()
    assert len(pull.run.receipts()) == 1, "the other finding still fails the check"

    pull.resolve("second")
    eventually(lambda: pull.conclusion() == pull.stored().publication.receipt.conclusion == "success")
    assert pull.run.published().checks[-1].summary.startswith("Not counted: 2 findings")

    # The policy admits no draft, which must not let the author keep the passing check.
    tenant.sandbox.convert_to_draft(pull.run.pull)
    pull.resolve("second", reopen=True)
    eventually(lambda: pull.conclusion() == pull.stored().publication.receipt.conclusion == "failure")
    pull.refreshed()
    assert (len(pull.run.receipts()), len(pull.run.published().checks)) == (3, 1)


def test_another_fault_under_a_rejected_key_gets_its_own_thread_and_outcome(tenant, repository):
    pull = ReviewedPull(tenant, repository, [FIRST])
    pull.react("first", "-1")

    review = pull.review_push(CHANGED + "end\n", ANOTHER, score=2)

    assert (dict(review.withheld), pull.conclusion()) == ({}, "failure")
    assert (pull.refreshed(), pull.outcomes(first=True)) == ({"first": "open"}, {"first": "thumbs_down by maintainer"})
    assert len(pull.run.receipts()) == 1, "the earlier rejection does not change the check"
    tenant.sandbox.react(pull.run.pull, pull.run.inline()[1].id, "-1", "maintainer")
    pull.refreshed()
    eventually(lambda: pull.conclusion() == "success")
    assert tenant.member().summarize_findings().total.thumbs_down == 2


@pytest.mark.slow
def test_a_rejection_does_not_cover_code_that_the_author_changes_afterwards(tenant, repository):
    pull = ReviewedPull(tenant, repository, [FIRST])
    pull.react("first", "-1")
    review = pull.review_push(CHANGED.replace("ten\n", "worse\n"), FIRST | {"quote": "worse"})
    assert (dict(review.withheld), pull.conclusion(), len(pull.run.inline())) == ({}, "failure", 2)


@pytest.mark.slow
def test_a_finding_that_outlived_a_change_is_rejected_in_its_outdated_thread_even_over_a_rebase(tenant, repository):
    pull = ReviewedPull(tenant, repository, [FIRST])
    pull.review_push(CHANGED.replace("ten\n", "attempt\n"), FIRST)
    pull.react("first", "-1")
    pull.refreshed()
    eventually(lambda: pull.conclusion() == "success")

    repository.git("commit", "--allow-empty", "--message", "Nothing")
    with snapshot(repository.path) as change:
        rebased = tenant.sandbox.push(pull.run.pull, change)
    eventually(lambda: [each.conclusion for each in tenant.sandbox.published(rebased).checks] == ["success"])
    assert tenant.task(rebased).carried_over.run_id == pull.run.run_id


@pytest.mark.slow
def test_an_author_cannot_edit_a_rejected_comment_into_the_rejection_of_another_fault(tenant, repository):
    pull = ReviewedPull(tenant, repository, [FIRST])
    pull.react("first", "-1")
    another = {"key": "another", "line": 10, "severity": 3, "body": "The password is logged."}
    pull.edit("first", pull.run.inline()[0].body.replace(FIRST["body"], another["body"]).replace("Warning", "Error"))
    review = pull.review_push(CHANGED + "end\n", another, score=2)
    assert (dict(review.withheld), pull.conclusion()) == ({}, "failure")


@pytest.mark.slow
def test_a_crowd_neither_hides_a_maintainers_thumbs_up_nor_undoes_another_threads_rejection(tenant, repository):
    pull = ReviewedPull(tenant, repository)
    for number in range(20):
        pull.react("first", "+1", f"stranger-{number}")
    tenant.sandbox.set_permission(tenant.installation_id, "objector", "write")
    pull.react("first", "+1", "objector")
    pull.resolve("first", deliver=False)
    tenant.sandbox.set_permission(tenant.installation_id, "colleague", "write")
    pull.react("second", "-1", "colleague")
    assert list(pull.review_push(CHANGED + "end\n", FIRST, SECOND).withheld) == ["second"]


@pytest.mark.slow
def test_a_check_update_is_applied_once_through_a_lost_response_and_again_after_a_refusal(tenant, repository):
    pull = ReviewedPull(tenant, repository, [FIRST])
    pull.run.inject("PATCH", "/check-runs/", Effect.STORE_THEN_DROP)
    pull.resolve("first")
    eventually(lambda: pull.stored().publication.receipt.conclusion == "success", 60)

    pull.run.inject("PATCH", "/check-runs/", Effect.REFUSE, status=422)
    pull.resolve("first", reopen=True)
    eventually(lambda: PUBLICATION_STATUS_FAILED in [each.status for each in pull.run.receipts()])
    pull.refreshed()
    eventually(lambda: [each.conclusion for each in pull.run.published().checks] == ["failure"])


@pytest.mark.parametrize("is_allowed", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_an_author_silences_a_blocking_finding_only_if_the_policy_allows_it(tenant, repository, is_allowed):
    pull = ReviewedPull(tenant, repository, [FIRST], allow_author_rejection=is_allowed)
    pull.react("first", "-1", "developer")
    pull.resolve("first", "developer", deliver=False)
    pull.push(MOVED)
    assert bool(told(pull)[0]) == is_allowed

    review = pull.review(FIRST | {"line": 30})

    assert (bool(review.withheld), pull.conclusion()) == (is_allowed, "success" if is_allowed else "failure")
    assert pull.outcomes() == {"first": "thumbs_down by developer"}


@pytest.mark.slow
def test_a_rejection_is_enforced_through_a_short_failure_to_read_it(tenant, repository):
    pull = ReviewedPull(tenant, repository)
    pull.react("first", "-1")
    pull.push(MOVED)
    pull.run.inject("POST", "^/graphql", Effect.REFUSE)
    assert list(pull.review(REWORDED, SECOND | {"line": 70}).withheld) == ["other-key"]
    assert pull.conclusion() == "failure"


@pytest.mark.slow
def test_a_job_reads_rejections_from_github_and_tells_the_built_in_reviewer(tenant, repository):
    """Each job has a connection of its own, and so knows nothing that an earlier one stored."""
    tenant.installation_id, sandbox = tenant.sandbox.install(), tenant.sandbox
    repository.commit({"risky.py": "def run(text):\n    return eval(text)\n"})
    pull = tenant.open(snapshot(repository.path), deliver=False)

    def run_job(pull):
        job = {"repository": pull.repository, "number": pull.number, "head_sha": pull.head_sha, "base_ref": "main"}
        token = sandbox.job_token(pull.repository_id, contents="read", pull_requests="write", checks="write")
        reviewers = [{"name": "review", "agent_profile": "reviewer"}]
        settings = {
            "api_url": sandbox.app().api_url,
            "job": job | {"url": "https://a.example/1"},
            "reviewers": reviewers,
        }
        created = {"connection_id": pull.head_sha, "settings": settings, "credentials": {"job_token": token}}
        tenant.operator.github_admin.CreateConnection(admin_pb2.CreateConnectionRequest(**created))
        asked = {"request_id": pull.head_sha, "repository": pull.repository, "number": pull.number}
        tenant.operator.publisher.RequestReview(pb.RequestReviewRequest(connection_id=pull.head_sha, **asked))
        tenant.completed(pull)
        return sandbox.published(pull)

    first = run_job(pull)
    ((comment,),) = (review.comments for review in first.reviews)
    sandbox.react(pull, comment.id, "-1", "maintainer")
    repository.commit({"risky.py": "LIMIT = 1\n\n\ndef run(text):\n    return eval(text)\n"})
    with snapshot(repository.path) as change:
        second = run_job(sandbox.push(pull, change, deliver=False))

    assert [each.checks[-1].conclusion for each in (first, second)] == ["failure", "success"]
    assert (len(second.reviews), second.replies) == (1, [])
    assert any("# Findings that maintainers rejected" in json.dumps(each) for each in sandbox.model_requests()[-3:])
