"""Replays of reviews, from the API down to the sandbox's GitHub."""

import shutil
from dataclasses import replace

import pytest

import wakeline
from tests.erasure.create_and_find_user_data import found, rows
from tests.runtime.review_scripts import (
    BROKEN_CALLER,
    IN_DIFF,
    NEW_PARAMETER,
    assessment_of,
    change,
    children_of,
    modules,
    shown_paths,
    submit,
)
from tests.support.cli_runner import Shell
from tests.support.git_repositories import Repository
from tests.support.launch_executions import Agents, Held, in_order, restart_runtime
from tests.support.replays import Replays, status
from tests.support.scripted_model import Say
from tests.support.tenant import AUTHOR, CONNECTION
from tests.support.waiting import eventually
from wakeline.history.v1.service_pb2 import DeleteSessionRequest
from wakeline.publisher.v1.admin_pb2 import UnlinkAccountRequest
from wakeline.publisher.v1.service_pb2 import GetReplayedReviewRequest
from wakeline_cli.github import connections
from wakeline_sandbox.changes import snapshot
from wakeline_sandbox.client import Effect, Fault

UPHELD = Say(calls=[("submit_verdicts", {"verdicts": [{"key": IN_DIFF["key"], "reason": "I looked.", "holds": True}]})])


def reviewed(tenant, folder, profile="critic", files=NEW_PARAMETER, **policy):
    pull = tenant.connect(profile, **policy).open(change(folder, files), body="Totals get a tax.")
    task = tenant.completed(pull)
    tenant.run(task)
    return pull, task


def review_of(client, replayed):
    assert status(replayed) == "completed", replayed
    return eventually(lambda: client.explain.run(replayed.run_id, steps=False).review)


def writes(tenant, since, installation_id=None):
    sent = tenant.sandbox.requests(since, installation_id=installation_id or tenant.installation_id)
    return [each for each in sent if each.method != "GET" and not each.path.endswith("/access_tokens")]


def test_a_replay_is_sent_what_its_source_was_and_publishes_nothing(tenant, model, tmp_path):
    model.answer = in_order(submit(IN_DIFF))
    pull, task = reviewed(tenant, tmp_path, instructions="Mind the callers.")
    Repository(tmp_path).commit({"shop/cart.py": "fixed = True\n"})
    with snapshot(tmp_path) as later:
        tenant.sandbox.push(pull, later, deliver=False)
    tenant.sandbox.edit_title(pull, "The caller was broken")
    tenant.delivery(tenant.sandbox.close_issue(pull))
    tasks, since, member = tenant.tasks(pull), tenant.sandbox.requests()[-1].sequence, tenant.member()

    read = Say(calls=[("read_file", {"path": "shop/cart.py"})])
    model.answer = in_order(
        read, submit(BROKEN_CALLER | {"quote": "fixed = True"}), submit(BROKEN_CALLER | {"body": "A marker."})
    )
    (replayed,) = Replays(member).replay(task.run_id, profile="critic")

    assert [finding.key for finding in review_of(member, replayed).assessment.findings] == ["missing-tax"]
    original, first, second, third = model.requests
    assert first.user_texts == original.user_texts
    assert all(text in first.user_texts[0] for text in ("Totals get a tax.", "Mind the callers."))
    assert "return total(cart.items)" in str(second.tool_results)
    assert "Refused" in str(third.tool_results)
    assert (replayed.recorded_calls, replayed.divergence_count) == (0, 0)
    assert (writes(tenant, since), tenant.tasks(pull)) == ([], tasks)
    shell = Shell.of(tenant)
    assert all(text in shell("why", replayed.run_id) for text in ("A marker.", "Not published"))
    assert shell.json("why", replayed.run_id, "--finding", "missing-tax")["run_id"] == replayed.run_id
    with pytest.raises(wakeline.NotFound):
        tenant.member("colleague").publisher.GetReplayedReview(GetReplayedReviewRequest(run_id=replayed.run_id))

    shell.json("runs", "delete", task.run_id)
    eventually(lambda: not {place for place in found(tenant, "A marker.") if "publisher" in place})
    assert not rows(tenant)["github_publisher.review_inputs"]


def test_a_review_that_cannot_be_read_is_skipped_with_the_reason_and_costs_nothing(tenant, model, tmp_path):
    model.answer = in_order(submit())
    _, task = reviewed(tenant, tmp_path)

    def why_skipped(client, profile="critic"):
        (replayed,) = Replays(client).replay(task.run_id, profile=profile)
        assert status(replayed) == "skipped"
        return f"{replayed.error.reason} {replayed.error.message}"

    assert "lacks the publisher's submit_review" in why_skipped(tenant.operator, "clerk")
    unlink = UnlinkAccountRequest(connection_id=CONNECTION, github_account_id=tenant.sandbox.app().author.id)
    tenant.operator.github_admin.UnlinkAccount(unlink)
    assert "AUTHORIZATION_CHANGED" in why_skipped(tenant.member(AUTHOR))
    gone = Fault("GET", "/compare/", Effect.REFUSE, times=None, status=404, installation_id=tenant.installation_id)
    tenant.sandbox.inject(gone)
    assert "COMMITS_GONE" in why_skipped(tenant.operator)
    assert len(model.requests) == 1


@pytest.mark.slow
def test_a_smaller_model_replays_a_large_review_in_groups(tenant, model, tmp_path):
    files = modules(3, lines=180)
    model.answer = lambda request: submit(
        *({"key": path, "path": path, "line": 1, "quote": "import os"} for path in shown_paths(request))
    )
    _, task = reviewed(tenant, tmp_path, files=files)
    since, member = tenant.sandbox.requests()[-1].sequence, tenant.member()
    (replayed,) = Replays(member).replay(task.run_id, profile="nearsighted")

    assessment, children = review_of(member, replayed).assessment, children_of(tenant, replayed.run_id, len(files))
    assert assessment.complete
    assert sorted(finding.origin.run_id for finding in assessment.findings) == [child.run_id for child in children]
    assert all(child.replay_id for child in children)
    assert (len(list(member.sessions())), writes(tenant, since)) == (1, [])


@pytest.mark.slow
def test_a_replay_has_its_profiles_second_pass(tenant, model, tmp_path):
    verdicts = [
        {"key": each["key"], "reason": "I looked.", "holds": each is BROKEN_CALLER} for each in (IN_DIFF, BROKEN_CALLER)
    ]
    both = submit(IN_DIFF, BROKEN_CALLER)
    judged = Say(calls=[("submit_verdicts", {"verdicts": verdicts})])
    model.answer = lambda request: judged if "submit_verdicts" in request.tool_names else both
    _, task = reviewed(tenant, tmp_path)
    (replayed,) = Replays(tenant.operator).replay(task.run_id, profile="skeptic")

    assert [finding.key for finding in review_of(tenant.operator, replayed).assessment.findings] == ["missing-tax"]
    assert len(assessment_of(tenant, task).findings) == 2


@pytest.mark.slow
def test_a_child_runs_call_that_matches_the_record_gets_the_recorded_result(tenant, model, desk, tmp_path):
    desk.looks_are_reads = True
    second_pass = in_order(Say(calls=[("desk__look", {"text": "the tax"})]), UPHELD)
    model.answer = lambda request: second_pass(request) if "submit_verdicts" in request.tool_names else submit(IN_DIFF)
    _, task = reviewed(tenant, tmp_path, "curious-skeptic")

    (replayed,) = Replays(tenant.operator).replay(task.run_id, profile="curious-skeptic")

    assert (replayed.recorded_calls, replayed.matched_calls, replayed.divergence_count) == (1, 1, 0)
    assert (desk.calls, model.requests[-1].tool_results) == (["look"], ["look the tax"])


@pytest.mark.slow
def test_deleting_a_child_runs_session_erases_the_replays_that_copied_its_results(tenant, model, desk, tmp_path):
    desk.looks_are_reads = True
    second_pass = in_order(Say(calls=[("desk__look", {"text": "the tax"})]), UPHELD)
    model.answer = lambda request: second_pass(request) if "submit_verdicts" in request.tool_names else submit(IN_DIFF)
    _, task = reviewed(tenant, tmp_path, "curious-skeptic")
    (child,) = children_of(tenant, task.run_id, 1)
    Replays(tenant.operator).replay(task.run_id, profile="curious-skeptic")
    assert found(tenant, "look the tax")

    tenant.operator.history.DeleteSession(DeleteSessionRequest(session_id=child.session_id))

    eventually(lambda: not found(tenant, "look the tax"), timeout=30)


@pytest.mark.slow
def test_a_review_that_the_cost_limit_cuts_short_does_not_pass_for_the_profiles_own(tenant, model, tmp_path):
    dear = replace(submit(IN_DIFF), usage=(100_000, 1000))
    model.answer = lambda request: UPHELD if "submit_verdicts" in request.tool_names else dear
    _, task = reviewed(tenant, tmp_path)
    replays = Replays(tenant.operator)

    replay = replays.ended(replays.create(task.run_id, profile="skeptic", max_cost="0.1"))

    (replayed,) = replays.runs(replay)
    assert (replay.error.reason, status(replayed), replayed.error.reason) == ("COST_LIMIT", "failed", "COST_LIMIT")


@pytest.mark.slow
def test_a_review_of_a_working_tree_is_replayed_from_the_command_line_after_the_folder_is_gone(tenant, tmp_path):
    folder, shell = tmp_path / "shop", Shell.of(tenant)
    repository = Repository(folder)
    repository.commit({"app.py": "total = 1\n"})
    repository.write({"app.py": "total = 1\nprint(undefined)\n"})
    first = shell.json("review --working-tree", folder)
    repository.write({"app.py": "total = 2\n"})
    shell.json("review --working-tree", folder)
    shutil.rmtree(folder)
    since = tenant.sandbox.requests()[-1].sequence

    replayed = shell.json("replay --profile reviewer --yes --fail-on lost-findings", first["run_id"])

    (run,) = replayed["runs"]
    again = tenant.operator.explain.run(run["run_id"], steps=False).review.assessment
    assert [(each["path"], each["line"]) for each in first["findings"]] == [("app.py", 2)]
    assert [(each.path, each.line) for each in again.findings] == [("app.py", 2)]
    installation_id = connections.get(tenant.operator, connections.SANDBOX_CONNECTION).settings.installation_id
    assert writes(tenant, since, installation_id) == []


@pytest.mark.slow
def test_a_merged_pull_request_is_replayed_against_its_base_at_the_time(tenant, model, tmp_path):
    model.answer = in_order(submit(IN_DIFF))
    pull, task = reviewed(tenant, tmp_path)
    Repository(tmp_path).commit({"shop/cart.py": "fixed = True\n"})
    with snapshot(tmp_path) as with_the_change:
        tenant.sandbox.move_base(pull, with_the_change)
    tenant.delivery(tenant.sandbox.close_issue(pull))
    since = tenant.sandbox.requests()[-1].sequence
    read = Say(calls=[("read_file", {"path": "shop/prices.py", "side": "base"})])
    model.answer = in_order(read, submit(IN_DIFF))

    (replayed,) = Replays(tenant.member()).replay(task.run_id, profile="critic")

    assert [finding.key for finding in review_of(tenant.member(), replayed).assessment.findings] == ["tax-rate"]
    original, first, second = model.requests
    assert (first.user_texts, writes(tenant, since)) == (original.user_texts, [])
    assert "def total(items):" in str(second.tool_results)


@pytest.mark.slow
def test_an_imported_review_is_replayed_through_a_connection_to_its_repository(tenant, model, tmp_path):
    """This is how a review of the GitHub Action arrives."""
    model.answer = in_order(submit(IN_DIFF))
    pull, task = reviewed(tenant, tmp_path / "shop")
    shell, record = Shell.of(tenant), tmp_path / "record.jsonl"
    exported = shell("runs export --record", task.run_id)
    session_id = tenant.run(task).session_id
    record.write_text(exported.replace(task.run_id, "from-the-action").replace(session_id, "its-session"))
    shell("runs", "import", record)
    tenant.sandbox.edit_title(pull, "The caller was broken")

    since, model.answer = tenant.sandbox.requests()[-1].sequence, in_order(submit(BROKEN_CALLER))
    (replayed,) = Replays(tenant.operator).replay("from-the-action", profile="critic")
    assert [finding.key for finding in review_of(tenant.operator, replayed).assessment.findings] == ["missing-tax"]
    assert (model.requests[1].user_texts, writes(tenant, since)) == (model.requests[0].user_texts, [])

    tenant.sandbox.remove_repository(pull.repository_id)
    (skipped,) = Replays(tenant.operator).replay("from-the-action", profile="critic")
    assert (status(skipped), skipped.error.reason) == ("skipped", "REPOSITORY_NOT_FOUND")


@pytest.mark.slow
def test_a_reply_to_a_finding_is_hidden_from_the_replay_and_its_own_run_is_skipped(tenant, model, tmp_path):
    answer = Say(calls=[("comment", {"body": "Agreed."})])
    model.answer = lambda request: answer if "comment" in request.tool_names else submit(IN_DIFF)
    pull, task = reviewed(tenant, tmp_path)
    (thread,) = [
        each.github_id for receipt in tenant.run(task).receipts for each in receipt.objects if each.finding_key
    ]
    tenant.sandbox.reply(pull, thread, "This is a false alarm.", deliver=True)
    answered = eventually(lambda: (now := tenant.completed(pull)).run_id != task.run_id and now)
    Agents(tenant.operator).run(answered.run_id)

    replayed, skipped = Replays(tenant.operator).replay(task.run_id, answered.run_id, profile="critic")
    assert review_of(tenant.operator, replayed).assessment.findings
    assert model.requests[-1].user_texts == model.requests[0].user_texts
    assert (status(skipped), skipped.error.reason) == ("skipped", "REVIEW_NOT_REPLAYABLE")


@pytest.mark.slow
def test_a_replay_checks_out_the_original_commit_and_survives_a_crash(tenant, model, platform, tmp_path):
    model.answer = in_order(submit())
    pull, task = reviewed(tenant, tmp_path)
    Repository(tmp_path).commit({"shop/prices.py": "fixed = True\n"})
    with snapshot(tmp_path) as later:
        tenant.sandbox.push(pull, later, deliver=False)
    since = tenant.sandbox.requests()[-1].sequence

    tries = Say(calls=[("view_file", {"path": "shop/prices.py"})]), Say(calls=[("comment", {"key": "k", "body": "Hi"})])
    model.answer = held = Held(in_order(*tries, submit(IN_DIFF)))
    replays = Replays(tenant.member())
    replay = replays.create(task.run_id, profile="coder")
    eventually(lambda: held.waiting)
    restart_runtime(platform)
    held.release.set()

    (replayed,) = replays.runs(replays.ended(replay))
    assert review_of(tenant.member(), replayed).assessment.findings
    viewed, refused = map(str, model.requests[-1].tool_results)
    assert ("def total(items, tax)" in viewed, "no such tool" in refused, writes(tenant, since)) == (True, True, [])
