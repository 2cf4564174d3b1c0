"""A replay's token: it reads what a past review read, stores an assessment, and can publish nothing."""

import json
import time
import uuid
from types import SimpleNamespace

import pytest

import wakeline
from tests.erasure.create_and_find_user_data import rows
from tests.support.cli_runner import Shell
from tests.support.git_repositories import LINES
from tests.support.sql import sql
from tests.support.tenant import AUTHOR, CONNECTION
from tests.support.waiting import eventually
from wakeline.publisher.v1 import admin_pb2
from wakeline.publisher.v1 import service_pb2 as pb
from wakeline_sandbox.changes import snapshot
from wakeline_sandbox.client import Effect, Fault

FINDING = {"key": "k", "path": "app.txt", "line": 10, "severity": 2, "category": 1, "body": "Still wrong."}


def replay(tenant, source, client=None, **request):
    """Attaches a replay of the run that the `attach` fixture gave `source`, as the pull request's author."""
    request = {"run_id": uuid.uuid4().hex, "source_run_id": f"run-{source.task.task_id}"} | request
    attached = (client or tenant.member()).publisher.AttachReplay(pb.AttachReplayRequest(**request))
    tools = tenant.client(attached.run_token).publisher if attached.run_token else None

    def submit(*findings):
        assessment = {"score": 3, "summary": "Again.", "findings": [FINDING | each for each in findings]}
        return tools.SubmitReview(pb.SubmitReviewRequest(head_sha=attached.task.head_sha, assessment=assessment))

    return SimpleNamespace(run_id=request["run_id"], task=attached.task, tools=tools, submit=submit)


def context(run):
    return list(run.tools.ReadReviewContext(pb.ReadReviewContextRequest()))


def section(run, name):
    return run.tools.ReadPullRequest(pb.ReadPullRequestRequest(section=f"SECTION_{name}"))


def review_of(client, run):
    return client.publisher.GetReplayedReview(pb.GetReplayedReviewRequest(run_id=run.run_id)).review


def push(tenant, repository, pull, files, **how):
    repository.commit(files)
    with snapshot(repository.path) as change:
        return tenant.sandbox.push(pull, change, **how)


def execute(tenant, statement):
    return sql(tenant.platform.status().postgres.url, statement, tenant.name)


def test_a_replay_reads_what_its_source_read_whatever_happened_since(tenant, attach, repository):
    sandbox, first = tenant.sandbox, attach(instructions="Mind the numbers.")
    sandbox.comment(first.pull, "An early remark.")
    first.submit({"key": "earlier", "body": "An earlier finding."})
    pull = push(tenant, repository, first.pull, {"new.txt": "as reviewed\n"})
    source = SimpleNamespace(task=tenant.task(pull))
    source.tools = tenant.client(tenant.attach(source.task)).publisher
    # GitHub dates comments in whole seconds.
    written = int(time.time())
    eventually(lambda: time.time() >= written + 1)
    names = ("METADATA", "FILES", "CHANGES", "COMMENTS", "REVIEWS")
    seen = context(source), [section(source, name) for name in names]
    assert all(text in str(seen) for text in ("An earlier finding.", "An early remark.", "Mind the numbers."))

    assessment = {"score": 3, "summary": "The answer.", "findings": [FINDING | {"key": "answer"}]}
    source.tools.SubmitReview(pb.SubmitReviewRequest(head_sha=pull.head_sha, assessment=assessment))
    sandbox.comment(pull, "A later remark.")
    sandbox.edit_title(pull, "A later title")
    repository.git("reset", "--hard", "main")
    pull = push(tenant, repository, pull, {"new.txt": "fixed\n"}, force=True)
    repository.git("switch", "main")
    repository.commit({"AGENTS.md": "A later rule.\n"})
    with snapshot(repository.path, base="HEAD~1") as later_base:
        sandbox.move_base(pull, later_base)
    tenant.delivery(sandbox.close_issue(pull))

    again = replay(tenant, source)
    assert context(again) == seen[0]
    for name, original in zip(names, seen[1], strict=True):
        assert str(section(again, name)) == str(original)
    assert (again.task.task_id, "Mind the numbers." in again.task.prompt) == ("", True)
    assert again.tools.ReadFile(pb.ReadFileRequest(path="new.txt")).content == "as reviewed\n"
    assert again.tools.ReadFile(pb.ReadFileRequest(path="app.txt", side="SIDE_BASE")).content == LINES
    assert again.tools.SearchRepository(pb.SearchRepositoryRequest(pattern="as reviewed")).matches


def test_a_replay_writes_nothing_to_github_and_changes_no_task(tenant, attach):
    source = attach(allow_approve=True, tools={"submit_review": "TOOL_RULE_REQUIRE_APPROVAL"})
    context(source)
    before, since = rows(tenant), tenant.sandbox.requests()[-1].sequence
    head_sha = source.pull.head_sha

    # Even under the id of the task's own run, which is still under way.
    again = replay(tenant, source, run_id=f"run-{source.task.task_id}")
    context(again)
    for method, request in {
        "BeginReview": pb.BeginReviewRequest(head_sha=head_sha),
        "Comment": pb.CommentRequest(key="k", body="Hello."),
        "UpdateComment": pb.UpdateCommentRequest(key="k", comment_key="k", body="Hello."),
        "SubmitFormalReview": pb.SubmitFormalReviewRequest(key="k", head_sha=head_sha, decision=1, body="Good."),
    }.items():
        with pytest.raises(wakeline.PermissionDenied, match="A replay publishes nothing"):
            getattr(again.tools, method)(request)
    with pytest.raises(wakeline.InvalidArgument, match="findings"):
        again.submit({"quote": "not in the file"})
    findings = {"line": 3, "quote": "fifty"}, {"key": "minor", "severity": 1}
    assert again.submit(*findings).receipt.code == again.submit(*findings).receipt.code == "replay"
    with pytest.raises(wakeline.AlreadyExists):
        again.submit()

    sent = tenant.sandbox.requests(since, installation_id=tenant.installation_id)
    minted = [each for each in sent if each.method != "GET"]
    assert all(each.path.endswith("/access_tokens") for each in minted)
    assert {level for each in minted for level in json.loads(each.request_body)["permissions"].values()} == {"read"}
    changed = {name for name, held in rows(tenant).items() if held != before[name] and "publisher" in name}
    assert changed - {"github_publisher.outbox"} == {"github_publisher.replays", "github_publisher.work"}
    review = review_of(tenant.member(), again)
    assert [finding.line for finding in review.assessment.findings] == [50, 10]
    assert (set(review.excerpts), list(review.withheld)) == ({"k", "minor"}, ["minor"])
    assert head_sha in review.assessment.findings[0].permalink
    assert source.submit({}).code == "awaiting_approval"


def test_each_read_needs_the_askers_present_right(tenant, attach):
    source, admin, account = attach(), tenant.operator.github_admin, tenant.sandbox.app().author
    context(source)
    again, for_them = replay(tenant, source), replay(tenant, source, tenant.operator, owner=AUTHOR)
    with pytest.raises(wakeline.NotFound):
        replay(tenant, source, tenant.member("colleague"))

    tenant.sandbox.set_permission(tenant.installation_id, account.login, "none")
    for run_id in ("new", for_them.run_id):
        with pytest.raises(wakeline.FailedPrecondition, match="can read the repository"):
            replay(tenant, source, run_id=run_id)
    admin.UnlinkAccount(admin_pb2.UnlinkAccountRequest(connection_id=CONNECTION, github_account_id=account.id))
    with pytest.raises(wakeline.FailedPrecondition, match="can read the repository"):
        context(again)

    connection = admin.GetConnection(admin_pb2.GetConnectionRequest(connection_id=CONNECTION)).connection
    connection.settings.reviewers[0].policy.ignored_paths.append("app.txt")
    connection.settings.reviewers[0].policy.tools["search_repository"] = 3
    update = admin_pb2.UpdateConnectionRequest(
        connection_id=CONNECTION, etag=connection.etag, settings=connection.settings
    )
    admin.UpdateConnection(update)
    assert "fifty" not in str(context(for_them))
    with pytest.raises(wakeline.PermissionDenied, match="approval"):
        for_them.tools.SearchRepository(pb.SearchRepositoryRequest(pattern="same"))
    assert not admin.ListApprovals(admin_pb2.ListApprovalsRequest()).approvals


@pytest.mark.slow
def test_a_change_that_is_too_large_to_compare_is_replayed_from_its_recorded_diff(tenant, attach, repository):
    repository.commit({f"many/{number}.txt": f"{number}\n" for number in range(310)})
    source = attach()
    seen = context(source)
    push(tenant, repository, source.pull, {"many/0.txt": "later\n", "more.txt": "later\n"})
    assert context(replay(tenant, source)) == seen

    execute(tenant, "UPDATE github_publisher.review_inputs SET files = NULL WHERE tenant_id = $1")
    with pytest.raises(wakeline.FailedPrecondition, match="too large for GitHub to compare"):
        replay(tenant, source)


def test_a_review_with_no_recorded_inputs_is_replayed_without_what_may_have_changed(tenant, attach):
    source = attach()
    seen = context(source)
    source.submit({})
    tenant.sandbox.edit_title(source.pull, "A later title")
    # As release 0.1.0 stored it.
    execute(tenant, "DELETE FROM github_publisher.review_inputs WHERE tenant_id = $1")
    execute(tenant, "UPDATE github_publisher.tasks SET base_sha = '', base_ref = '' WHERE tenant_id = $1")

    first, *files = context(replay(tenant, source))
    assert files == seen[1:]
    assert (first.overview.pull_request.title, first.overview.previous_head_sha) == ("", "")
    assert "not recorded" in first.overview.gaps[0]


def test_commits_that_are_gone_are_named_as_the_reason(tenant, attach):
    source = attach()
    context(source)
    assert replay(tenant, source, validate_only=True).tools is None
    gone = Fault("GET", "/compare/", Effect.REFUSE, times=None, status=404, installation_id=tenant.installation_id)
    tenant.sandbox.inject(gone)
    with pytest.raises(wakeline.FailedPrecondition) as refused:
        replay(tenant, source)
    assert refused.value.reason == "COMMITS_GONE"
    assert not rows(tenant)["github_publisher.replays"]


@pytest.mark.slow
def test_an_expired_replay_keeps_only_its_review_which_is_erased_with_the_source(tenant, attach, tmp_path):
    source = attach()
    context(source)
    submitted, abandoned = (replay(tenant, source, tenant.operator) for _ in range(2))
    submitted.submit({})
    execute(tenant, "UPDATE github_publisher.replays SET expire_time = now() WHERE tenant_id = $1")
    execute(tenant, "UPDATE github_publisher.work SET due_time = now() WHERE tenant_id = $1 AND kind = 'replay_expiry'")
    left = "SELECT run_id, inputs FROM github_publisher.replays WHERE tenant_id = $1"
    eventually(lambda: [tuple(row) for row in execute(tenant, left)] == [(submitted.run_id, None)])
    with pytest.raises(wakeline.Unauthenticated):
        context(abandoned)
    assert review_of(tenant.operator, submitted).assessment.summary == "Again."

    Shell.of(tenant).json("erase", "user", AUTHOR, "--yes", "--record", tmp_path / "erasures.jsonl")
    stored = rows(tenant)
    assert stored["github_publisher.replays"] | stored["github_publisher.review_inputs"] == set()
