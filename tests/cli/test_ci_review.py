"""`wakeline ci review` with a runner's variables. Each job gets a new tenant, and so an empty database."""

import itertools
import json
import time
import zipfile
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest

from tests.console.browser import behind_a_proxy
from tests.support.cli_runner import Shell
from tests.support.git_repositories import Repository
from tests.support.tenant import Tenant
from tests.support.workflow_job import READ_ACCESS, WORKFLOW_RUN, WRITE_ACCESS, WorkflowJob, workflow_commands
from wakeline_cli.ci import pull_request_state
from wakeline_sandbox.changes import snapshot
from wakeline_sandbox.client import Effect, Fault

BOT = "github-actions[bot]"


@pytest.fixture
def repository(tmp_path):
    repository = Repository(tmp_path / "project")
    repository.commit({"app.py": "x = 1\n"})
    repository.branch("change")
    repository.commit({"app.py": "x = 1\nprint(first)\nprint(second)\n"})
    return repository


@pytest.fixture
def ci(tenant, repository, tmp_path):
    sandbox, numbers = tenant.sandbox, itertools.count()
    tenant.installation_id = sandbox.install()
    state = SimpleNamespace(pull=tenant.open(snapshot(repository.path), deliver=False))

    def job(**options):
        return WorkflowJob(sandbox, state.pull, tmp_path / f"job-{next(numbers)}", **options)

    def run(*arguments, of=None, exit_code=0, **variables):
        of = of or job()
        of.tenant = tenant.enter_context(Tenant(tenant.platform, sandbox))
        variables = of.variables | {"GITHUB_TOKEN": of.token} | variables
        result = Shell.of(of.tenant).run("ci review --output-folder", of.folder, *arguments, **variables)
        assert result.returncode == exit_code, result.stdout + result.stderr
        of.commands, of.log = workflow_commands(result.stdout, result.stderr), result.stderr
        return of

    def push(files, **options):
        repository.commit(files)
        with snapshot(repository.path) as change:
            state.pull = sandbox.push(state.pull, change, deliver=False, **options)

    state.job, state.run, state.push = job, run, push
    state.published = lambda: sandbox.published(state.pull)
    return state


def made_no_run(job):
    return Shell.of(job.tenant).json("runs list")["runs"] == [] and "run-id" not in job.outputs


def first_request(job):
    return json.dumps(Shell.of(job.tenant).json("why --call 1", job.outputs["run-id"])["body"])


def inline(published):
    return [comment for review in published.reviews for comment in review.comments]


def test_a_job_posts_a_review_and_its_rerun_gives_the_same_verdict_for_nothing(ci, tenant):
    first = ci.run("--fail-on", "error", exit_code=6)

    published = ci.published()
    (summary,), (check,) = published.comments, published.checks
    assert (summary.author, check.conclusion) == (BOT, "failure")
    assert [(each.path, each.line) for each in inline(published)] == [("app.py", 2), ("app.py", 3)]
    console = tenant.platform.status().services["console"].http
    for text in (summary.body, check.summary, first.summary, *(each.body for each in inline(published))):
        assert console not in text
        assert "reviews show" not in text
    assert f"/actions/runs/{WORKFLOW_RUN})" in summary.body
    assert f"wakeline why {first.outputs['run-id']}" in summary.body
    assert all(each.html_url in first.summary for each in inline(published))
    assert [(each.name, each.message) for each in first.commands] == [
        ("error", "The review has 2 findings of severity error or worse.")
    ]
    assert Shell.of(first.tenant).json("github list")["connections"] == [], "the token is erased"

    again = ci.run("--fail-on", "error", exit_code=6, GITHUB_RUN_ATTEMPT="2")
    assert ci.published() == published
    assert made_no_run(again)
    assert [again.outputs[name] for name in ("complete", "score", "findings")] == ["true", "2", "2"]
    assert json.loads(Path(again.outputs["sarif"]).read_text()) == json.loads(Path(first.outputs["sarif"]).read_text())
    assert check.html_url in again.summary
    assert made_no_run(ci.run())


@pytest.mark.parametrize(
    ("method", "path", "posted"),
    [
        ("POST", r"pulls/\d+/reviews", (0, 0)),
        ("POST", r"issues/\d+/comments", (1, 0)),
        ("PATCH", r"check-runs/\d+", (1, 1)),
    ],
    ids=["review", "summary", "check"],
)
def test_a_rerun_finishes_an_interrupted_job_without_the_model(ci, tenant, method, path, posted):
    sandbox = tenant.sandbox
    sandbox.inject(Fault(method, f"^/repos/{ci.pull.repository}/{path}$", Effect.REFUSE, times=None, status=400))
    failed = ci.run(exit_code=1)
    before = ci.published()
    assert (len(before.reviews), len(before.comments)) == posted
    assert [each.properties["line"] for each in failed.commands if "file" in each.properties] == ["2", "3"]
    assert Path(failed.outputs["record"]).exists()

    sandbox.clear_faults()
    again = ci.run("--fail-on", "error", exit_code=6)

    assert made_no_run(again)
    assert "posted what was missing" in again.summary
    after = ci.published()
    (summary,), (review,), (check,) = after.comments, after.reviews, after.checks
    assert (before.reviews, before.comments) == ([review] * posted[0], [summary] * posted[1])
    assert [(each.line, each.html_url in summary.body) for each in review.comments] == [(2, True), (3, True)]
    assert "1 file reviewed" in summary.body
    assert (check.title, check.conclusion) == ("Score 2/5", "failure")
    assert "posted what was missing" not in ci.run().summary


@pytest.mark.parametrize("contents", ["read", pytest.param("write", marks=pytest.mark.slow)])
def test_later_pushes_find_earlier_findings_and_close_each_fixed_thread_once(ci, contents):
    def review():
        return ci.run(of=ci.job(permissions=WRITE_ACCESS | {"contents": contents}))

    results = json.loads(Path(review().outputs["sarif"]).read_text())["runs"][0]["results"]
    keys = [key for result in results for key in result["partialFingerprints"].values()]
    fixed, kept = inline(ci.published())
    ci.push({"app.py": "x = 1\nprint(x)\nprint(second)\n"}, force=True)
    second = review()

    published = ci.published()
    assert inline(published) == [fixed, kept]
    assert kept.html_url in published.comments[-1].body
    assert [reply.in_reply_to_id for reply in published.replies] == [fixed.id]
    assert published.resolved_threads == ([fixed.id] if contents == "write" else [])
    assert [key in first_request(second) for key in keys] == [True, True], "the model is told of the earlier findings"

    ci.push({"other.py": "y = 1\n"})
    assert "## app.py (unchanged since your previous review)" in first_request(review())
    assert (inline(ci.published()), ci.published().replies) == ([fixed, kept], published.replies)

    if contents == "write":
        ci.push({"app.py": "x = 1\nprint(first)\nprint(second)\n"})
        review()
        assert [each.line for each in inline(ci.published())] == [2, 3, 2], "a fault that returns gets an open thread"


def test_another_workflows_comment_cannot_pass_for_a_review(ci, repository):
    ci.push({"app.py": "x = 2\n"})
    passed = ci.run("--fail-on", "error")
    (check,) = passed.github("GET", f"/commits/{ci.pull.head_sha}/check-runs").json()["check_runs"]
    copied = check["output"]["text"] + ci.published().comments[0].body
    old_head = ci.pull.head_sha
    ci.push({"app.py": "print(wrong)\n"})
    passed.github(
        "POST", f"/issues/{ci.pull.number}/comments", json={"body": copied.replace(old_head, ci.pull.head_sha)}
    )

    assert ci.run("--fail-on", "error", exit_code=6).outputs["findings"] == "1"


def test_a_read_only_token_reports_through_annotations_in_which_no_text_becomes_a_command(ci, tenant):
    hostile = "a,b:100%\n::error::forged ##[add-mask]x <img src=x>.py"
    ci.push({"app.py": "x = 1\n", hostile: "print(wrong)\n"})
    job = ci.run(of=ci.job(fork=True, permissions=READ_ACCESS, title="::error::title"))

    published = ci.published()
    assert (published.comments, published.reviews, published.checks) == ([], [], [])
    assert [(each.name, each.properties.get("file")) for each in job.commands] == [
        ("warning", None),
        ("notice", None),
        ("error", hostile),
    ]
    assert "read-only token" in job.commands[0].message
    assert "Score 2/5" in job.summary
    assert "Undefined name" in job.summary
    assert set(job.outputs) == {"complete", "score", "findings", "sarif", "run-id", "record", "artifact"}


def test_a_missing_permission_is_named_and_enterprise_server_is_promised_no_artifact(ci):
    permissions = {"contents": "read", "pull_requests": "write"}
    job = ci.run(of=ci.job(permissions=permissions), GITHUB_SERVER_URL="https://github.example")
    assert "Upload the action's `record` output" in job.summary
    assert "add `checks: write` to the workflow's permissions" in job.summary
    assert ci.published().reviews == []


@pytest.mark.parametrize(
    ("options", "variables", "reason"),
    [
        ({"fork": True, "permissions": READ_ACCESS}, {}, "run the workflow on pull_request_target"),
        ({}, {"GITHUB_ACTOR": "dependabot[bot]"}, "only Dependabot's secrets"),
        ({"fork": True, "event": "pull_request_target"}, {"MODEL_API_KEY": "made-up"}, "A maintainer can re-run"),
    ],
    ids=["fork", "dependabot", "stranger"],
)
def test_a_job_that_cannot_review_says_why_and_never_passes_a_gate(ci, options, variables, reason):
    job = ci.run("--model", "openai:m", of=ci.job(**options), **variables)
    assert [each.name for each in job.commands] == ["warning"]
    assert reason in job.commands[0].message
    assert reason in job.summary
    assert job.outputs == {"complete": "false"}

    gated = ci.run("--model", "openai:m", "--fail-on", "error", of=ci.job(**options), exit_code=6, **variables)
    assert reason in gated.commands[0].message


def test_a_maintainers_rerun_reviews_a_strangers_fork(ci):
    ci.run(of=ci.job(fork=True, event="pull_request_target"), GITHUB_RUN_ATTEMPT="2")
    assert len(inline(ci.published())) == 2


def test_a_job_for_a_replaced_commit_reviews_nothing(ci):
    late = ci.job()
    ci.push({"app.py": "x = 3\n"})
    assert "newer commit" in ci.run(of=late).summary
    assert made_no_run(late)


@pytest.mark.parametrize("is_pushed_to", [False, True])
def test_a_retargeted_pull_request_has_its_whole_new_diff_reviewed(ci, tenant, repository, is_pushed_to):
    repository.branch("stacked")
    repository.commit({"other.py": "y = 1\n"})
    ci.pull = tenant.open(snapshot(repository.path, base="change"), deliver=False)
    ci.run("--fail-on", "error")

    with snapshot(repository.path, base="main") as larger:
        ci.pull = tenant.sandbox.retarget(ci.pull, larger, deliver=False)
    if is_pushed_to:
        ci.push({"other.py": "y = 2\n"})
    job = ci.run("--fail-on", "error", exit_code=6)

    published = ci.published()
    assert [check.conclusion for check in (*published.earlier_checks, *published.checks)] == ["success", "failure"]
    assert "unchanged since your previous review" not in first_request(job)


def test_a_job_waits_while_github_still_shows_the_head_before_its_push(ci, tenant):
    before = ci.pull.head_sha
    ci.push({"app.py": "x = 3\n"})
    job = ci.job()
    job.write_event(json.loads((job.folder / "event.json").read_text()) | {"action": "synchronize", "before": before})
    tenant.sandbox.start_lag(ci.pull)

    with mock.patch.object(pull_request_state, "time", wraps=time) as clock:
        clock.sleep.side_effect = lambda _: tenant.sandbox.end_lag(ci.pull)
        assert ci.run(of=job).outputs["complete"] == "true"
    assert clock.sleep.call_count == 1


def test_a_model_failure_fails_the_job_keeps_its_record_and_leaves_the_commit_to_a_rerun(ci, tenant):
    tenant.sandbox.inject(Fault("POST", "^/v1/", Effect.REFUSE, times=None, status=401))
    failed = ci.run("--fail-on", "error", exit_code=5)

    assert ci.published().checks == []
    assert [each.name for each in failed.commands] == ["error"]
    assert "WAKELINE_HOME" not in failed.summary
    Shell.of(tenant)("runs import", failed.outputs["record"])
    assert failed.commands[0].message in Shell.of(tenant)("why", failed.outputs["run-id"])

    tenant.sandbox.clear_faults()
    assert ci.run().outputs["complete"] == "true"


def test_only_a_merge_queue_and_the_default_branch_pass_without_a_pull_request(ci):
    for event, ref, exit_code in (("merge_group", "", 0), ("push", "main", 0), ("push", "change", 2), ("fork", "", 2)):
        job = ci.job(event=event)
        job.write_event({"ref": f"refs/heads/{ref}", "repository": {"default_branch": "main"}})
        ci.run("--fail-on", "error", of=job, exit_code=exit_code)


@pytest.mark.parametrize(
    ("arguments", "variables", "complaint"),
    [
        (["--model", "openai:m"], {}, "takes the key as api-key"),
        ([], {"MODEL_API_KEY": "made-up"}, "without a model"),
        (["--policy", "drafts = true"], {}, "drafts does not apply to a job"),
        (["--policy", "ignored_path = []"], {}, "ignored_paths"),
        (["--policy", "ignored_paths = ['!']"], {}, "reviewer's policy.ignored_paths[0]"),
        (["--policy", "tools = { comment = 'require_approval' }"], {}, "no operator"),
        ([], {"WAKELINE_HOME": "/nonexistent"}, "No model was named"),
        ([], {"GITHUB_TOKEN": ""}, "GITHUB_TOKEN is not set"),
    ],
)
def test_a_workflows_mistake_is_named(ci, arguments, variables, complaint):
    assert complaint in ci.run(*arguments, exit_code=2, **variables).log


def test_the_policy_applies_and_each_reviewer_has_its_own_review(ci):
    ci.push({"notes.py": "y = 1\n"})
    ci.run("--fail-on", "error", "--reviewer", "rest", "--policy", 'ignored_paths = ["app.py"]')
    ci.run("--fail-on", "error", exit_code=6)
    assert [(each.name, each.conclusion) for each in ci.published().checks] == [
        ("Wakeline / rest", "success"),
        ("Wakeline / review", "failure"),
    ]


def test_the_record_explains_the_run_on_another_platform(ci, tenant, tmp_path):
    token = ci.job().token
    ci.push({"leak.txt": f"The model reads this: {token}\n"})
    job = ci.run(GITHUB_TOKEN=token)
    run_id, record = job.outputs["run-id"], Path(job.outputs["record"])
    assert token not in record.read_text()
    assert "The model reads this: [redacted]" in record.read_text()
    with zipfile.ZipFile(tmp_path / "artifact.zip", "w") as artifact:
        artifact.write(record, record.name)
    there, home = Shell.of(job.tenant), Shell.of(tenant)

    assert f"why {run_id}" in home("runs import", tmp_path / "artifact.zip")
    home("runs import", record)

    def explanation(shell, *arguments):
        return [line for line in shell("why", run_id, *arguments).splitlines() if line.split()[:1] != ["Labels"]]

    assert explanation(home, "--full") == [line.replace(token, "[redacted]") for line in explanation(there, "--full")]
    assert any(inline(ci.published())[0].html_url in line for line in explanation(home))
    sent, kept = (shell.json("why --call 1", run_id) for shell in (there, home))
    assert json.dumps(kept["body"]) == json.dumps(sent["body"]).replace(token, "[redacted]")
    assert (sent["exact"], kept["exact"]) == (True, False), "the redaction shows"
    key = home.json("why", run_id)["assessment"]["findings"][0]["key"]
    seen = home.json("why", run_id, "--finding", key)["lines"]
    assert [line["text"] for line in seen if line["flagged"]] == ["+2|print(first)"]
    with behind_a_proxy(tenant) as console:
        page = console.get(f"/runs/{run_id}").text
        assert [each in page for each in ("Undefined name", 'href="/tasks/', 'href="/executions/')] == [
            True,
            False,
            False,
        ]
        cause = console.get(f"/runs/{run_id}/cause", params={"finding": key}, follow_redirects=True)
        assert "This call made the finding. The model saw these lines" in cause.text
    assert "already has the run" in there.fails(1, "runs import", record)


def test_a_large_changes_record_has_its_child_runs_and_the_summary_their_cost(ci, tenant):
    lines = "".join(f"value_{number} = {number}\n" for number in range(400))
    ci.push({f"part_{number}.py": lines for number in range(40)})
    job = ci.run()
    run_id, home = job.outputs["run-id"], Shell.of(tenant)
    home("runs import", job.outputs["record"])

    there, here = (shell.json("why", run_id) for shell in (Shell.of(job.tenant), home))
    assert len(here["children"]) == len(there["children"]) > 1
    assert (here["total"], here["assessment"]) == (there["total"], there["assessment"])
    assert f"{here['total']['model_calls']} model calls" in job.summary
    for child in here["children"]:
        sent, kept = (shell.json("why --call 1", child["run_id"]) for shell in (Shell.of(job.tenant), home))
        assert (kept["exact"], kept["body"], kept["reply"]) == (True, sent["body"], sent["reply"])


def test_an_incomplete_review_fails_a_gate_in_its_job_and_in_a_rerun(ci):
    ci.push({"app.py": "x = 1\n", "huge.py": "".join(f"value_{number} = {number}\n" for number in range(300_000))})
    for _ in range(2):
        job = ci.run("--fail-on", "error", exit_code=6)
        assert (job.outputs["complete"], job.outputs["findings"]) == ("false", "0")
        assert job.commands[0].message == "The review is incomplete, and so cannot pass."
    assert [check.conclusion for check in ci.published().checks] == ["action_required"]
