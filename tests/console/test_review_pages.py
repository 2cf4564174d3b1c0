"""The console and the command line say what a review found, where that came from, and what became of it."""

import html
import json
import re
from datetime import UTC, datetime

import pytest

from tests.console import sample_records
from tests.console.browser import behind_a_proxy
from tests.publisher.operator_actions import approvals, decide, reconfigure
from tests.support.cli_runner import Shell
from tests.support.external_agent_run import OutsideRun
from tests.support.git_repositories import two_changed_lines
from tests.support.tenant import AUTHOR
from tests.support.waiting import eventually
from wakeline import FindingExplanation, ModelInput
from wakeline.publisher.v1.assessment_pb2 import SIDE_BASE, Finding
from wakeline.publisher.v1.audit_pb2 import Activity
from wakeline.publisher.v1.service_pb2 import GetPublicationResponse
from wakeline_wording import activity, flagged_lines

EXCERPT = [(4, 4, "for x in xs:"), (5, 0, "    n += x"), (0, 5, "    n = x"), (0, 6, "    log(n)"), (6, 7, "return n")]
PATCH = "@@ -4,3 +4,4 @@\n for x in xs:\n-    n += x\n+    n = x\n+    log(n)\n return n"
NUMBERED = "## a.py\n4|for x in xs:\n-5|    n += x\n+5|    n = x\n+6|    log(n)\n7|return n"


def tool(result):
    return {"role": "tool", "content": result if isinstance(result, str) else json.dumps(result)}


def flagged(*messages, **fields):
    finding = Finding(**{"key": "k", "path": "a.py", "start_line": 5, "line": 6} | fields)
    lines = [{"base_line": base, "head_line": head, "text": text} for base, head, text in EXCERPT]
    explained = FindingExplanation(finding, GetPublicationResponse(excerpts={"k": {"lines": lines}}), "run", None)
    seen = flagged_lines.find(ModelInput(None, None, json.dumps(messages)), explained)
    return seen and [line.text for line in seen.lines if line.is_flagged]


@pytest.mark.parametrize(
    ("message", "lines"),
    [
        ({"role": "user", "content": f"## b.py\n+9|    log(n)\n{NUMBERED}"}, ["+5|    n = x", "+6|    log(n)"]),
        (tool("a.py, lines 5-6 of 7\n5\t    n = x\n6\t    log(n)"), ["5\t    n = x", "6\t    log(n)"]),
        (
            tool({"files": [{"path": "b.py", "patch": "+log(n)"}, {"path": "a.py", "patch": PATCH}]}),
            ["+    n = x", "+    log(n)"],
        ),
        (
            tool([{"type": "text", "text": json.dumps({"path": "a.py", "content": "    n = x\r\n    log(n)\r\n"})}]),
            ["    n = x", "    log(n)"],
        ),
        ({"role": "assistant", "content": NUMBERED}, None),
        (tool({"path": "b.py", "content": "log(n)"}), None),
    ],
    ids=["numbered diff", "numbered file", "patch in JSON", "file in nested JSON", "its own words", "another file"],
)
def test_a_findings_lines_are_found_however_the_agent_showed_them(message, lines):
    assert flagged(message) == lines


def test_a_removed_line_is_found_on_its_own_side():
    assert flagged({"role": "user", "content": NUMBERED}, start_line=0, line=5, side=SIDE_BASE) == ["-5|    n += x"]


def test_activity_is_worded_without_enum_names():
    assert activity.detail(Activity(action="run_ended", detail="r TERMINATION_STEP_LIMIT")) == "step limit: r"
    assert activity.detail(Activity(action="tool_refused", detail="read_file STALE_HEAD")) == "stale head: read_file"


@pytest.fixture
def member(tenant):
    with behind_a_proxy(tenant, AUTHOR, "member") as client:
        client.follow_redirects = True
        yield client


@pytest.fixture
def operator(tenant):
    with behind_a_proxy(tenant) as client:
        yield client


def text_of(response):
    return " ".join(html.unescape(re.sub(r"<[^>]+>", "", response.text)).split())


def record_call(tenant, run_id, **fields):
    messages = {"text": json.dumps([{"role": "user", "content": "## app.txt\n9|line 9\n+10|ten\n11|line 11"}])}
    call = {"step_id": "s", "call_id": "c", "kind": "STEP_KIND_MODEL_CALL", "start_time": datetime.now(UTC)}
    sample_records.record(tenant.member(), {"run_id": run_id, "steps": [call | {"messages": messages}], **fields})


def test_a_finding_opens_on_the_child_call_that_made_it_and_no_other_is_confirmed(tenant, member, tmp_path):
    run = OutsideRun.on(tenant, two_changed_lines(tmp_path), tools={"submit_review": "TOOL_RULE_REQUIRE_APPROVAL"})
    parent, child, stranger = run.run_id, f"{run.run_id}.1", f"{run.run_id}.2"
    record_call(tenant, parent, task_id=run.task.task_id)
    usage = sample_records.finished(datetime.now(UTC), input=1000, cached=0, cache_write=0, output=0)
    calls = [{"call_id": "c", "events": [usage], "price": sample_records.PRICE}]
    record_call(tenant, child, parent_run_id=parent, calls=calls)
    record_call(tenant, stranger)
    run.submit(
        {"key": "real", "origin": {"run_id": child, "call_id": "c"}},
        {"key": "borrowed", "severity": 1, "origin": {"run_id": stranger, "call_id": "c"}},
    )

    assert "$0.0030" in member.get(f"/tasks/{run.task.task_id}").text, "a run's cost includes its children"
    opened = member.get(f"/runs/{parent}/cause?finding=real")

    assert opened.url.path == f"/runs/{child}/steps/s/input"
    assert re.findall(r'class="marked"><td>([^<]*)', opened.text) == ["+10|ten"]
    for path in (f"{parent}/cause?finding=made-up", f"{child}/steps/s?finding=x", f"{parent}/steps/s?finding=real"):
        refused = member.get(f"/runs/{path}")
        assert (refused.status_code, "No such finding" in refused.text) == (404, True)
    unproven = member.get(f"/runs/{parent}/cause?finding=borrowed")
    assert unproven.url.path == f"/runs/{parent}"
    for words in ("was not recorded", "awaiting approval", "1 withheld", "withheld Wrong."):
        assert words in text_of(unproven)

    shell = Shell.of(tenant, AUTHOR, "member")
    printed = shell("why", parent, "--finding", "real")
    assert (f"Made by call 1 of run {child}" in printed, "  > +10|ten\n" in printed) == (True, True)
    assert "no finding with that key" in shell.fails(3, "why", parent, "--finding", "made-up")
    assert "Withheld: it is below the policy's minimum severity." in shell("why", parent)


def test_a_reply_leaves_the_review_on_its_tasks_page_beside_the_answer(tenant, member, operator, tmp_path):
    review = OutsideRun.on(tenant, two_changed_lines(tmp_path))
    review.begin()
    address = f"/tasks/{review.task.task_id}"
    assert ("Check start" in (begun := text_of(member.get(address))), "Nothing has been sent" in begun) == (True, False)
    review.publish({"body": "It loses a cent."})
    reply = review.answered("Rounding does it.")

    for page in (member.get(address), operator.get(address)):
        assert [each in page.text for each in ("It loses a cent.", "Rounding does it.")] == [True, True]
        assert [each in page.text for each in ("No assessment", "TERMINATION_")] == [False, False]
        assert f'primary" href="/runs/{review.run_id}"' in page.text
        assert f"/runs/{review.run_id}/cause?finding=k" in page.text
        assert f'href="/runs/{reply.run_id}"' in page.text
    shown = Shell.of(tenant, AUTHOR, "member")("reviews show", review.task.task_id)
    assert all(each in shown for each in ("It loses a cent.", "Rounding does it.", review.run_id, reply.run_id))


def test_the_list_says_what_awaits_approval_and_a_published_one_offers_no_take_back(tenant, member, operator):
    run = sample_records.held_review(tenant)
    pasted = member.get("/reviews", params={"pull_request": run.pull.html_url.upper()})
    assert "awaiting approval" in text_of(pasted)
    assert "awaiting approval" in Shell.of(tenant)("reviews list --pull-request", f"#{run.pull.number}")

    decide(tenant, approvals(tenant)[0], "APPROVED")
    run.succeeded(run.receipt)

    assert "Take back" not in operator.get("/reviews/approvals").text
    assert "taken back" in Shell.of(tenant).run("reviews approvals reject", approvals(tenant)[0].approval_id).stderr


def test_a_rejected_review_says_so_to_its_author(tenant, member):
    run = sample_records.held_review(tenant)
    decide(tenant, approvals(tenant)[0], "REJECTED")
    eventually(lambda: "An operator rejected it." in text_of(member.get("/reviews")))
    assert "If published" not in member.get(f"/tasks/{run.task.task_id}").text


def test_webhooks_name_whom_to_link_and_a_policy_names_its_repositories(tenant, operator):
    tenant.operator.github_admin.CreateConnection(tenant.connection_request(agent_profile=""))
    pull, login = tenant.open(), tenant.sandbox.app().author.login
    tenant.delivery(pull)
    override = {"repository_id": pull.repository_id, "fields": ["advisory"], "policy": {"advisory": True}}
    reconfigure(tenant, lambda settings: settings.reviewers[0].overrides.add(**override))

    remedy = f"github links add {login} USER --connection github"
    assert remedy in text_of(operator.get("/reviews/deliveries", params={"pull_request": pull.repository}))
    assert remedy in Shell.of(tenant)("github deliveries list --pull-request", pull.html_url)
    policy = text_of(operator.get("/reviews/policy/github/review"))
    assert (policy.count(f"advisory in {pull.repository}"), "in repository" in policy) == (2, False)


def test_a_tasks_page_has_the_findings_of_each_of_its_reviews(tenant, member, tmp_path):
    first = OutsideRun.on(tenant, two_changed_lines(tmp_path))
    first.publish({"body": "Found at first."})
    first.end()
    first.sandbox.reply(first.pull, first.inline()[0].id, "Look again.", deliver=True)
    OutsideRun(tenant, first.pull).publish({"key": "later", "line": 50, "body": "Found later."})

    latest = member.get(f"/tasks/{first.task.task_id}")
    (address,) = re.findall(r'href="([^"]+)" data-more', latest.text)
    earlier = member.get(html.unescape(address), headers={"x-part": "part"})

    assert ("Found later." in latest.text, "Found later." in earlier.text) == (True, False)
    for expected in ("Earlier assessment", "Found at first.", f"/runs/{first.run_id}/cause?finding=k"):
        assert expected in earlier.text
