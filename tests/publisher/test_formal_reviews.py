"""A reviewer's request for changes ends with its next clean review, and GitHub's refusals are explained."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.publisher.operator_actions import reconfigure
from tests.support.external_agent_run import OutsideRun
from tests.support.waiting import eventually
from wakeline.publisher.v1 import service_pb2 as pb
from wakeline.publisher.v1 import task_pb2
from wakeline.type.v1.receipt_pb2 import PUBLICATION_STATUS_FAILED
from wakeline_sandbox.changes import snapshot
from wakeline_sandbox.client import Effect


def decide(run, decision):
    request = pb.SubmitFormalReviewRequest(key="formal", head_sha=run.pull.head_sha, decision=decision, body="Please.")
    return run.tools.SubmitFormalReview(request).receipt


def states(run):
    return [review.state for review in run.published().reviews if review.state != "COMMENTED"]


def again(run):
    run.tenant.delivery(run.sandbox.comment(run.pull, f"@{run.sandbox.app().slug} review", deliver=True))
    return OutsideRun(run.tenant, run.pull)


@pytest.fixture
def blocked(tenant, repository):
    def blocked(**policy):
        run = OutsideRun.on(tenant, repository, allow_request_changes=True, **policy)
        run.publish({})
        run.succeeded(decide(run, "DECISION_REQUEST_CHANGES"))
        return run

    return blocked


@pytest.mark.parametrize("advisory", [False, True])
def test_only_a_complete_and_passing_review_dismisses_the_request(blocked, advisory):
    run = blocked(advisory=advisory)
    again(run).publish({})
    again(run).publish(score=4, complete=False, paths=[])
    assert states(run) == ["CHANGES_REQUESTED"]
    for _ in range(2):
        again(run).publish(score=5)
    assert states(run) == ["DISMISSED"]
    assert [each.status for each in run.requests() if each.method == "PUT"] == [200]


@pytest.mark.parametrize("effect", [Effect.STORE_THEN_DROP, Effect.REFUSE])
def test_a_dismissal_takes_effect_once_whatever_becomes_of_its_request(blocked, effect):
    run = again(blocked())
    run.inject("PUT", "/dismissals$", effect)
    run.publish(score=5)
    assert states(run) == ["DISMISSED"]
    assert "still blocks" not in run.published().checks[-1].summary


def test_a_review_waits_for_those_that_github_lists_late(tenant, repository):
    first = OutsideRun.on(tenant, repository, allow_request_changes=True)
    first.inject("POST", "/reviews$", Effect.LAG, hide_for=600, times=2)
    first.publish({})
    first.succeeded(decide(first, "DECISION_REQUEST_CHANGES"))
    second = again(first)
    with ThreadPoolExecutor() as threads:
        publishing = threads.submit(second.publish, {}, score=5)
        eventually(lambda: [receipt.code for receipt in second.receipts()].count("outcome_unknown"))
        tenant.sandbox.end_lag(first.pull)
        publishing.result()
    assert (len(second.inline()), states(second)) == (1, ["DISMISSED"])


def test_a_dismissal_that_a_branch_rule_forbids_is_explained_in_the_check(blocked):
    run = again(blocked())
    run.inject("PUT", "/dismissals$", Effect.REFUSE, status=422, times=None)
    run.publish(score=5)
    check = run.published().checks[-1]
    assert (states(run), check.conclusion, "still blocks" in check.summary) == (["CHANGES_REQUESTED"], "success", True)
    assert "dismissal_refused" in [entry.action for entry in run.activity()]


def test_a_reviewer_leaves_another_reviewers_request_alone(tenant, blocked):
    run = blocked()
    reconfigure(tenant, lambda settings: settings.reviewers.add(name="second"))
    asked = pb.RequestReviewRequest(request_id="r", repository=run.pull.repository, number=1, reviewer="second")
    tenant.operator.publisher.RequestReview(asked)
    OutsideRun(tenant, run.pull).publish(score=5)
    assert states(run) == ["CHANGES_REQUESTED"]


@pytest.mark.parametrize("decision", ["DECISION_APPROVE", "DECISION_REQUEST_CHANGES"])
def test_a_decision_on_the_apps_own_pull_request_fails_at_once_and_says_why(tenant, repository, decision):
    tenant.connect(agent_profile="", allow_approve=True, allow_request_changes=True)
    pull = tenant.open(snapshot(repository.path), author=tenant.sandbox.account(f"{tenant.sandbox.app().slug}[bot]"))
    tenant.operator.publisher.RequestReview(
        pb.RequestReviewRequest(request_id="r", repository=pull.repository, number=1)
    )
    run = OutsideRun(tenant, pull)
    run.publish(score=5)
    receipt = decide(run, decision)
    assert (receipt.status, receipt.code, receipt.attempts) == (PUBLICATION_STATUS_FAILED, "own_pull_request", 1)
    assert "a pull request that it opened" in receipt.detail
    run.end()
    assert tenant.task(pull).status == task_pb2.TASK_STATUS_COMPLETED
    assert ([check.conclusion for check in run.published().checks], states(run)) == (["success"], [])
