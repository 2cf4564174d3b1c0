"""Retargets, rebases, bursts of pushes and a lagging API each lead to a review of the right diff, and to no more."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest

import wakeline
from tests.console.browser import behind_a_proxy
from tests.publisher.operator_actions import approvals, decide, set_policy
from tests.support.cli_runner import Shell
from tests.support.external_agent_run import OutsideRun
from tests.support.git_repositories import LINES
from tests.support.tenant import AUTHOR
from tests.support.waiting import eventually
from wakeline.publisher.v1 import admin_pb2, audit_pb2, policy_pb2, task_pb2
from wakeline.publisher.v1 import service_pb2 as pb
from wakeline.runtime.v1.service_pb2 import ListExecutionsRequest
from wakeline_sandbox.changes import snapshot
from wakeline_sandbox.client import Effect, Fault

BOTH = ("app.txt", "child.txt")


@pytest.fixture
def stacked(tenant, repository):
    """Opens a pull request on top of the repository's change, which is its base branch."""

    def stacked(**policy):
        repository.branch("child")
        repository.commit({"child.txt": "child\n"})
        pull = tenant.connect(agent_profile="", **policy).open(snapshot(repository.path, base="change"))
        return OutsideRun(tenant, pull)

    return stacked


def retarget(run, repository, base, **options):
    with snapshot(repository.path, base=base) as change:
        return run.sandbox.retarget(run.pull, change, **options)


def update_branch(run, repository, how="rebase", theirs=None, own=None):
    """Brings other people's commits into the branch. By default they add five lines above the author's changes."""
    repository.git("switch", "main")
    base = (repository.path / "app.txt").read_text()
    repository.commit(theirs or {"app.txt": "\n" * 5 + base, "theirs.txt": base})
    repository.git("switch", "change")
    repository.git(how, "main")
    if own:
        repository.commit(own)
    with snapshot(repository.path) as change:
        return run.sandbox.push(run.pull, change, force=how == "rebase")


def conclusions(run):
    return [check.conclusion for check in run.published().checks]


def changes(run):
    return run.tools.ReadPullRequest(pb.ReadPullRequestRequest(section="SECTION_CHANGES")).files


def test_a_retarget_takes_the_old_pass_away_at_once_and_reviews_the_larger_diff(tenant, repository, stacked):
    first = stacked()
    first.publish(score=5, paths=["child.txt"])
    moved = retarget(first, repository, "main")
    eventually(lambda: conclusions(first) == ["success", None])

    second = OutsideRun(tenant, moved)
    assert (second.task.trigger, second.task.base_ref) == (policy_pb2.TRIGGER_RETARGETED, "main")
    assert [file.path for file in changes(second)] == ["app.txt"]
    second.publish({}, paths=BOTH)
    assert conclusions(first) == ["success", "failure"]
    assert ["Score 5/5" in comment.body for comment in first.published().comments] == [True, False]

    assert tenant.delivery(tenant.sandbox.edit_title(moved, "Another title")).reason == "event_not_handled"
    assert tenant.delivery(tenant.sandbox.ready_for_review(moved)).task_ids == [second.task.task_id]


def test_a_retarget_ends_the_review_of_the_old_diff_even_before_its_webhook_arrives(tenant, repository, stacked):
    first = stacked()
    first.begin()
    moved = retarget(first, repository, "main", deliver=False)
    with pytest.raises(wakeline.FailedPrecondition, match="newer head or base"):
        first.submit(score=5, paths=["child.txt"])
    tenant.sandbox.redeliver(moved.delivery_id)
    OutsideRun(tenant, moved).publish({}, paths=BOTH)
    assert conclusions(first) == ["cancelled", "failure"]


def test_a_retarget_with_a_push_is_reviewed_once(tenant, repository, stacked):
    first = stacked()
    moved = retarget(first, repository, "main", deliver=False)
    pushed = first.push(repository, {"child.txt": "more\n"})
    (task_id,) = tenant.delivery(pushed).task_ids
    tenant.sandbox.redeliver(moved.delivery_id)
    assert tenant.delivery(moved).task_ids == [task_id]


def test_a_pass_does_not_outlive_a_retarget_that_the_policy_leaves_out(tenant, repository, stacked):
    first = stacked(base_branches={"exclude": ["main"]})
    first.publish(score=5, paths=["child.txt"])
    assert tenant.delivery(retarget(first, repository, "main")).reason == "base_branch_excluded"
    eventually(lambda: conclusions(first) == ["success", "action_required"])
    assert "base branch has changed" in first.published().checks[-1].summary

    retarget(first, repository, "change")
    eventually(lambda: conclusions(first) == ["success", "action_required", "success"])
    assert tenant.tasks(first.pull)[0].carried_over.task_id == first.task.task_id


def test_a_pass_does_not_outlive_a_retarget_of_the_apps_own_pull_request(tenant, repository):
    repository.branch("child")
    repository.commit({"child.txt": "child\n"})
    app = tenant.sandbox.account(f"{tenant.sandbox.app().slug}[bot]")
    pull = tenant.connect(agent_profile="").open(snapshot(repository.path, base="change"), author=app)
    tenant.operator.publisher.RequestReview(
        pb.RequestReviewRequest(request_id="r", repository=pull.repository, number=1)
    )
    run = OutsideRun(tenant, pull)
    run.publish(score=5, paths=["child.txt"])
    assert tenant.delivery(retarget(run, repository, "main")).reason == "own_event"
    eventually(lambda: conclusions(run) == ["success", "action_required"])


def test_a_task_that_was_stored_without_its_base_is_replaced_on_a_retarget(tenant, repository, stacked):
    first = stacked()
    first.publish(score=5, paths=["child.txt"])
    first.update("tasks", "base_ref = '', base_sha = '', diff_size = ''")
    second = OutsideRun(tenant, retarget(first, repository, "main"))
    assert "app.txt" in [file.path for file in changes(second)]


@pytest.mark.parametrize("how", ["rebase", "merge"])
def test_a_verdict_is_carried_over_an_update_of_the_branch_with_its_lines_moved(tenant, repository, how):
    run = OutsideRun.on(tenant, repository)
    run.publish({"key": "new", "start_line": 9}, {"key": "old", "line": 50, "side": "SIDE_BASE"})
    for moved_by in (5, 10):
        task = tenant.completed(update_branch(run, repository, how))
        origin = task.carried_over
        assert (origin.task_id, origin.run_id, origin.head_sha) == (run.task.task_id, run.run_id, run.pull.head_sha)
        stored = tenant.member().publisher.GetPublication(pb.GetPublicationRequest(publication_id=task.publication_id))
        new, old = stored.assessment.findings
        assert (new.start_line, new.line, old.line) == (9 + moved_by, 10 + moved_by, 50 + moved_by)
        assert new.permalink.endswith(f"/{task.head_sha}/app.txt#L{new.start_line}-L{new.line}")
        assert [line.text for line in stored.excerpts["new"].lines if line.head_line == new.line] == ["ten"]

    published = run.published()
    (check,) = published.checks
    assert (check.conclusion, len(published.comments), len(published.reviews)) == ("failure", 1, 1)
    assert check.summary.startswith(f"Carried over from the review of {run.pull.head_sha}")
    assert (run.run_id in check.summary, published.replies) == (True, [])
    with pytest.raises(wakeline.FailedPrecondition):
        tenant.attach(task)


def test_the_console_and_the_command_line_say_where_a_carried_verdict_was_made(tenant, repository):
    run = OutsideRun.on(tenant, repository)
    run.publish({})
    task = tenant.completed(update_branch(run, repository))
    with behind_a_proxy(tenant, AUTHOR, "member") as console:
        page = console.get(f"/tasks/{task.task_id}").text
    assert f'href="/tasks/{run.task.task_id}"' in page
    for shown in (page, Shell.of(tenant)("reviews show", task.task_id)):
        assert f"Carried over from the review of {run.pull.head_sha[:7]}" in shown
        assert run.run_id in shown
        assert "app.txt:15" in shown


def test_carrying_over_calls_no_model_and_survives_a_lost_response(tenant, repository):
    pull = tenant.connect().open(snapshot(repository.path))
    tenant.completed(pull)
    run = SimpleNamespace(sandbox=tenant.sandbox, pull=pull, published=lambda: tenant.sandbox.published(pull))
    tenant.sandbox.inject(Fault("POST", "/check-runs$", Effect.STORE_THEN_DROP, installation_id=pull.installation_id))
    assert tenant.completed(update_branch(run, repository)).run_id == ""
    assert len(tenant.operator.runtime.ListExecutions(ListExecutionsRequest()).executions) == 1
    assert conclusions(run) == [check.conclusion for check in run.published().earlier_checks]


@pytest.mark.parametrize("how", ["rebase", "merge"])
def test_changes_since_an_update_of_the_branch_are_only_the_authors(tenant, repository, how):
    run = OutsideRun.on(tenant, repository)
    run.publish({})
    edited = "\n" * 5 + LINES.replace("line 10\n", "ten\n").replace("line 50\n", "FIFTY\n")
    (file,) = changes(OutsideRun(tenant, update_branch(run, repository, how, own={"app.txt": edited})))
    assert (file.path, file.patch.count("@@ -"), file.additions) == ("app.txt", 1, 1)
    assert file.patch.startswith("@@ -52,7 +52,7 @@")
    assert "\n+FIFTY\n" in file.patch


@pytest.mark.parametrize("cause", ["context", "policy", "incomplete"])
def test_a_verdict_that_may_not_hold_is_not_carried_over(tenant, repository, cause):
    run = OutsideRun.on(tenant, repository)
    run.publish(score=4, **({"complete": False, "paths": []} if cause == "incomplete" else {}))
    if cause == "policy":
        set_policy(tenant, instructions="Look harder.")
    theirs = {"app.txt": LINES.replace("line 12\n", "twelve\n")} if cause == "context" else None
    assert tenant.task(update_branch(run, repository, theirs=theirs)).status == task_pb2.TASK_STATUS_OPEN


TWICE = 2 * ("-\n" * 5 + "0\n" + "-\n" * 5)


@pytest.mark.parametrize(
    ("base", "reviewed", "theirs", "pushed"),
    [
        pytest.param(None, "app.txt", None, Path("app.txt"), id="a_file_becomes_a_link"),
        pytest.param(None, b"\xb0\xa1\n", None, b"\xb0\xa2\n", id="bytes_that_the_patch_cannot_show"),
        pytest.param(b"\0base", b"\0ours", b"\0theirs", b"\0ours", id="their_binary_is_overwritten"),
        pytest.param(TWICE, TWICE.replace("0", "1", 1), TWICE, "1".join(TWICE.rsplit("0", 1)), id="a_hunk_moves"),
        pytest.param(
            TWICE,
            TWICE.replace("0", "1", 1),
            "\n" + TWICE,
            "\n" + "1".join(TWICE.rsplit("0", 1)),
            id="a_hunk_moves_in_a_file_that_they_changed",
        ),
    ],
)
def test_a_change_that_the_patch_hides_is_reviewed(tenant, repository, base, reviewed, theirs, pushed):
    def start_again(in_base, in_head):
        repository.git("switch", "main")
        repository.commit({"subject": in_base})
        repository.git("switch", "--force-create", "change")
        repository.commit({"subject": in_head})

    start_again(base, reviewed)
    run = OutsideRun.on(tenant, repository)
    run.publish(score=5, paths=["subject"])
    start_again(theirs, pushed)
    again = run.push(repository, {}, force=True)
    assert tenant.task(again).status == task_pb2.TASK_STATUS_OPEN
    assert [file.path for file in changes(OutsideRun(tenant, again))] == ["subject"]


@pytest.mark.parametrize("is_revised", [False, True])
def test_a_reply_does_not_decide_whether_the_policy_is_that_of_the_review(tenant, repository, is_revised):
    run = OutsideRun.on(tenant, repository)
    run.publish({})
    if is_revised:
        set_policy(tenant, instructions="Look harder.")
    run.answered("Because.")
    assert bool(tenant.task(update_branch(run, repository)).carried_over.task_id) != is_revised


def test_a_verdict_that_needed_approval_needs_it_again_when_carried_over(tenant, repository):
    run = OutsideRun.on(tenant, repository, tools={"submit_review": "TOOL_RULE_REQUIRE_APPROVAL"})
    receipt = run.submit(score=5)
    decide(tenant, approvals(tenant)[0], "APPROVED")
    run.succeeded(receipt)
    pushed = update_branch(run, repository)
    eventually(lambda: len(approvals(tenant)) == 2)
    assert conclusions(run) == [None]
    decide(tenant, approvals(tenant)[0], "APPROVED")
    tenant.completed(pushed)
    assert conclusions(run) == ["success"]


def test_an_ordinary_push_needs_no_comparison_to_start_and_one_for_its_changes(tenant, repository):
    run = OutsideRun.on(tenant, repository)
    run.publish({})
    since = run.requests()[-1].sequence
    pushed = run.push(repository, {"new.txt": "new\n"})
    assert [file.path for file in changes(OutsideRun(tenant, pushed))] == ["new.txt"]
    assert sum(f"/compare/{run.pull.head_sha}" in each.path for each in run.requests(since)) == 1
    assert not any(each.path.endswith(f"...{run.pull.head_sha}") for each in run.requests(since))


def test_of_a_burst_of_pushes_only_the_first_and_the_last_start_an_agent(tenant, repository):
    run = OutsideRun.on(tenant, repository)
    heads = [repository.commit({"new.txt": "new\n" * count}) for count in range(1, 6)]
    with ExitStack() as stack:
        first, *rest = [stack.enter_context(snapshot(repository.path, head=head)) for head in heads]
        single = tenant.delivery(tenant.sandbox.push(run.pull, first))
        pushes = [tenant.sandbox.push(run.pull, change) for change in rest]
    *skipped, last = map(tenant.delivery, pushes)
    assert [delivery.reason for delivery in skipped] == ["newer_push"] * 3
    newest, started, _ = tenant.tasks(run.pull)
    assert (newest.head_sha, started.head_sha, started.reason) == (heads[-1], heads[0], "stale_head")

    def waited(task, delivery):
        return (task.create_time.ToDatetime() - delivery.receive_time.ToDatetime()).total_seconds()

    assert waited(started, single) < 3 <= waited(newest, last)


@pytest.mark.parametrize("change", ["push", "retarget", "label"])
def test_a_change_is_reviewed_although_the_api_shows_it_late(tenant, repository, change):
    repository.git("branch", "other", "main")
    pull = tenant.connect(agent_profile="", labels={"exclude": ["wip"]}).open(
        snapshot(repository.path), labels=["wip"] if change == "label" else []
    )
    known = tenant.delivery(pull).task_ids
    if change == "push":
        repository.commit({"new.txt": "new\n"})
    with snapshot(repository.path, base="other" if change == "retarget" else "main") as new:
        act = {"push": tenant.sandbox.push, "retarget": tenant.sandbox.retarget, "label": tenant.sandbox.remove_label}
        changed = act[change](pull, "wip" if change == "label" else new, deliver=False)
    tenant.sandbox.start_lag(pull)
    since = tenant.sandbox.requests(pull=pull)[-1].sequence
    tenant.sandbox.redeliver(changed.delivery_id)
    eventually(lambda: sum(each.path.endswith("/pulls/1") for each in tenant.sandbox.requests(since, pull=pull)) > 1)
    asked = admin_pb2.GetDeliveryRequest(delivery_id=changed.delivery_id)
    assert tenant.operator.github_admin.GetDelivery(asked).delivery.status == audit_pb2.DELIVERY_STATUS_PENDING
    tenant.sandbox.end_lag(pull)
    (task_id,) = tenant.delivery(changed).task_ids
    assert (task_id in known, tenant.tasks(pull)[0].head_sha) == (False, changed.head_sha)


def test_a_review_survives_an_answer_with_the_old_head_after_it_began(tenant, repository):
    run = OutsideRun(tenant, OutsideRun.on(tenant, repository).push(repository, {"new.txt": "new\n"}))
    tenant.sandbox.start_lag(run.pull)
    since = run.requests()[-1].sequence
    question = tenant.sandbox.comment(run.pull, f"@{tenant.sandbox.app().slug} why?", deliver=True)
    eventually(lambda: run.requests(since))
    with ThreadPoolExecutor() as threads:
        reading = threads.submit(run.files)
        eventually(lambda: sum(each.path.endswith("/pulls/1") for each in run.requests(since)) > 2)
        tenant.sandbox.end_lag(run.pull)
        assert [file.path for file in reading.result()[0].files] == ["app.txt", "new.txt"]
    tenant.delivery(question)
    run.publish({}, paths=["app.txt", "new.txt"])
