"""A run that goes wrong says how, and its check never passes."""

from wakeline.publisher.v1.task_pb2 import TASK_STATUS_FAILED
from wakeline.runtime.v1.execution_pb2 import EXECUTION_STATUS_FAILED
from wakeline.trajectory.v1 import observation_pb2 as observed
from wakeline.trajectory.v1.service_pb2 import ListObservationsRequest
from wakeline_sandbox.client import Effect, Fault

MODEL = ("POST", "/chat/completions")


def calls(tenant, run):
    return tenant.operator.trajectory.ListObservations(ListObservationsRequest(run_id=run.run_id)).calls


def failed(tenant, pull):
    task = tenant.task(pull, TASK_STATUS_FAILED)
    run, execution, published = tenant.run(task), tenant.execution(task), tenant.sandbox.published(pull)
    assert execution.status == EXECUTION_STATUS_FAILED
    assert [check.conclusion for check in published.checks] == ["action_required"]
    assert published.comments == published.reviews == []
    return run, execution.error


def test_a_refusal_is_retried_and_observed_and_costs_nothing(tenant):
    tenant.sandbox.inject(Fault(*MODEL, Effect.REFUSE, status=429))
    run = tenant.run(tenant.completed(tenant.connect().open()))
    attempts = [e for e in calls(tenant, run)[0].events if e.kind == observed.CALL_EVENT_KIND_ATTEMPT_FINISHED]
    assert [(e.attempt, e.status_code, e.failure_kind) for e in attempts] == [
        (1, 429, observed.FAILURE_KIND_RATE_LIMITED),
        (2, 0, observed.FAILURE_KIND_UNSPECIFIED),
    ]
    assert run.usage.total.complete


def test_an_answer_that_breaks_off_is_asked_for_again_and_leaves_the_usage_incomplete(tenant):
    tenant.sandbox.inject(Fault(*MODEL, Effect.BREAK_STREAM))
    run = tenant.run(tenant.completed(tenant.connect().open()))
    assert (run.usage.total.known, run.usage.total.complete, run.cost.complete) == (True, False, False)


def test_a_refused_key_ends_the_run_at_once_and_only_its_error_quotes_the_provider(tenant):
    tenant.sandbox.inject(Fault(*MODEL, Effect.REFUSE, skip=1, status=401, message="Wrong key sk-marker"))
    run, error = failed(tenant, tenant.connect().open())
    assert error.reason == "MODEL_UNAUTHORIZED"
    assert run.model_calls == 2
    assert 'It said: "Wrong key [redacted]" Check the key' in error.message
    assert "Wrong key" not in str([run, *calls(tenant, run), tenant.platform.log("runtime")])
    assert "sk-marker" not in str([error, run, *calls(tenant, run), tenant.platform.log("runtime")])


def test_an_unknown_profile_fails_by_name(tenant):
    run, error = failed(tenant, tenant.connect(agent_profile="missing").open())
    assert (error.reason, run.model_calls) == ("PROFILE_NOT_FOUND", 0)
    assert (run.usage.total.value, run.usage.total.known, run.usage.total.complete) == (0, True, True)
