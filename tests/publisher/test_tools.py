"""An agent reads a pull request and submits its review through the gRPC and MCP tools."""

import json
from concurrent.futures import ThreadPoolExecutor

import httpx2
import mcp
import pytest
from mcp.client.streamable_http import streamable_http_client

import wakeline
from tests.support.sql import sql
from tests.support.waiting import eventually
from wakeline.publisher.v1 import service_pb2 as pb
from wakeline.publisher.v1 import task_pb2
from wakeline.type.v1 import receipt_pb2
from wakeline_sandbox.changes import snapshot
from wakeline_sandbox.client import Effect, Fault


def read(run, path, **fields):
    return run.tools.ReadFile(pb.ReadFileRequest(path=path, **fields))


def test_files_are_read_exactly_in_pages_on_either_side(attach, repository):
    long, odd = "é\x0c\u2028\r\n" * 20_000 + "last", "a #?%.txt"
    repository.commit(
        {"long.txt": long, odd: "odd", "data.json": "{}", "image.bin": b"\0\1", "wide.js": "🙂" * 20_000 + "\nz"}
    )
    run = attach()
    pages = [read(run, "long.txt")]
    while pages[-1].next_start_line:
        pages.append(read(run, "long.txt", start_line=pages[-1].next_start_line))
    assert ("".join(page.content for page in pages), pages[0].total_lines, len(pages)) == (long, 20_001, 3)

    assert "line 10\n" in read(run, "app.txt", side="SIDE_BASE").content
    assert "line 10\n" not in read(run, "app.txt").content
    assert (read(run, odd).content, read(run, "data.json").content, read(run, "image.bin").binary) == (
        "odd",
        "{}",
        True,
    )
    wide = read(run, "wide.js")
    assert (wide.line_truncated, set(wide.content), wide.next_start_line) == (True, {"🙂"}, 2)
    for path in ("missing.txt", "docs"):
        with pytest.raises(wakeline.NotFound):
            read(run, path)
    for path in ("/etc/passwd", "../other/app.txt", "docs/../app.txt", "docs\\a", "a" * 1025):
        with pytest.raises(wakeline.InvalidArgument, match="path"):
            read(run, path)


def test_a_refused_assessment_says_how_to_fix_it_and_stores_nothing(attach):
    run = attach()
    for findings, fields, message in [
        ([{"line": 0}], {}, "has no line"),
        ([{"start_line": 50, "line": 10}], {}, "start_line after its line"),
        ([{"path": "docs/missing.txt"}], {}, "No file has that path"),
        ([{"quote": "eleven"}], {}, "At line 10 it has 'ten'"),
        ([{"severity": 3}], {"score": 5}, "error findings: k. Lower the score"),
        ([{"suggestion": "10", "delete_lines": True}], {}, "Give only one"),
        ([{"origin": {"run_id": "another"}}], {}, "another run as its origin"),
        ([{}, {}], {}, "key of its own"),
        ([], {"coverage": {}}, "needs app.txt in reviewed_paths"),
        ([], {"coverage": {"reviewed_paths": ["app.txt", "other"]}}, "Remove other"),
    ]:
        with pytest.raises(wakeline.InvalidArgument, match=message):
            run.submit(*findings, **fields)
    assert run.submit().status == receipt_pb2.PUBLICATION_STATUS_PUBLISHED


def test_an_assessment_is_published_once_and_never_changes(attach):
    run = attach()
    findings = [
        {"key": "range", "start_line": 9, "line": 11, "suggestion": "```\n"},
        {"key": "removed", "line": 50, "side": "SIDE_BASE"},
        {"key": "minor", "severity": "SEVERITY_INFO"},
    ]
    receipt = run.submit(*findings)
    assert run.submit(*findings) == receipt
    with pytest.raises(wakeline.AlreadyExists):
        run.submit(*findings, score=5)
    (review,) = run.published().reviews
    assert [(c.start_line, c.line, c.side) for c in review.comments] == [(9, 11, "RIGHT"), (None, 50, "LEFT")]
    assert "````suggestion\n```\n````" in review.comments[0].body
    assert {o.finding_key: o.url for o in receipt.objects if o.finding_key} == {
        "range": review.comments[0].html_url,
        "removed": review.comments[1].html_url,
    }
    assert "/cause?finding=range)" in review.comments[0].body


def test_each_finding_keeps_the_lines_of_the_diff_around_it(attach, tenant):
    run = attach()
    receipt = run.submit({"key": "range", "start_line": 9, "line": 11}, {"line": 50, "side": "SIDE_BASE"})

    kept = tenant.member().publisher.GetPublication(pb.GetPublicationRequest(publication_id=receipt.publication_id))
    attached = tenant.operator.publisher.GetTask(pb.GetTaskRequest(task_id=run.task.task_id)).task
    assert kept.publication.run_id == attached.run_id != ""
    ranged, removed = (
        [(line.base_line, line.head_line, line.text) for line in kept.excerpts[key].lines] for key in ("range", "k")
    )
    assert ranged[2:6] == [(9, 9, "line 9"), (10, 0, "line 10"), (0, 10, "ten"), (11, 11, "line 11")]
    assert (ranged[0][0], ranged[-1][0]) == (7, 13)
    assert [text for *_, text in removed] == ["line 47", "line 48", "line 49", "line 50", "fifty", "line 51", "line 52"]


@pytest.mark.parametrize(
    ("policy", "assessment", "conclusion"),
    [
        ({}, {"score": 5}, "success"),
        ({}, {"score": 4}, "failure"),
        ({"passing_score": 4}, {"score": 4}, "success"),
        ({"advisory": True}, {"score": 1}, "neutral"),
        ({"advisory": True}, {"score": 0}, "action_required"),
        ({"advisory": True}, {"score": 5, "complete": False}, "action_required"),
    ],
)
def test_the_checks_conclusion_follows_the_score_and_the_policy(attach, policy, assessment, conclusion):
    run = attach(**policy)
    assert run.submit(**assessment).conclusion == conclusion
    assert [check.conclusion for check in run.published().checks] == [conclusion]


def test_findings_that_do_not_fit_inline_go_to_the_summary(attach):
    run = attach()
    run.submit(*({"key": str(n), "body": f"Finding {n}!", "severity": 3 if n == 34 else 2} for n in range(35)))
    (summary,), (review,) = run.published().comments, run.published().reviews
    inline = "".join(comment.body for comment in review.comments)
    assert (len(review.comments), "Finding 34!" in inline) == (30, True)
    listed, _, in_full = summary.body.partition("### Findings that are not inline")
    assert all((inline + in_full).count(f"Finding {n}!") == listed.count(f"Finding {n}!") == 1 for n in range(35))


def test_a_review_that_github_rejects_loses_no_finding(attach, tenant):
    run = attach()
    tenant.sandbox.inject(Fault("POST", "/reviews$", Effect.REFUSE, status=422, times=None))
    assert run.submit({"body": "Kept all the same."}).status == receipt_pb2.PUBLICATION_STATUS_PENDING
    tenant.completed(run.pull)
    assert run.published().reviews == []
    assert "Kept all the same." in run.published().comments[0].body


def test_a_marker_in_a_persons_comment_is_ignored_and_ours_is_found_on_a_later_page(attach, tenant):
    run = attach()
    tenant.sandbox.inject(Fault("POST", "/comments$", Effect.REFUSE, status=401))
    tenant.sandbox.inject(Fault("GET", r"/issues/\d+/comments$", Effect.HOLD, skip=1))
    tenant.sandbox.inject(Fault("POST", "/comments$", Effect.STORE_THEN_FAIL))
    with ThreadPoolExecutor(1) as thread:
        thread.submit(run.submit)
        tenant.sandbox.wait_until_held()
        (refused,) = [request for request in tenant.sandbox.requests(pull=run.pull) if request.status == 401]
        for body in [json.loads(refused.request_body)["body"], *map(str, range(100))]:
            tenant.sandbox.comment(run.pull, body)
        tenant.sandbox.release()
    tenant.completed(run.pull)
    assert [comment.author.endswith("[bot]") for comment in run.published().comments] == [False] * 101 + [True]


def test_a_push_before_the_submission_cancels_the_task_and_its_check(attach, tenant, repository):
    run = attach()
    run.begin()
    eventually(lambda: run.published().checks)
    repository.commit({"app.txt": "newer\n"})
    with snapshot(repository.path) as change:
        pushed = tenant.sandbox.push(run.pull, change)
    tenant.task(pushed, task_pb2.TASK_STATUS_OPEN)
    assert tenant.task(run.pull, task_pb2.TASK_STATUS_CANCELLED).reason == "stale_head"
    with pytest.raises(wakeline.FailedPrecondition, match="newer head"):
        run.submit()
    eventually(lambda: [r for r in tenant.sandbox.requests(pull=run.pull) if '"cancelled"' in (r.request_body or "")])


def test_a_push_while_the_files_are_listed_becomes_the_tasks_reason(attach, tenant, repository):
    """The runtime reads that reason, so as not to remind the model of a review that is over."""
    run = attach()
    repository.commit({"app.txt": "newer\n"})
    tenant.sandbox.inject(Fault("GET", "/files$", Effect.HOLD, installation_id=tenant.installation_id))
    with ThreadPoolExecutor(1) as thread, snapshot(repository.path) as change:
        listing = thread.submit(run.tools.ReadPullRequest, pb.ReadPullRequestRequest(section=pb.SECTION_FILES))
        tenant.sandbox.wait_until_held()
        tenant.sandbox.push(run.pull, change, deliver=False)
        tenant.sandbox.release()
    with pytest.raises(wakeline.FailedPrecondition, match="newer head"):
        listing.result()
    assert [task.reason for task in tenant.tasks(run.pull)] == ["stale_head"]


def test_a_push_between_submission_and_publication_publishes_nothing(attach, tenant, repository):
    run = attach()
    repository.commit({"app.txt": "newer\n"})
    tenant.sandbox.inject(Fault("GET", "/reviews$", Effect.HOLD))
    with ThreadPoolExecutor(1) as thread, snapshot(repository.path) as change:
        submitting = thread.submit(run.submit, {})
        tenant.sandbox.wait_until_held()
        tenant.sandbox.push(run.pull, change, deliver=False)
        tenant.sandbox.release()
    assert (submitting.result().status, submitting.result().code) == (
        receipt_pb2.PUBLICATION_STATUS_CANCELLED,
        "stale_head",
    )
    assert run.published().comments == run.published().reviews == []


def test_a_token_is_stored_hashed_and_ends_when_replaced_or_with_its_run(attach, tenant, platform):
    run = attach()
    stored = sql(platform.status().postgres.url, "SELECT a::text FROM github_publisher.attachments a")
    assert run.token[4:68] not in str(stored)
    with pytest.raises(wakeline.FailedPrecondition, match="another run"):
        tenant.attach(run.task, "rival")

    renewed = tenant.client(tenant.attach(run.task)).publisher
    with pytest.raises(wakeline.Unauthenticated):
        run.begin()
    renewed.ReadPullRequest(pb.ReadPullRequestRequest())

    end = pb.EndRunRequest(
        task_id=run.task.task_id, run_id=f"run-{run.task.task_id}", termination="TERMINATION_COMPLETED"
    )
    assert tenant.operator.publisher.EndRun(end).task.reason == "no_assessment"
    with pytest.raises(wakeline.Unauthenticated):
        renewed.ReadPullRequest(pb.ReadPullRequestRequest())
    with pytest.raises(wakeline.FailedPrecondition):
        tenant.attach(run.task)
    eventually(lambda: [check.conclusion for check in run.published().checks] == ["action_required"])


def test_an_attachment_that_expires_fails_its_task(attach, tenant, platform):
    run = attach()
    for table, column in [("attachments", "expire_time"), ("work", "due_time")]:
        expire = f"UPDATE github_publisher.{table} SET {column} = now() WHERE tenant_id = $1"
        sql(platform.status().postgres.url, expire, tenant.name)
    with pytest.raises(wakeline.Unauthenticated):
        run.begin()
    assert tenant.task(run.pull, task_pb2.TASK_STATUS_FAILED).reason == "attachment_expired"


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_the_official_mcp_client_completes_a_review(attach, platform, tenant, mode):
    run, url = attach(), f"{platform.status().services['github-publisher'].http}/mcp"
    async with (
        httpx2.AsyncClient(headers={"authorization": f"Bearer {run.token}"}, trust_env=False, timeout=60) as http,
        mcp.Client(streamable_http_client(url, http_client=http), mode=mode) as client,
    ):

        async def call(name, **arguments):
            result = await client.call_tool(name, arguments)
            answer = json.loads(result.content[0].text)
            assert bool(result.is_error) == ("error" in answer)
            return answer

        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert set(tools) == {
            "read_pull_request",
            "read_file",
            "search_repository",
            "list_folder",
            "begin_review",
            "submit_review",
            "comment",
            "update_comment",
        }
        assert tools["read_file"].input_schema["properties"]["side"]["enum"] == ["head", "base"]

        files = await call("read_pull_request", section="files", page_token=None)
        assert [file["path"] for file in files["files"]] == ["app.txt"]
        for arguments in [
            {},
            {"path": 7},
            {"path": "a", "side": "left"},
            {"file": "a"},
            {"path": "a", "start_line": 2**40},
        ]:
            assert (await call("read_file", **arguments))["error"]["reason"] == "INVALID_ARGUMENT"
        answer = await call("submit_review", head_sha=files["head_sha"], assessment={"score": 0, "summary": "No."})
        assert (answer["receipt"]["status"], answer["receipt"]["conclusion"]) == ("published", "action_required")

        for token in ("", "Bearer wlr_0", f"Bearer {tenant.token('admin', 'operator')}"):
            assert (await http.post(url, json={}, headers={"authorization": token})).status_code == 401
