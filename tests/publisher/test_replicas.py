"""Two publisher replicas deduplicate webhooks and share GitHub's rate limit."""

import hmac
import json
import threading
from datetime import timedelta
from types import SimpleNamespace

import httpx
import psutil
import pytest

import wakeline
from tests.sandbox.harness import app_jwt, caller
from tests.support.external_agent_run import OutsideRun, side_by_side
from tests.support.local_platform import error_line
from tests.support.second_replica import second_replica
from tests.support.waiting import eventually
from wakeline.publisher.v1 import service_pb2 as pb
from wakeline.publisher.v1.connection_pb2 import ConnectionSettings
from wakeline_github_publisher.github.client_factory import ClientFactory

PUBLISHER = "github-publisher"


@pytest.fixture(scope="module")
def replica(platform):
    with second_replica(platform, PUBLISHER) as process:
        yield process


def webhook(sandbox, delivery_id):
    """Returns the headers and body of an undelivered webhook, read from GitHub's delivery log and signed."""
    app = sandbox.app()
    sandbox.fail_delivery(delivery_id)
    with caller(f"{app.api_url}/app/hook", app_jwt(app)) as github:
        (attempt,) = [each["id"] for each in github.get("/deliveries").json() if each["guid"] == delivery_id]
        request = github.get(f"/deliveries/{attempt}").json()["request"]
    body = json.dumps(request["payload"]).encode()
    signature = f"sha256={hmac.digest(app.webhook_secret.encode(), body, 'sha256').hex()}"
    return request["headers"] | {"X-Hub-Signature-256": signature}, body


def test_simultaneous_deliveries_at_two_replicas_open_one_task(tenant, platform, replica):
    opened = tenant.connect().open(deliver=False)
    ready = tenant.sandbox.ready_for_review(opened, deliver=False)
    receivers = platform.status().services[PUBLISHER].http, replica.http
    webhooks = [webhook(tenant.sandbox, each.delivery_id) for each in (opened, ready)]
    together = threading.Barrier(2)

    def send(pair):
        receiver, (headers, body) = pair
        with httpx.Client(base_url=receiver, trust_env=False) as client:
            together.wait(30)
            return client.post("/webhooks/github", content=body, headers=headers).status_code

    assert side_by_side(send, list(zip(receivers, webhooks, strict=True))) == [202, 202]

    task = tenant.completed(opened)
    assert [list(tenant.delivery(each).task_ids) for each in (opened, ready)] == [[task.task_id]] * 2
    published = tenant.sandbox.published(opened)
    assert (len(published.comments), len(published.checks), len(published.reviews)) == (1, 1, 1)


def test_a_secondary_rate_limit_without_retry_after_pauses_every_replica(tenant, repository, replica):
    run = OutsideRun.on(tenant, repository)
    elsewhere = tenant.client(run.token, addresses={PUBLISHER: replica.grpc}).publisher
    read = pb.ReadPullRequestRequest()
    elsewhere.ReadPullRequest(read)

    receipt = run.stalled(lambda: run.submit({}))
    refusal = run.requests()[-1]
    assert refusal.status == 403
    assert receipt.next_attempt_time.ToMilliseconds() / 1000 >= refusal.time + 60

    for tools in (run.tools, elsewhere):
        with pytest.raises((wakeline.Unavailable, wakeline.ResourceExhausted)):
            tools.ReadPullRequest(read)
    run.retry(receipt)
    eventually(lambda: run.current(receipt).next_attempt_time.ToMilliseconds() / 1000 >= refusal.time + 60)
    assert run.requests(refusal.sequence) == []

    run.skip_the_wait()
    run.succeeded(receipt)
    published = run.published()
    assert (len(published.comments), len(published.checks), len(published.reviews)) == (1, 1, 1)


def test_a_local_platform_pauses_between_writes_to_github_but_not_to_its_sandbox(tenant, platform):
    settings = psutil.Process(platform.wait_until_healthy().parts[PUBLISHER].pid).environ()
    allowed, unpaced = (json.loads(settings[f"WAKELINE_{name}_API_URLS"]) for name in ("GITHUB", "UNPACED"))
    github = ClientFactory(None, None, None, allowed, timedelta(seconds=1), unpaced)

    def pause(url):
        connection = SimpleNamespace(connection_id="any", settings=ConnectionSettings(api_url=url))
        return github.throttle(tenant.name, connection).write_interval.total_seconds()

    assert {url: pause(url) for url in allowed} == {"https://api.github.com": 1, tenant.sandbox.app().api_url: 0}


def test_a_replica_that_cannot_start_says_why_in_one_line(platform):
    settings = psutil.Process(platform.wait_until_healthy().parts[PUBLISHER].pid).environ()
    refusal = platform.cli("serve", PUBLISHER, env=settings | {"WAKELINE_HTTP_ADDRESS": "127.0.0.1:0"})
    assert error_line(refusal, 1) == f"Cannot listen on {settings['WAKELINE_GRPC_ADDRESS']}: Address already in use."
