"""A merge group's commit gets its check from the reviews of its pull requests, once, and without an agent."""

import pytest

from tests.console.browser import behind_a_proxy
from tests.support.external_agent_run import OutsideRun
from tests.support.waiting import eventually
from wakeline.publisher.v1 import admin_pb2, policy_pb2, task_pb2
from wakeline.publisher.v1 import service_pb2 as pb
from wakeline_github_publisher.github import graphql
from wakeline_github_publisher.github.errors import GitHubRefused, GitHubUnavailable, RateLimited
from wakeline_github_publisher.publishing.merge_group_rules import Member, verdict
from wakeline_sandbox.changes import snapshot
from wakeline_sandbox.client import Effect, Fault


@pytest.fixture
def propose(tenant, repository):
    """Opens a pull request with a commit of its own."""
    tenant.connect(agent_profile="", labels={"exclude": ["no-review"]})

    def propose(**options):
        repository.commit()
        return tenant.open(snapshot(repository.path), **options)

    return propose


@pytest.fixture
def reviewed(tenant, propose):
    def reviewed(score=5):
        run = OutsideRun(tenant, propose())
        run.publish(*[{}] * (score < 5), score=score)
        return run.pull

    return reviewed


def group_task(tenant, group):
    (task_id,) = tenant.delivery(group).task_ids

    def ended():
        task = tenant.operator.publisher.GetTask(pb.GetTaskRequest(task_id=task_id)).task
        return task if task.status != task_pb2.TASK_STATUS_PUBLISHING else None

    return eventually(ended, 60)


def checks(tenant, pull):
    return [(check.conclusion, check.title) for check in tenant.sandbox.published(pull).group_checks]


@pytest.mark.parametrize(
    ("states", "conclusion"),
    [
        ("neutral excluded", "neutral"),
        ("neutral success", "success"),
        ("success running", None),
        ("running missing", "action_required"),
        ("running action_required failure", "failure"),
    ],
)
def test_the_worst_review_decides_without_waiting_for_the_others(states, conclusion):
    decided = verdict([Member(number, "head", state) for number, state in enumerate(states.split(), 1)])
    assert (decided and decided.conclusion) == conclusion


def test_a_group_passes_when_all_its_pull_requests_did(tenant, reviewed):
    first, second = reviewed(), reviewed()
    ahead, group = tenant.sandbox.enqueue(first), tenant.sandbox.enqueue(second)
    group_task(tenant, ahead)
    task = group_task(tenant, group)
    assert (task.status, task.trigger, task.run_id) == (
        task_pb2.TASK_STATUS_COMPLETED,
        policy_pb2.TRIGGER_MERGE_GROUP,
        "",
    )
    assert checks(tenant, first) == [("success", "1 pull request reviewed")]
    published = tenant.sandbox.published(second)
    (check,) = published.group_checks
    assert (check.name, check.head_sha, check.conclusion) == (published.checks[0].name, group.head_sha, "success")
    assert f"#{first.number} at {first.head_sha} passed" in check.summary
    assert len(published.comments) == 1
    with behind_a_proxy(tenant) as console:
        page = console.get(f"/tasks/{task.task_id}").text
    assert ("Its check ended as" in page, "No assessment" in page) == (True, False)


def test_a_failed_review_ahead_in_the_queue_fails_the_groups_behind_it_and_no_other(tenant, reviewed):
    pulls = reviewed(), reviewed(score=2), reviewed()
    for group in [tenant.sandbox.enqueue(pull) for pull in pulls]:
        group_task(tenant, group)
    failed = [("failure", "#2 did not pass its review")]
    assert [checks(tenant, pull) for pull in pulls] == [[("success", "1 pull request reviewed")], failed, failed]


@pytest.mark.parametrize("cause", ["never_started", "run_failed", "rerun_failed", "newer_head"])
def test_a_group_never_passes_on_a_review_that_did_not_happen(tenant, repository, propose, reviewed, cause):
    pull = propose(deliver=cause != "never_started") if cause in ("never_started", "run_failed") else reviewed()
    if cause == "rerun_failed":
        tenant.delivery(tenant.sandbox.rerequest_suite(pull))
    if cause.endswith("run_failed"):
        OutsideRun(tenant, pull).end("TERMINATION_FAILED")
    if cause == "newer_head":
        repository.commit({"new.txt": "new\n"})
        with snapshot(repository.path) as change:
            tenant.sandbox.push(pull, change, deliver=False)
    known = len(tenant.tasks(pull))
    group_task(tenant, tenant.sandbox.enqueue(pull))
    assert checks(tenant, pull) == [("action_required", "#1 needs a review")]
    assert len(tenant.tasks(pull)) == known + 1


def test_a_group_waits_for_a_running_review_without_holding_it_up(tenant, propose):
    run = OutsideRun(tenant, propose())
    group = tenant.sandbox.enqueue(run.pull)
    asked = admin_pb2.ListPublicationsRequest(task_id=tenant.delivery(group).task_ids[0])

    def waiting():
        (publication,) = run.admin.ListPublications(asked).publications
        return publication.receipt if publication.receipt.code == "awaiting_reviews" else None

    receipt = eventually(waiting)
    assert (receipt.detail, receipt.attempts) == ("The group waits for the review of #1.", 0)
    assert checks(tenant, run.pull) == [(None, None)]
    tenant.delivery(tenant.sandbox.ready_for_review(run.pull))
    run.publish(score=5)
    group_task(tenant, group)
    assert checks(tenant, run.pull) == [("success", "1 pull request reviewed")]


def test_what_the_policy_leaves_out_neither_holds_up_the_queue_nor_fails_the_others(tenant, propose, reviewed):
    skipped, pull = propose(labels=["no-review"]), reviewed()
    group_task(tenant, tenant.sandbox.enqueue(skipped))
    group_task(tenant, tenant.sandbox.enqueue(pull))
    assert checks(tenant, skipped) == [("neutral", "0 pull requests reviewed")]
    assert checks(tenant, pull) == [("success", "1 pull request reviewed")]
    assert "was not reviewed, because the policy" in tenant.sandbox.published(pull).group_checks[0].summary


def test_a_queue_that_github_does_not_show_gets_a_check_that_names_the_permission(tenant, reviewed):
    pull = reviewed()
    tenant.sandbox.inject(
        Fault("POST", "/access_tokens$", Effect.REFUSE, status=422, installation_id=pull.installation_id)
    )
    group_task(tenant, tenant.sandbox.enqueue(pull))
    eventually(lambda: checks(tenant, pull))
    (check,) = tenant.sandbox.published(pull).group_checks
    assert (check.conclusion, "`merge_queues: read`" in check.summary) == ("action_required", True)


@pytest.mark.parametrize(
    ("error", "raised"),
    [
        ({"message": "Something went wrong while executing your query. This may be a timeout."}, GitHubUnavailable),
        ({"type": "SERVICE_UNAVAILABLE", "message": "Try again."}, GitHubUnavailable),
        ({"type": "RATE_LIMITED", "message": "API rate limit exceeded."}, RateLimited),
        ({"type": "FORBIDDEN", "message": "Resource not accessible by integration"}, GitHubRefused),
        ({"message": "Field 'mergeQueue' doesn't exist on type 'Repository'"}, GitHubRefused),
    ],
)
def test_a_graphql_error_that_will_pass_is_not_taken_for_a_refusal(error, raised):
    with pytest.raises(raised):
        graphql.data_of({"data": None, "errors": [error]})


@pytest.mark.parametrize("deliver", [True, False])
def test_a_destroyed_group_stops_waiting_even_if_its_webhook_is_lost(tenant, propose, deliver):
    pull = propose()
    group = tenant.sandbox.enqueue(pull)
    eventually(lambda: checks(tenant, pull))
    tenant.sandbox.dequeue(pull, deliver=deliver)
    assert group_task(tenant, group).reason == "group_destroyed"
    eventually(lambda: [conclusion for conclusion, _ in checks(tenant, pull)] == ["cancelled"])
    assert tenant.task(pull).status == task_pb2.TASK_STATUS_OPEN


def test_a_verdict_whose_response_is_lost_stands_once_although_the_group_has_merged(tenant, reviewed):
    pull = reviewed()
    lost = Fault("POST", "/check-runs$", Effect.STORE_THEN_DROP, hide_for=4, installation_id=pull.installation_id)
    tenant.sandbox.inject(lost)
    group = tenant.sandbox.enqueue(pull)
    eventually(lambda: checks(tenant, pull))
    tenant.sandbox.dequeue(pull, merged=True)
    assert group_task(tenant, group).status == task_pb2.TASK_STATUS_COMPLETED
    assert checks(tenant, pull) == [("success", "1 pull request reviewed")]
