"""One review from end to end: the webhook, the agent's run, the publication, and the recorded session and usage."""

import asyncio
import json
from decimal import Decimal

import httpx
import pytest

import wakeline
from tests.support.check_github_openapi import check_exchange
from tests.support.tenant import AUTHOR, Tenant
from wakeline._entry_text_and_media import text_of
from wakeline.history.v1 import entry_pb2
from wakeline.runtime.v1.execution_pb2 import EXECUTION_STATUS_COMPLETED
from wakeline.trajectory.v1 import run_pb2
from wakeline.trajectory.v1.service_pb2 import ListObservationsRequest, ListStepsRequest
from wakeline.type.v1.termination_pb2 import TERMINATION_COMPLETED
from wakeline_chassis.services import SERVICES


@pytest.fixture(scope="module")
def job(platform, shared_sandbox):
    with Tenant(platform, shared_sandbox, name="café société") as job:
        job.pull = job.connect().open()
        job.done = job.completed(job.pull)
        job.record = job.run(job.done)
        job.transcript = list(job.member().entries(job.record.session_id))
        job.sent = job.sandbox.model_requests()[-1]
        yield job


def test_github_gets_one_summary_one_review_and_one_check(job):
    published = job.sandbox.published(job.pull)
    (summary,), (review,), (check,) = published.comments, published.reviews, published.checks
    assert {(comment.path, comment.line) for comment in review.comments} == {
        ("billing/invoices.py", 24),
        ("billing/refunds.py", 6),
        ("billing/refunds.py", 11),
    }
    assert (check.name, check.status, check.conclusion) == ("Wakeline / review", "completed", "failure")
    assert job.record.run_id in summary.body
    assert all("stand-in" in each.body for each in (summary, *review.comments))
    urls = {each.url for receipt in job.record.receipts for each in receipt.objects}
    assert urls == {each.html_url for each in (summary, review, check, *review.comments)}


def test_every_request_and_response_matches_githubs_openapi_schema(job):
    exchanges = job.sandbox.requests(installation_id=job.installation_id)
    assert {exchange.method for exchange in exchanges} == {"GET", "POST", "PATCH"}
    for exchange in exchanges:
        check_exchange(exchange)


def test_a_small_review_takes_at_most_20_requests_to_github(job):
    exchanges = job.sandbox.requests(pull=job.pull)
    assert len(exchanges) <= 20, [f"{each.method} {each.path}" for each in exchanges]


def test_the_session_holds_exactly_what_the_model_was_sent(job):
    *sent, _reply, submission, _result, closing = job.transcript
    texts = [text_of(entry) for entry in sent if entry.kind != entry_pb2.ENTRY_KIND_TOOL_CALL]
    assert [message["content"] for message in job.sent["messages"] if message["content"]] == texts
    calls = [entry for entry in sent if entry.kind == entry_pb2.ENTRY_KIND_TOOL_CALL]
    assert [(call.tool_call.call_id, call.parts[0].json) for call in calls] == [
        (call["id"], call["function"]["arguments"])
        for message in job.sent["messages"]
        for call in message.get("tool_calls", [])
    ]
    assert [call.tool_call.name for call in (*calls, submission)] == ["read_file", "submit_review"]
    assert (text_of(closing), closing.written_by) == ("The review is published.", "Wakeline")


def test_the_run_belongs_to_the_author_and_accounts_for_every_step_and_token(job):
    run, trajectory = job.record, job.member().trajectory
    assert (run.owner, run.termination, run.task_id) == (AUTHOR, TERMINATION_COMPLETED, job.done.task_id)
    assert job.execution(job.done).status == EXECUTION_STATUS_COMPLETED

    steps = trajectory.ListSteps(ListStepsRequest(run_id=run.run_id)).steps
    pointed_at = {text.entry_id for step in steps for text in (step.input, step.output) if text.entry_id}
    assert pointed_at == {entry.entry_id for entry in job.transcript[:-1]}
    assert run.model_calls == sum(step.kind == run_pb2.STEP_KIND_MODEL_CALL for step in steps) > 1

    calls = trajectory.ListObservations(ListObservationsRequest(run_id=run.run_id)).calls
    sums = {name: sum(getattr(c.events[-1].usage, name).value for c in calls) for name in ("input", "cached", "output")}
    assert {name: getattr(run.usage, name).value for name in sums} == sums
    assert min(sums.values()) > 0
    dollars = ((sums["input"] - sums["cached"]) * 2 + sums["cached"] * Decimal("0.5") + sums["output"] * 8) / 10**6
    assert Decimal(run.cost.amount) == dollars
    assert (run.usage.total.complete, run.cost.complete, run.usage.simulated, run.cost.simulated) == (True,) * 4


def test_explain_leads_from_the_run_id_to_the_request_that_produced_the_review(job):
    explain, run_id = job.member().explain, job.record.run_id
    explanation = explain.run(run_id)
    assert {finding.path for finding in explanation.review.assessment.findings} == {
        "billing/invoices.py",
        "billing/refunds.py",
    }
    assert (len(explanation.model_calls), explanation.unavailable) == (job.record.model_calls, {})

    step = explain.review_step(run_id)
    assert [entry.tool_call.name for entry in explain.reply(run_id, step.step_id).entries][-1] == "submit_review"
    last = explain.input(run_id, explanation.model_calls[-1][0].step_id)
    assert (last.is_exact, last.body) == (True, job.sent)


def test_explain_gives_the_same_answer_with_asyncio_and_nothing_to_another_member(job):
    async def explained(user):
        async with wakeline.AsyncClient(home=job.platform.home, token=job.token(user)) as client:
            return await client.explain.run(job.record.run_id, whole=True)

    assert asyncio.run(explained(AUTHOR)) == job.member().explain.run(job.record.run_id, whole=True)
    with pytest.raises(wakeline.NotFound):
        asyncio.run(explained("colleague"))


@pytest.mark.parametrize("service", SERVICES)
def test_logs_are_json_without_text_or_secrets_and_calls_are_counted(job, platform, service):
    log, app = platform.log(service), job.sandbox.app()
    assert all(json.loads(line)["service"] == service for line in log.splitlines() if line.startswith("{"))
    for private in ("billing/refunds.py", "wlr_", "ghs_", "PRIVATE KEY", app.webhook_secret):
        assert private not in log
    job.execution(job.done)
    metrics = httpx.get(f"{platform.status().services[service].http}/metrics", trust_env=False).text
    assert 'status="OK"' in metrics
