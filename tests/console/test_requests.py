"""Signing in, the guards, and the pages that need no script."""

import csv
import html
import io
import json
import os
import re
import socket
import sys
import time

import httpx
import pytest

from tests.console import sample_records
from tests.console.browser import behind_a_proxy, console_url
from tests.support.cli_runner import Shell
from tests.support.entry_builders import History, assistant, user
from tests.support.external_agent_run import OutsideRun
from tests.support.second_replica import wait_until_ready
from wakeline.runtime.v1.service_pb2 import ListExecutionsRequest
from wakeline.type.v1 import receipt_pb2
from wakeline_chassis.services import SERVICES
from wakeline_cli.host.ports import LOOPBACK
from wakeline_console.web.sign_in_store import SignInStore
from wakeline_sandbox.client import Effect

PUBLIC_HOST = "wakeline.example"


@pytest.fixture
def operator(tenant):
    with behind_a_proxy(tenant) as client:
        yield client


@pytest.fixture
def stranger(platform):
    with httpx.Client(base_url=console_url(platform), trust_env=False, timeout=60) as client:
        yield client


@pytest.fixture(scope="module")
def replica_url(platform):
    """A console as a cluster runs it, whose publisher is down."""
    with socket.socket() as silent:
        silent.bind((LOOPBACK, 0))
        with socket.create_server((LOOPBACK, 0)) as free:
            address = f"{LOOPBACK}:{free.getsockname()[1]}"
        settings = {
            service.address_variable: platform.status().services[name].grpc for name, service in SERVICES.items()
        }
        settings["WAKELINE_GITHUB_PUBLISHER_ADDRESS"] = f"{LOOPBACK}:{silent.getsockname()[1]}"
        settings |= {"WAKELINE_HTTP_ADDRESS": address, "WAKELINE_PUBLIC_URL": f"https://{PUBLIC_HOST}"}
        with platform.background(sys.executable, "-m", "wakeline_cli", "serve", "console", env=settings) as process:
            wait_until_ready(process, f"http://{address}", process.stderr)
            yield f"http://{address}"


def hidden_fields(page):
    return dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', page.text))


def address_of(page, text):
    return html.unescape(re.search(rf'href="([^"]+)"[^>]*>{text}', page.text)[1])


def test_a_link_signs_in_once_and_only_within_the_console(platform, tenant, stranger):
    assert "wakeline console /usage" in stranger.get("/usage").text
    link = Shell.of(tenant, "someone").json("console", "https://elsewhere.example/usage?days=7")["url"]

    assert "set-cookie" not in stranger.head(link).headers
    assert "-sign-in" not in stranger.get(link, headers={"accept": "text/html"}).headers.get("set-cookie", "")
    first = stranger.get(link)

    assert first.headers["location"] == "/usage?days=7"
    assert {"httponly", "samesite=lax"} <= set(first.headers["set-cookie"].lower().split("; "))
    assert "<b>someone</b>" in stranger.get("/usage").text
    assert "-sign-in" not in stranger.build_request("GET", tenant.sandbox.app().api_url).headers.get("cookie", "")
    assert stranger.post("/sign-out", data=hidden_fields(stranger.get("/usage"))).is_redirect
    assert stranger.get("/usage").status_code == 401
    assert stranger.get(link).status_code == 401
    for elsewhere in ("//elsewhere.example", "/\\elsewhere.example", "https://elsewhere.example", "/\t/a.example"):
        assert stranger.get(Shell(platform)("console").strip(), params={"next": elsewhere}).headers["location"] == "/"


def test_a_sign_in_outlasts_a_restart_and_lasts_twelve_hours(tmp_path):
    cookie = SignInStore(tmp_path).start("host", "token")
    (stored,) = tmp_path.iterdir()
    assert (SignInStore(tmp_path).token("host", cookie), stored.stat().st_mode & 0o777) == ("token", 0o600)

    running = SignInStore(tmp_path)
    os.utime(stored, (0, time.time() - 12 * 3600 - 1))

    assert running.token("host", cookie) == ""
    SignInStore(tmp_path)
    assert not stored.exists()


def test_the_console_vouches_for_no_token(stranger):
    assert stranger.post("/sign-in").status_code == 401
    for token in ("made.up.token", "é".encode()):
        assert stranger.get("/runs", headers={"x-forwarded-access-token": token}).status_code == 401


def test_a_live_page_is_told_that_its_sign_in_has_ended(stranger):
    """A browser hides a refusal's status from the script, which would try again for ever."""
    for path in ("/sessions/s/live", "/executions/e/live"):
        assert '"do": "fail", "content": "You are no longer signed in.' in stranger.get(path).text


def test_a_slash_at_the_end_loses_no_filter(operator):
    assert operator.get("/runs/?status=failed").headers["location"] == "/runs?status=failed"


def test_only_its_own_hosts_are_answered_and_under_a_strict_policy(operator):
    assert operator.get("/runs", headers={"host": "rebound.example"}).status_code == 421
    assert operator.get("/healthz", headers={"host": "10.0.0.7:7415"}).status_code == 200
    for path in ("/runs", "/nowhere"):
        policy = operator.get(path).headers["content-security-policy"]
        assert set(re.findall(r" ('\S+'|\S*[:*]\S*?)(?=[ ;]|$)", policy)) == {"'none'", "'self'"}
        assert "default-src 'none'" in policy


def test_a_form_counts_only_from_the_consoles_own_page_and_only_once(tenant, operator, replica_url):
    form = hidden_fields(operator.get("/launch")) | {"profile": "reviewer", "prompt": "Go."}

    def launched():
        return len(tenant.operator.runtime.ListExecutions(ListExecutionsRequest()).executions)

    for changes, headers in (
        ({"form_key": ""}, {}),
        ({"form_key": "é" * 43}, {}),
        ({}, {"sec-fetch-site": "same-site"}),
        ({}, {"origin": "http://127.0.0.1:1"}),
    ):
        assert operator.post("/launch", data=form | changes, headers=headers).status_code == 403
    assert launched() == 0

    assert operator.post("/launch", data=form).status_code == 303
    same_host = {"host": operator.base_url.netloc.decode()}
    assert operator.post(f"{replica_url}/launch", data=form, headers=same_host).status_code == 303
    assert launched() == 1


def test_in_a_cluster_only_the_proxys_token_counts(tenant, stranger, replica_url):
    token, public = tenant.token("admin", "operator"), {"host": PUBLIC_HOST}
    bearer = public | {"authorization": f"Bearer {token}"}

    page = stranger.get(f"{replica_url}/runs", headers=bearer)

    assert page.status_code == 200
    assert re.match(r"__Host-.*; Secure", page.headers["set-cookie"])
    assert stranger.post(f"{replica_url}/sign-in", headers=bearer).status_code == 404
    refused = stranger.get(f"{replica_url}/runs", headers=public | {"cookie": f"__Host-wakeline-token={token}"})
    assert (refused.status_code, "proxy" in refused.text) == (401, True)


def test_the_other_pages_work_while_a_service_is_down(tenant, replica_url):
    run = tenant.run(tenant.completed(tenant.connect().open()))

    with behind_a_proxy(tenant, url=replica_url) as operator:
        down, lacking = operator.get("/reviews"), operator.get(f"/runs/{run.run_id}")

        assert (down.status_code, "The github-publisher service did not answer." in down.text) == (503, True)
        assert "This page lacks" not in down.text
        assert (lacking.status_code, "This page lacks its review" in lacking.text) == (200, True)
        assert {operator.get(path).status_code for path in ("/sessions", "/executions", "/usage")} == {200}


def test_filters_and_paging_are_in_the_address_and_usage_adds_up(tenant, operator):
    sample_records.busy_month(tenant.operator)
    sample_records.troubled_run(tenant.member(), lambda text: f"={text}")

    def runs(page):
        return re.findall(r'href="/runs/(month-\d+)"', page.text)

    first = operator.get("/runs?status=completed")
    older = address_of(first, "Older")
    failed, limited = (runs(operator.get("/runs", params={"status": status})) for status in ("failed", "step limit"))
    assert "status=completed" in older
    assert sorted(runs(first) + runs(operator.get(older)) + failed + limited) == sorted(f"month-{n}" for n in range(90))

    usage = operator.get("/usage?days=90")
    sheet = operator.get(html.unescape(re.search(r'href="([^"]+)" aria-label="CSV by agent"', usage.text)[1]))
    rows = {row["agent"]: row for row in csv.DictReader(io.StringIO(sheet.content.decode("utf-8-sig")))}
    total = sum(int(row["input_tokens"]) + int(row["output_tokens"]) for row in rows.values())
    assert rows["'=mender"]["input_tokens"] == "18400"
    assert re.search(rf"at least</small>\s+{total:,}", usage.text)
    assert "Not every model call&#39;s usage was recorded" in usage.text
    waterfall = operator.get("/runs/troubled").text
    for shown in ("Attempt 1 failed: 1.2 s", "Waited to retry: 2.0 s", "/runs/troubled-child", "with child runs"):
        assert shown in waterfall


def test_a_call_that_points_at_its_session_shows_the_session_up_to_there(tenant, operator):
    history = History(tenant.member())
    history.create("s")
    history.append(
        *(user(f"Early {number}.") for number in range(60)), user("Last.", entry_id="e"), assistant("Reply.")
    )
    step = {"step_id": "c", "kind": 3, "start_time": {"seconds": 1}, "messages": {"entry_id": "e", "truncated": True}}
    sample_records.record(tenant.member(), {"run_id": "r", "session_id": "s", "steps": [step]})

    sent = operator.get("/runs/r/steps/c/input")

    assert ("Last." in sent.text, "Reply." in sent.text, "Early 10." in sent.text) == (True, False, False)
    assert "Early 10." in operator.get(address_of(sent, "Earlier entries")).text
    assert "Reply." in operator.get("/runs/r/steps/c").text


def test_an_operator_retries_cancels_and_rejects(tenant, operator):
    run = sample_records.held_review(tenant)
    assert "is a draft, and the policy leaves drafts out" in operator.get("/reviews/deliveries").text
    assert "<ins>submit_review: require_approval</ins>" in operator.get("/reviews/policy/github/review").text
    run.inject("POST", "/comments$", Effect.REFUSE, status=410)
    failed = run.ended(run.comment("Hello.", phase=0))
    assert failed.status == receipt_pb2.PUBLICATION_STATUS_FAILED

    def send(page, ending, **fields):
        shown = operator.get(page)
        (address,) = re.findall(rf'action="([^"]*{ending})"', shown.text)
        return operator.post(address, data=hidden_fields(shown) | fields)

    assert send("/reviews/publications", f"{failed.publication_id}/retry").is_redirect
    run.succeeded(failed)
    assert send("/reviews/approvals", r"approvals/\w+", decision="maybe").status_code == 400
    assert send("/reviews/approvals", r"approvals/\w+", decision="reject").is_redirect
    assert run.ended(run.receipt).code == "rejected"

    held = OutsideRun(tenant, tenant.open()).submit(paths=(), complete=False)
    assert send("/reviews/publications", f"{held.publication_id}/cancel").is_redirect
    assert run.ended(held).code == "cancelled"
    assert "No approval matches" in operator.get("/reviews/approvals?status=pending").text


def test_a_bad_address_gets_a_page_that_names_the_cause(operator):
    for path, says in {
        "/runs?status=sleepy": "must be one of running, completed",
        "/runs?from=yesterday": "must be a day",
        "/runs?to=9999-12-31": "must be a day",
        "/runs?label=team": "key=value",
        "/runs?page=forged": "page_token",
        "/runs?user=%00": "owner",
        "/sessions/" + "x" * 300: "session_id",
        "/usage?days=100000": "366 days",
        "/usage?from=2026-02-01&to=2026-01-01": "cannot end before",
        "/executions/e/live?after=-1": "whole number",
    }.items():
        page = operator.get(path)
        assert (page.status_code, says in page.text) == (400, True), path


def test_a_traced_call_shows_its_messages_and_its_reply(platform, tenant, operator):
    def said(role, text):
        return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])

    long = "A long question. " * 10_000 + "The end."
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.input.messages": said("user", long),
        "gen_ai.output.messages": said("assistant", "A *traced* reply."),
    }
    span = {"traceId": "ab" * 16, "spanId": "cd" * 8, "name": "chat", "startTimeUnixNano": "1700000000000000000"}
    span["endTimeUnixNano"] = "1700000001000000000"
    span["attributes"] = [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()]
    operator.post(
        f"{platform.status().services['trajectory'].http}/v1/traces",
        json={"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]},
        headers={"authorization": f"Bearer {tenant.token('author')}"},
    ).raise_for_status()
    step = f"/runs/{span['traceId']}/steps/{span['spanId']}"

    sent = operator.get(f"{step}/input")

    assert ("A long question." in sent.text, "The end." in sent.text) == (True, False)
    last_part = operator.get(address_of(sent, "Show more"))
    assert ("The end." in last_part.text, address_of(last_part, "The step")) == (True, step)
    assert operator.get(address_of(sent, "Download all of it")).text == long
    assert "<em>traced</em>" in operator.get(step).text


def test_an_entry_that_names_a_model_still_names_the_operator_who_wrote_it(tenant, operator):
    History(tenant.member()).create("s")
    History(tenant.operator).append(assistant("Approved.", provenance={"model": "some-model"}))
    assert "some-model from admin" in operator.get("/sessions/s").text
