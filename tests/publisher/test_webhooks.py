"""The webhook endpoint stores correctly signed deliveries, and refuses unsigned, malformed or oversized ones."""

import hashlib
import hmac
import json
import socket
import uuid
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlencode

import httpx
import pytest

import wakeline
from wakeline.publisher.v1.admin_pb2 import GetDeliveryRequest
from wakeline_sandbox.client import Account

PAYLOADS = Path(__file__).parents[3] / "shared" / "github" / "webhooks"


@pytest.fixture
def post(tenant, platform):
    def post(body, *, secret=None, event="pull_request", **headers):
        key = (secret or tenant.sandbox.app().webhook_secret).encode()
        delivery_id = str(uuid.uuid4())
        headers = {
            "x-hub-signature-256": "sha256=" + hmac.new(key, body, hashlib.sha256).hexdigest(),
            "x-github-delivery": delivery_id,
            "x-github-event": event,
        } | {name.replace("_", "-"): value for name, value in headers.items()}
        url = f"{platform.status().services['github-publisher'].http}/webhooks/github"
        return httpx.post(url, content=body, headers=headers, trust_env=False).status_code, delivery_id

    tenant.connect(agent_profile="")
    return post


def payload(pull, **fields):
    return json.dumps(
        {
            "action": "opened",
            "installation": {"id": pull.installation_id},
            "repository": {"id": pull.repository_id, "full_name": pull.repository},
            "pull_request": {"number": pull.number, "head": {"sha": "0" * 40}},
        }
        | fields
    ).encode()


def test_a_delivery_with_a_wrong_signature_is_refused_and_not_stored(tenant, post):
    pull = tenant.open(deliver=False)
    for status, delivery_id in [post(payload(pull), secret="guess"), post(payload(pull, installation={"id": 1}))]:
        assert status == 401
        with pytest.raises(wakeline.NotFound):
            tenant.operator.github_admin.GetDelivery(GetDeliveryRequest(delivery_id=delivery_id))
    assert not tenant.tasks(pull)


def test_deliveries_in_either_form_open_one_task_on_the_head_that_github_reports(tenant, post):
    pull = tenant.open(deliver=False)
    form = urlencode({"payload": payload(pull)}).encode()
    sent = [post(payload(pull)), post(form, content_type="application/x-www-form-urlencoded")]
    assert [status for status, _ in sent] == [202, 202]
    task = tenant.task(pull)
    for _, delivery_id in sent:
        assert tenant.delivery(replace(pull, delivery_id=delivery_id)).task_ids == [task.task_id]


@pytest.mark.parametrize(
    ("options", "reason"), [({"draft": True}, "draft"), ({"author": Account("stranger", 99)}, "author_not_linked")]
)
def test_the_reason_for_ignoring_a_pull_request_can_be_looked_up(tenant, options, reason):
    pull = tenant.connect().open(**options)
    assert (tenant.delivery(pull).reason, list(tenant.tasks(pull))) == (reason, [])


@pytest.mark.parametrize(
    "body", [b"", b"[]", b"\xff", b"[" * 100_000, b'{"installation": {"id": 1e400}}'], ids=lambda body: repr(body[:9])
)
def test_a_malformed_body_is_refused(post, body):
    assert post(body)[0] == 400


def test_an_oversized_body_is_refused_before_it_is_read(platform):
    url = httpx.URL(platform.status().services["github-publisher"].http)
    headers = "X-Hub-Signature-256: x\r\nX-GitHub-Delivery: x\r\nX-GitHub-Event: x\r\nContent-Length: 26214401"
    with socket.create_connection((url.host, url.port), timeout=30) as connection:
        connection.sendall(f"POST /webhooks/github HTTP/1.1\r\nHost: x\r\n{headers}\r\n\r\n".encode())
        assert connection.recv(12) == b"HTTP/1.1 413"


@pytest.mark.skipif(not PAYLOADS.exists(), reason="GitHub's sample payloads are not at ../shared/github/webhooks")
def test_githubs_own_payloads_are_stored(tenant, post):
    files = sorted(PAYLOADS.glob("*.json"))
    assert files
    for file in files:
        document = json.loads(file.read_bytes()) | {"installation": {"id": tenant.installation_id}}
        assert post(json.dumps(document).encode(), event=file.name.partition(".")[0])[0] == 202, file.name


def test_bodies_that_stall_do_not_keep_a_webhook_out(tenant, platform):
    url = httpx.URL(platform.status().services["github-publisher"].http)
    headers = "X-Hub-Signature-256: x\r\nX-GitHub-Delivery: x\r\nX-GitHub-Event: x\r\nContent-Length: 1000"
    tenant.connect(agent_profile="")
    with ExitStack() as stalled:
        for _ in range(300):
            connection = stalled.enter_context(socket.create_connection((url.host, url.port), timeout=30))
            connection.sendall(f"POST /webhooks/github HTTP/1.1\r\nHost: x\r\n{headers}\r\n\r\n{{".encode())
        assert tenant.open().delivery_status == 202


def test_a_rerun_finds_a_forks_pull_request_by_its_check_and_a_replay_opens_nothing_more(tenant, post):
    pull, author = tenant.open(), tenant.sandbox.app().author
    tenant.task(pull)
    check = {"id": 7, "name": "Wakeline / review", "head_sha": pull.head_sha, "pull_requests": []}
    sender = {"id": author.id, "login": author.login}
    body = payload(pull, action="rerequested", pull_request=None, check_run=check, sender=sender)
    first, replay = (tenant.delivery(replace(pull, delivery_id=post(body, event="check_run")[1])) for _ in range(2))
    assert first.task_ids == replay.task_ids
    assert len(tenant.tasks(pull)) == 2
