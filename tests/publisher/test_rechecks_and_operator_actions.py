"""Authorization is checked again before each write to GitHub, and operators can approve, retry or cancel a write."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import wakeline
from tests.publisher.operator_actions import approvals, decide, reconfigure, set_policy, wait_until_ended
from tests.support.sql import sql
from tests.support.tenant import CONNECTION
from tests.support.waiting import eventually
from wakeline.publisher.v1 import admin_pb2, task_pb2
from wakeline.publisher.v1 import service_pb2 as pb
from wakeline.type.v1 import receipt_pb2
from wakeline_sandbox.client import Effect, Fault

NEEDS_APPROVAL = {"submit_review": "TOOL_RULE_REQUIRE_APPROVAL"}


def end_run(tenant, run, how):
    request = pb.EndRunRequest(
        task_id=run.task.task_id, run_id=f"run-{run.task.task_id}", termination=f"TERMINATION_{how}"
    )
    tenant.operator.publisher.EndRun(request)


def rotate(tenant, _):
    credentials = tenant.connection_request().credentials
    credentials.webhook_secret = "another"
    reconfigure(tenant, lambda settings: None, credentials=credentials)


def unlink(tenant, _):
    request = admin_pb2.UnlinkAccountRequest(connection_id=CONNECTION, github_account_id=tenant.sandbox.app().author.id)
    tenant.operator.github_admin.UnlinkAccount(request)


def label(tenant, run):
    set_policy(tenant, labels={"exclude": ["skip"]})
    tenant.sandbox.add_label(run.pull, "skip", deliver=False)


CHANGES = {
    "the run failed": lambda tenant, run: end_run(tenant, run, "FAILED"),
    "no longer assigned": lambda tenant, _: reconfigure(
        tenant, lambda s: setattr(s.reviewers[0], "agent_profile", "other")
    ),
    "new generation": rotate,
    "no longer enabled": lambda tenant, _: reconfigure(tenant, lambda settings: settings.repository_ids.append(1)),
    "invoke the reviewer": unlink,
    "event not enabled": lambda tenant, _: set_policy(tenant, events=["TRIGGER_MENTION"]),
    "label excluded": label,
    "denies": lambda tenant, _: set_policy(tenant, tools={"submit_review": "TOOL_RULE_DENY"}),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_between_two_writes_stops_the_second(attach, tenant, change):
    run = attach()
    tenant.sandbox.inject(Fault("POST", f"{run.pull.repository}/pulls/.*/reviews$", Effect.STORE_THEN_HOLD))
    with ThreadPoolExecutor(1) as thread:
        submitting = thread.submit(run.submit, {})
        tenant.sandbox.wait_until_held()
        CHANGES[change](tenant, run)
        tenant.sandbox.release()
    receipt = wait_until_ended(tenant, submitting.result())
    assert (receipt.status, receipt.code) == (receipt_pb2.PUBLICATION_STATUS_CANCELLED, "authorization_changed")
    assert change.replace("new generation", "credentials") in receipt.detail.lower()
    assert receipt.objects[0].url == run.published().reviews[0].html_url
    eventually(lambda: [check.conclusion for check in run.published().checks] == ["action_required"])
    assert run.published().comments == []


def test_nothing_is_published_for_a_person_who_lost_access(attach, tenant):
    run = attach(tools=NEEDS_APPROVAL)
    receipt = run.submit({})
    tenant.sandbox.set_permission(tenant.installation_id, "developer", "none")
    with pytest.raises(wakeline.FailedPrecondition, match="no longer has access"):
        run.submit({})
    decide(tenant, approvals(tenant)[0], "APPROVED")
    assert wait_until_ended(tenant, receipt).code == "authorization_changed"
    assert run.published().reviews == []


def test_a_publication_waits_for_its_approval_and_outlives_its_run(attach, tenant):
    run = attach(tools=NEEDS_APPROVAL)
    receipt = run.submit({"body": "Look here."})
    assert (receipt.status, receipt.code) == (receipt_pb2.PUBLICATION_STATUS_PENDING, "awaiting_approval")
    end_run(tenant, run, "COMPLETED")
    eventually(lambda: [check.status for check in run.published().checks] == ["in_progress"])
    (approval,) = approvals(tenant)
    assert ("Look here." in approval.arguments, run.published().reviews) == (True, [])

    assert decide(tenant, approval, "APPROVED").decided_by == "admin"
    assert wait_until_ended(tenant, receipt).status == receipt_pb2.PUBLICATION_STATUS_PUBLISHED
    activity = tenant.operator.github_admin.ListActivity(
        admin_pb2.ListActivityRequest(task_id=run.task.task_id)
    ).activity
    assert {"task_opened", "approval_requested", "approved", "created", "edited"} <= {each.action for each in activity}
    assert "Look here." not in str(activity)


def test_a_rejection_is_final(attach, tenant):
    run = attach(tools=NEEDS_APPROVAL)
    receipt = run.submit({})
    decide(tenant, approvals(tenant)[0], "REJECTED")
    assert wait_until_ended(tenant, receipt).code == "rejected"
    with pytest.raises(wakeline.FailedPrecondition):
        decide(tenant, approvals(tenant)[0], "APPROVED")
    eventually(lambda: [check.conclusion for check in run.published().checks] == ["action_required"])


def test_an_approval_covers_one_read_with_exactly_its_arguments(attach, tenant):
    run = attach(tools={"read_file": "TOOL_RULE_REQUIRE_APPROVAL"})
    with pytest.raises(wakeline.FailedPrecondition, match="must approve"):
        run.tools.ReadFile(pb.ReadFileRequest(path="app.txt"))
    decide(tenant, approvals(tenant)[0], "APPROVED")
    assert run.tools.ReadFile(pb.ReadFileRequest(path="app.txt")).total_lines == 100
    with pytest.raises(wakeline.FailedPrecondition, match="must approve"):
        run.tools.ReadFile(pb.ReadFileRequest(path="docs/unchanged.txt"))


def test_a_later_runs_assessment_supersedes_an_earlier_one(attach, tenant):
    run = attach(tools=NEEDS_APPROVAL)
    first = run.submit({})
    set_policy(tenant)
    target = {"repository": run.pull.repository, "number": run.pull.number, "reviewer": "review"}
    task = tenant.operator.publisher.OpenTask(pb.OpenTaskRequest(request_id="again", **target)).task
    later = tenant.client(tenant.attach(task)).publisher
    later.SubmitReview(pb.SubmitReviewRequest(head_sha=task.head_sha, assessment={"score": 1, "summary": "Later."}))
    decide(tenant, approvals(tenant)[0], "APPROVED")
    assert wait_until_ended(tenant, first).code == "superseded"
    assert ["Later." in comment.body for comment in run.published().comments] == [True]


def test_a_low_trust_run_can_only_read_and_submit(attach, tenant):
    run = attach(allow_approve=True)
    request = pb.AttachRunRequest(task_id=run.task.task_id, run_id=f"run-{run.task.task_id}", low_trust=True)
    tenant.operator.publisher.AttachRun(request)
    tools = tenant.client(tenant.attach(run.task)).publisher
    for call in (
        lambda: tools.BeginReview(pb.BeginReviewRequest(head_sha=run.pull.head_sha)),
        lambda: tools.Comment(pb.CommentRequest(key="k", body="Hi")),
    ):
        with pytest.raises(wakeline.PermissionDenied, match="low-trust"):
            call()
    assert tools.ReadFile(pb.ReadFileRequest(path="app.txt")).content


def test_a_formal_review_needs_the_policy_and_a_complete_assessment(attach):
    run = attach(allow_approve=True)

    def formal(decision, body="Good."):
        request = pb.SubmitFormalReviewRequest(key="k", head_sha=run.pull.head_sha, decision=decision, body=body)
        return run.tools.SubmitFormalReview(request).receipt

    with pytest.raises(wakeline.FailedPrecondition, match="complete assessment"):
        formal("DECISION_APPROVE")
    run.submit(score=5)
    with pytest.raises(wakeline.PermissionDenied, match="requesting changes"):
        formal("DECISION_REQUEST_CHANGES")
    assert formal("DECISION_APPROVE") == formal("DECISION_APPROVE")
    with pytest.raises(wakeline.AlreadyExists):
        formal("DECISION_APPROVE", "Other words.")
    assert [review.state for review in run.published().reviews] == ["APPROVED"]


def test_an_operator_retries_a_failed_publication(attach, tenant):
    run = attach()
    tenant.sandbox.inject(Fault("POST", f"{run.pull.repository}/issues/.*/comments$", Effect.REFUSE, status=410))
    receipt = run.submit({}, score=5)
    assert (receipt.code, receipt.attempts) == ("publication_failed", 1)
    eventually(lambda: [check.conclusion for check in run.published().checks] == ["action_required"])

    tenant.operator.github_admin.RetryPublication(
        admin_pb2.RetryPublicationRequest(publication_id=receipt.publication_id)
    )
    tenant.task(run.pull, task_pb2.TASK_STATUS_COMPLETED)
    published = run.published()
    assert (len(published.reviews), len(published.comments), [c.conclusion for c in published.checks]) == (
        1,
        1,
        ["success"],
    )


def test_a_cancellation_waits_for_the_outcome_of_a_lost_write(attach, tenant):
    run = attach()
    tenant.sandbox.inject(
        Fault("POST", f"{run.pull.repository}/pulls/.*/reviews$", Effect.STORE_THEN_FAIL, hide_for=600)
    )
    receipt = run.submit({})
    assert receipt.code == "outcome_unknown"
    tenant.operator.github_admin.CancelPublication(
        admin_pb2.CancelPublicationRequest(publication_id=receipt.publication_id)
    )
    tenant.sandbox.end_lag(run.pull)
    receipt = wait_until_ended(tenant, receipt)
    assert (receipt.code, receipt.objects[0].url) == ("cancelled", run.published().reviews[0].html_url)
    assert run.published().comments == []


def test_a_task_opened_before_a_suspension_stays_unauthorized_after_it(attach, tenant):
    run = attach()
    assert not tenant.delivery(tenant.sandbox.suspend(tenant.installation_id)).reason
    with pytest.raises(wakeline.FailedPrecondition, match="suspended"):
        run.begin()
    tenant.delivery(tenant.sandbox.unsuspend(tenant.installation_id))
    with pytest.raises(wakeline.FailedPrecondition, match="changed"):
        run.begin()
    assert tenant.delivery(tenant.open()).task_ids


def test_a_superseded_run_does_not_contradict_the_later_check(attach, tenant):
    run = attach()
    run.begin()
    target = {"repository": run.pull.repository, "number": run.pull.number, "reviewer": "review"}
    task = tenant.operator.publisher.OpenTask(pb.OpenTaskRequest(request_id="again", **target)).task
    assessment = {"score": 5, "summary": "Fine.", "complete": True, "coverage": {"reviewed_paths": ["app.txt"]}}
    tenant.client(tenant.attach(task)).publisher.SubmitReview(
        pb.SubmitReviewRequest(head_sha=task.head_sha, assessment=assessment)
    )
    with pytest.raises(wakeline.FailedPrecondition, match="later run"):
        run.submit()
    end_run(tenant, run, "COMPLETED")
    eventually(lambda: [check.conclusion for check in run.published().checks] == ["success", "success"])


def test_a_call_that_depends_on_an_unapproved_call_waits_for_it(attach, tenant):
    run = attach(allow_approve=True, tools=NEEDS_APPROVAL | {"comment": "TOOL_RULE_REQUIRE_APPROVAL"})
    run.tools.Comment(pb.CommentRequest(key="first", body="Thinking."))
    update = run.tools.UpdateComment(pb.UpdateCommentRequest(key="k", comment_key="first", body="The answer.")).receipt
    run.submit(score=5)
    approve = pb.SubmitFormalReviewRequest(
        key="k", head_sha=run.pull.head_sha, decision="DECISION_APPROVE", body="Good."
    )
    formal = run.tools.SubmitFormalReview(approve).receipt

    assessment, comment = approvals(tenant)
    decide(tenant, comment, "APPROVED")
    assert wait_until_ended(tenant, update).status == receipt_pb2.PUBLICATION_STATUS_PUBLISHED
    decide(tenant, assessment, "REJECTED")
    assert wait_until_ended(tenant, formal).code == "authorization_changed"
    assert (["The answer." in each.body for each in run.published().comments], run.published().reviews) == ([True], [])


def test_an_outage_does_not_exhaust_the_retries_that_close_a_check(attach, tenant, platform):
    run = attach()
    run.begin()
    eventually(
        lambda: sql(
            platform.status().postgres.url,
            "SELECT FROM github_publisher.writes WHERE tenant_id = $1 AND confirmed",
            tenant.name,
        )
    )
    tenant.sandbox.inject(Fault("*", f"^/repos/{run.pull.repository}", Effect.REFUSE, status=503, times=None))
    end_run(tenant, run, "FAILED")
    waiting = "SELECT failures FROM github_publisher.publications WHERE tenant_id = $1 AND status = 1 AND attempts > 1"
    assert eventually(lambda: sql(platform.status().postgres.url, waiting, tenant.name))[0]["failures"] == 0
    tenant.sandbox.clear_faults()
    eventually(lambda: [check.conclusion for check in run.published().checks] == ["action_required"])


def test_a_review_that_a_draft_interrupted_is_done_when_it_is_ready_again(attach, tenant):
    run = attach()
    tenant.sandbox.convert_to_draft(run.pull)
    with pytest.raises(wakeline.FailedPrecondition, match="draft"):
        run.submit()
    end_run(tenant, run, "COMPLETED")
    tenant.sandbox.ready_for_review(run.pull)
    assert tenant.task(run.pull, task_pb2.TASK_STATUS_OPEN).task_id == run.task.task_id
