"""A whole review appears on GitHub once, although GitHub, a service, PostgreSQL or RabbitMQ fails during it."""

import pytest

from tests.support.sql import sql
from tests.support.waiting import eventually
from wakeline.history.v1.entry_pb2 import ENTRY_KIND_TOOL_CALL
from wakeline.publisher.v1.task_pb2 import TASK_STATUS_OPEN
from wakeline.runtime.v1.service_pb2 import ListExecutionsRequest
from wakeline_sandbox.client import Effect, Fault

WRITES = {
    "check": ("POST", "/check-runs$"),
    "review": ("POST", "/reviews$"),
    "summary": ("POST", "/comments$"),
    "conclusion": ("PATCH", r"/check-runs/\d+$"),
}


def assert_reviewed_once(tenant, pull):
    task = tenant.completed(pull)
    run = tenant.run(task)
    published = tenant.sandbox.published(pull)
    assert len(tenant.tasks(pull)) == 1
    assert [len(review.comments) for review in published.reviews] == [3]
    assert [check.conclusion for check in published.checks] == ["failure"]
    (summary,) = published.comments
    assert summary.html_url in {each.url for receipt in run.receipts for each in receipt.objects}
    return run


def faulted_requests(tenant, pull):
    return [request for request in tenant.sandbox.requests(pull=pull) if request.fault]


def test_a_webhook_delivered_twice_gives_one_review(tenant):
    pull = tenant.connect().open()
    assert (pull.delivery_status, tenant.sandbox.redeliver(pull.delivery_id)) == (202, 202)
    assert_reviewed_once(tenant, pull)
    assert tenant.sandbox.redeliver(pull.delivery_id) == 202
    assert_reviewed_once(tenant, pull)


@pytest.mark.parametrize("write", WRITES)
def test_a_write_stored_but_answered_502_appears_once(tenant, write):
    tenant.sandbox.inject(Fault(*WRITES[write], Effect.STORE_THEN_FAIL, status=502))
    pull = tenant.connect().open()
    assert_reviewed_once(tenant, pull)
    assert [request.status for request in faulted_requests(tenant, pull)] == [502]


@pytest.mark.slow
@pytest.mark.parametrize(
    "fault",
    [
        Fault(*WRITES["review"], Effect.STORE_THEN_DROP),
        Fault(*WRITES["review"], Effect.STORE_THEN_FAIL, status=422),
        Fault(*WRITES["review"], Effect.STORE_THEN_FAIL, hide_for=2),
        Fault(*WRITES["summary"], Effect.REFUSE, status=502),
        Fault(*WRITES["summary"], Effect.REFUSE, status=401),
        Fault(*WRITES["review"], Effect.REFUSE, status=403, headers={"retry-after": "1"}),
        Fault("GET", "/tarball/", Effect.REFUSE, status=503),
        Fault("GET", "/compare/", Effect.REFUSE, status=403),
        Fault("POST", "/access_tokens$", Effect.REFUSE, status=401, skip=1, times=2),
        Fault("GET", r"/pulls/\d+$", Effect.REFUSE, status=503),
    ],
    ids=lambda fault: f"{fault.method} {fault.path} {fault.effect} {fault.status} lag {fault.hide_for}",
)
def test_a_review_appears_once_despite_a_github_fault(tenant, fault):
    tenant.sandbox.inject(fault)
    pull = tenant.connect().open()
    assert_reviewed_once(tenant, pull)
    assert faulted_requests(tenant, pull)


@pytest.mark.parametrize("write", ["review", "summary"])
def test_a_review_survives_killing_the_publisher(tenant, platform, write):
    tenant.sandbox.inject(Fault(*WRITES[write], Effect.STORE_THEN_HOLD))
    pull = tenant.connect().open()
    tenant.sandbox.wait_until_held()
    platform.kill("github-publisher")
    tenant.sandbox.release()
    assert_reviewed_once(tenant, pull)


def test_a_review_survives_a_rabbitmq_outage(tenant, platform, servers):
    tenant.connect()
    waiting = "SELECT type FROM github_publisher.outbox WHERE tenant_id = $1"
    with servers.rabbitmq_stopped():
        pull = tenant.open()
        tenant.task(pull, TASK_STATUS_OPEN)
        (event,) = sql(platform.status().postgres.url, waiting, tenant.name)
        assert event["type"].endswith("TaskRequested")
    assert_reviewed_once(tenant, pull)


def test_a_review_survives_a_postgres_outage(tenant, servers):
    tenant.sandbox.inject(Fault(*WRITES["review"], Effect.STORE_THEN_HOLD))
    pull = tenant.connect().open()
    tenant.sandbox.wait_until_held()
    with servers.postgres_stopped():
        tenant.sandbox.release()
        assert tenant.sandbox.redeliver(pull.delivery_id) == 503
    # A pooled connection that died with PostgreSQL must not make the next webhook fail.
    assert tenant.sandbox.redeliver(pull.delivery_id) == 202
    assert_reviewed_once(tenant, pull)


def test_a_review_survives_killing_the_runtime_during_a_model_call(tenant, platform):
    tenant.sandbox.inject(Fault("POST", "/chat/completions", Effect.HOLD, skip=1))
    pull = tenant.connect().open()
    tenant.sandbox.wait_until_held()
    platform.kill("runtime")
    tenant.sandbox.release()
    run = assert_reviewed_once(tenant, pull)
    # The interrupted model call may have been billed, so usage and cost are marked incomplete.
    assert (run.usage.input.known, run.usage.input.complete, run.cost.complete) == (True, False, False)
    reads = [entry for entry in tenant.member().entries(run.session_id) if entry.tool_call.name == "read_file"]
    assert len(reads) == 2, "one call and one result"


def test_restoring_an_older_backup_publishes_nothing_twice(tenant, platform):
    pull = tenant.connect().open()
    first = assert_reviewed_once(tenant, pull)
    seen = tenant.sandbox.requests(pull=pull)[-1].sequence
    of_tasks = ("findings", "watches", "review_inputs", "writes", "threads", "publications", "attachments")
    for table in ("work", *of_tasks, "tasks", "deliveries"):
        sql(platform.status().postgres.url, f"DELETE FROM github_publisher.{table} WHERE tenant_id = $1", tenant.name)

    tenant.sandbox.redeliver(pull.delivery_id)
    assert assert_reviewed_once(tenant, pull).run_id != first.run_id
    assert {request.method for request in tenant.sandbox.requests(seen, pull=pull)} == {"GET"}


def test_a_tool_call_is_in_the_session_before_it_runs(tenant, platform):
    tenant.sandbox.inject(Fault(*WRITES["review"], Effect.HOLD))
    pull = tenant.connect().open()
    tenant.sandbox.wait_until_held()
    session_id = eventually(lambda: tenant.operator.runtime.ListExecutions(ListExecutionsRequest()).executions)[
        0
    ].session_id
    *_, last = tenant.member().entries(session_id)
    assert (last.kind, last.tool_call.name) == (ENTRY_KIND_TOOL_CALL, "submit_review")
    tenant.sandbox.release()
    assert_reviewed_once(tenant, pull)
