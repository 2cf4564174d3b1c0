"""Re-running all checks, or changing a label, starts the reviews that people expect and no others."""

import pytest

import wakeline
from tests.publisher.operator_actions import reconfigure
from tests.support.external_agent_run import OutsideRun
from tests.support.waiting import eventually
from wakeline.publisher.v1 import policy_pb2
from wakeline_sandbox.changes import snapshot


def test_rerunning_all_checks_reviews_again_for_every_reviewer_and_every_click(tenant, repository):
    run = OutsideRun.on(tenant, repository)
    run.publish({})
    reconfigure(tenant, lambda settings: settings.reviewers.add(name="second"))
    first = set(tenant.delivery(tenant.sandbox.rerequest_suite(run.pull)).task_ids)
    assert sorted(task.reviewer for task in tenant.tasks(run.pull) if task.task_id in first) == ["review", "second"]
    # Clicks within one second count as one.
    eventually(lambda: first.isdisjoint(tenant.delivery(tenant.sandbox.rerequest_suite(run.pull)).task_ids))


@pytest.mark.parametrize(("rule", "act"), [("include", "add_label"), ("exclude", "remove_label")])
def test_the_label_that_lets_a_pull_request_in_starts_its_review(tenant, repository, rule, act):
    tenant.connect(agent_profile="", labels={rule: ["ai-*"]}, events=["TRIGGER_OPENED"])
    pull = tenant.open(snapshot(repository.path), labels=["AI-review"] * (rule == "exclude"))
    assert tenant.delivery(pull).reason == "label_excluded"
    since = tenant.sandbox.requests(pull=pull)[-1].sequence
    assert tenant.delivery(getattr(tenant.sandbox, act)(pull, "bug")).reason == "label_not_in_policy"
    assert tenant.sandbox.requests(since, pull=pull) == []

    getattr(tenant.sandbox, act)(pull, "AI-review")
    run = OutsideRun(tenant, pull)
    assert run.task.trigger == policy_pb2.TRIGGER_LABELED
    run.publish({})
    assert tenant.delivery(getattr(tenant.sandbox, act)(pull, "ai-other")).task_ids == [run.task.task_id]
    assert len(tenant.tasks(pull)) == 1


def test_a_review_that_a_label_stopped_starts_again_even_if_its_run_had_not_ended_yet(tenant, repository):
    run = OutsideRun.on(tenant, repository, labels={"exclude": ["wip"]})
    tenant.sandbox.add_label(run.pull, "wip")
    with pytest.raises(wakeline.FailedPrecondition, match="label excluded"):
        run.submit({})
    since = run.requests()[-1].sequence
    removed = tenant.sandbox.remove_label(run.pull, "wip")
    eventually(lambda: any(each.path.endswith("/permission") for each in run.requests(since)))
    run.end()
    assert tenant.delivery(removed).task_ids == [run.task.task_id]
    OutsideRun(tenant, run.pull).publish({})
    assert run.published().checks[-1].conclusion == "failure"
