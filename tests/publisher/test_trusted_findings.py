"""What an agent submits is corrected or refused before it is published, and the summary links to every finding."""

import json

import httpx2
import pytest

import wakeline
from tests.support.external_agent_run import FINDING, OutsideRun
from wakeline.publisher.v1 import service_pb2 as pb
from wakeline.publisher.v1.assessment_pb2 import SIDE_BASE


def stored(run, receipt):
    request = pb.GetPublicationRequest(publication_id=receipt.publication_id)
    return run.tenant.member().publisher.GetPublication(request)


def submit_over_mcp(run, *findings, **fields):
    defaults = FINDING | {"severity": "warning", "category": "correctness"}
    assessment = {"score": 4, "summary": "Reviewed.", "findings": [defaults | each for each in findings]} | fields
    call = {"name": "submit_review", "arguments": {"head_sha": run.pull.head_sha, "assessment": assessment}}
    response = httpx2.post(
        f"{run.tenant.platform.status().services['github-publisher'].http}/mcp",
        json={"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call},
        headers={"authorization": f"Bearer {run.token}", "accept": "application/json, text/event-stream"},
        timeout=60,
    )
    return json.loads(response.json()["result"]["content"][0]["text"])


def test_a_suggestion_one_line_off_is_published_on_the_quoted_line_and_can_be_repeated(tenant, repository):
    run = OutsideRun.on(tenant, repository)
    findings = {"line": 9, "quote": "+10|ten", "suggestion": "10"}, {"key": "gone", "line": 50, "quote": "line 50"}

    receipt = run.publish(*findings)

    assert [(each.side, each.line) for each in run.inline()] == [("RIGHT", 10), ("LEFT", 50)]
    assert "```suggestion\n10\n```" in run.inline()[0].body
    moved, removed = stored(run, receipt).assessment.findings
    assert (moved.line, moved.quote, removed.side) == (10, "ten", SIDE_BASE)
    assert run.pull.head_sha not in removed.permalink
    assert run.submit(*findings) == receipt
    with pytest.raises(wakeline.AlreadyExists):
        run.submit(findings[0])


def test_findings_outside_the_diff_appear_in_the_summary_with_a_permalink_and_their_code(tenant, repository):
    run = OutsideRun.on(tenant, repository)
    caller = {
        "key": "caller",
        "path": "docs/unchanged.txt",
        "line": 1,
        "severity": 3,
        "body": "It breaks. Here is how.",
    }
    context = {"key": "context", "line": 29, "quote": "line 30", "suggestion": "thirty"}

    receipt = run.publish({"body": "`ten` is *wrong*, e.g. here. More."}, caller, context)

    (summary,), (inline,) = run.published().comments, run.inline()
    blob = f"{run.pull.html_url.partition('/pull/')[0]}/blob/{run.pull.head_sha}"
    assert (
        f"- **Error** at [`docs/unchanged.txt:1`]({blob}/docs/unchanged.txt#L1): It breaks.\n"
        f"- **Warning** at [`app.txt:10`]({inline.html_url}): `ten` is wrong, e.g. here.\n"
        f"- **Warning** at [`app.txt:30`]({blob}/app.txt#L30): Wrong.\n"
    ) in summary.body
    for text in ("Here is how.", "```\nthirty\n```", "/cause?finding=caller)"):
        assert text in summary.body
    assert [line.text for line in stored(run, receipt).excerpts["context"].lines] == [
        f"line {n}" for n in range(27, 34)
    ]


@pytest.mark.parametrize("policy", [{"ignored_paths": ["docs/"]}, {"tools": {"read_file": "TOOL_RULE_DENY"}}])
def test_a_finding_reveals_no_file_that_the_agent_may_not_read(tenant, repository, policy):
    run = OutsideRun.on(tenant, repository, **policy)
    for quote in ("", "a guess"):
        with pytest.raises(wakeline.InvalidArgument, match="cannot be read") as refusal:
            run.submit({"path": "docs/unchanged.txt", "line": 1, "quote": quote})
        assert "it has" not in str(refusal.value)
    run.publish({"quote": "ten", "suggestion": "10"})


def test_a_dry_run_returns_the_corrections_and_stores_nothing(tenant, repository):
    run = OutsideRun.on(tenant, repository)
    origin = {"run_id": f"{run.run_id}.1", "call_id": "c"}
    assessment = {"score": 3, "summary": "So far.", "findings": [FINDING | {"quote": "fifty", "origin": origin}]}

    answer = run.tools.SubmitReview(
        pb.SubmitReviewRequest(head_sha=run.pull.head_sha, assessment=assessment, validate_only=True)
    )

    assert ([finding.line for finding in answer.assessment.findings], run.receipts()) == ([50], [])


def test_over_mcp_a_blank_suggestion_is_none_and_full_coverage_is_complete(tenant, repository):
    run = OutsideRun.on(tenant, repository, passing_score=4)
    findings = {"suggestion": ""}, {"key": "delete", "line": 50, "suggestion": "", "delete_lines": True}

    answer = submit_over_mcp(run, *findings, coverage={"reviewed_paths": ["app.txt"]})

    assert answer["receipt"]["conclusion"] == "success"
    assert ["```suggestion\n```" in comment.body for comment in run.inline()] == [False, True]


@pytest.mark.parametrize("fields", [{}, {"complete": False, "coverage": {"reviewed_paths": ["app.txt"]}}])
def test_over_mcp_a_review_is_incomplete_if_it_says_so_or_leaves_a_file_out(tenant, repository, fields):
    assert submit_over_mcp(OutsideRun.on(tenant, repository), **fields)["receipt"]["conclusion"] == "action_required"


def test_over_grpc_an_empty_suggestion_deletes_and_an_unset_complete_is_false(tenant, repository):
    run = OutsideRun.on(tenant, repository)

    assert run.publish({"suggestion": ""}, complete=False).conclusion == "action_required"
    assert "```suggestion\n```" in run.inline()[0].body


def test_a_lock_file_needs_no_review_and_is_named_as_skipped(tenant, repository):
    repository.commit({"package-lock.json": '{"lockfileVersion": 3}\n'})
    run = OutsideRun.on(tenant, repository)

    coverage = {"reviewed_paths": ["app.txt"], "omitted_paths": ["package-lock.json"]}
    assert submit_over_mcp(run, score=5, coverage=coverage)["receipt"]["conclusion"] == "success"

    (summary,) = run.published().comments
    assert "Skipped (lock file, new): `package-lock.json`." in summary.body
    assert "Not reviewed" not in summary.body


def test_a_suggestion_for_a_file_in_gbk_is_anchored_by_its_text_and_cannot_be_committed(tenant, repository):
    line = 'print("订单的总金额不能小于零,请检查输入的数据是否正确")'
    repository.commit({"orders.py": f"# -*- coding: gbk -*-\n{line}\n".encode("gbk")})
    run = OutsideRun.on(tenant, repository)

    run.publish({"path": "orders.py", "line": 1, "quote": line, "suggestion": "pass"}, paths=["app.txt", "orders.py"])

    (comment,) = run.inline()
    assert (comment.line, "```suggestion" in comment.body, "```\npass\n```" in comment.body) == (2, False, True)
