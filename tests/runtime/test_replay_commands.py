"""Replays through the command line and the Python client."""

import json
import re
import signal
from pathlib import Path

import pytest

import wakeline
from tests.support.cli_runner import Shell
from tests.support.launch_executions import Held, in_order, restart_runtime
from tests.support.local_platform import WAKELINE
from tests.support.postgres_and_rabbitmq import run_apart
from tests.support.scripted_model import Fail, Say
from tests.support.tenant import AUTHOR
from tests.support.waiting import eventually
from wakeline._comparison.thresholds import MEASURES


@pytest.fixture
def shell(tenant):
    return Shell.of(tenant, AUTHOR, "member")


def ended_runs(agents, count):
    return [agents.run(each.run_id).run_id for each in [agents.launch(f"Question {n}.") for n in range(count)]]


def refunding(amount):
    calls = [("desk__look", {"text": "order"}), ("desk__post", {"text": amount})]
    return in_order(Say(calls=calls), Say(f"I refunded {amount} euros.", usage=(1000, 10)))


def test_a_run_is_replayed_and_shown_beside_its_original(agents, model, desk, shell):
    model.answer = refunding("50")
    (source,) = ended_runs(agents, 1)
    agents.client.add_feedback(source, "helpful", False, comment="Too much.")
    model.answer = refunding("20")

    asked = shell.run("replay --profile clerk --id first", source[:12], stdin=b"y\n", on_terminal=True, NO_COLOR="1")

    assert re.match(r"Replaying 1 run on chat_completions:scripted costs about \$0\.00\d+\. Go on\?", asked.stderr)
    shown = " ".join(asked.stdout.split())
    for part in (
        "Original I refunded [-50-] euros. New I refunded {+20+} euros.",
        'same desk__look {"text": "order"}',
        'missing desk__post {"text": "50"}',
        'diverged, refused desk__post {"text": "20"}',
        "helpful=false on the run, from author Too much.",
        "Unhelpful answers 1 of 1 changed",
    ):
        assert part in shown
    assert (asked.returncode, sorted(desk.calls)) == (0, ["look", "post"])
    (run,) = shell.json("replays show first")["runs"]
    assert shell.json("runs compare", run["run_id"]) == run["comparison"]
    assert re.search(rf"Replay +first\n +Repeats +{source}", shell("runs show", run["run_id"]))
    assert shell.json("runs compare", source, "--original", source)["answer"] == "same"
    assert "name the original" in shell.fails(2, "runs compare", source)
    assert "1 of 1 runs had a divergence" in shell.fails(6, "replays show first --fail-on diverged")
    assert shell.json("replays watch first --fail-on kept-unhelpful")["passed"]


def test_runs_are_chosen_by_filters_or_by_a_set_and_replays_are_listed_and_deleted(agents, tenant, shell):
    sources = ended_runs(agents, 3)
    for run_id in sources[:2]:
        agents.client.add_feedback(run_id, "helpful", False)
    shell("sets create one")
    shell("sets add one", sources[2])

    def replayed(choice):
        return {run["source_run_id"] for run in shell.json(f"replay --profile clerk --yes {choice}")["runs"]}

    assert replayed("--feedback helpful=false --since 7d --id filtered") == set(sources[:2])
    assert replayed("--set one") == {sources[2]}
    assert len(replayed("--last 2")) == 2
    assert shell("replays show filt").count(" not helpful ") == 2
    colleague = Shell.of(tenant, "colleague", "member")
    assert colleague.json("replays") == {"replays": []}
    for command in ("replays show filtered", "replays cancel filtered", f"replay --profile clerk --yes {sources[0]}"):
        colleague.fails(3, command)
    shell("replays delete filtered")
    assert len(shell.json("replays --status completed")["replays"]) == 2


def test_nothing_starts_without_consent_or_with_bad_input(agents, shell):
    (source,) = ended_runs(agents, 1)
    for exit_code, arguments, message in (
        (2, source, "Add --yes to go on."),
        (2, "--yes", "Choose the runs in one way"),
        (2, f"--yes {source} --model other", "give --new-model"),
        (3, "--yes --model other", "No run matches. --model filters"),
        (3, "--yes --set missing", "set"),
        (2, f"--yes {source} --max-cost free", "--max-cost takes"),
        (2, f"--yes {source} --max-cost 1 --new-model responses:scripted", "has no price"),
        (2, f"--yes {source} --fail-on worse", "The measures are"),
        (2, f"--yes {source} --detach --fail-on diverged", "replays watch"),
    ):
        assert message in shell.fails(exit_code, f"replay --profile clerk {arguments}")
    declined = shell.run("replay --profile clerk", source, stdin=b"n\n", on_terminal=True)
    assert (declined.returncode, shell.json("replays")) == (1, {"replays": []})


def test_a_failed_or_skipped_run_and_an_unknown_cost_do_not_pass(agents, model, shell):
    model.answer = lambda request: Say("Done.", usage=(100_000, 1000))
    sources = ended_runs(agents, 2)
    replay = f"replay --profile clerk --yes {' '.join(sources)}"

    assert shell.fails(1, f"{replay} --max-cost 0.05 --id limited") == "1 of 2 runs were not compared."
    assert re.search(r"skipped +The replay reached its cost limit\.", shell("replays show limited"))
    assert "1 of 2 runs were not compared" in shell.fails(6, "replays show limited --fail-on changed-answers")
    shell("replays show limited --fail-on changed-answers --fail-on uncompared>1")

    unpriced = shell.run(f"{replay} --new-model responses:scripted --fail-on extra-cost>100% --json")
    assert "has an unknown cost" in unpriced.stderr
    assert (unpriced.returncode, json.loads(unpriced.stdout)["passed"]) == (6, False)

    model.answer = lambda request: Fail(400)
    assert "no run was compared" in shell.fails(6, f"{replay} --fail-on changed-answers")


def test_the_asyncio_client_compares_long_answers_and_arguments_whole(agents, model, tenant):
    def ending_with(word):
        return in_order(Say(calls=[("desk__look", {"text": "x" * 5000 + word})]), Say("Well. " * 1000 + word))

    async def replay():
        async with wakeline.AsyncClient(home=tenant.platform.home, token=tenant.token(AUTHOR)) as client:
            assert (await client.estimate_replay(source, "clerk")).run_count == 1
            started = await client.start_replay(source, "clerk", max_cost=1e-1)
            *_, ended = [each async for each in client.watch_replay(started.replay_id)]
            assert [each async for each in client.list_replays()] == [await client.cancel_replay(ended.replay_id)]
            comparison = await client.compare_replay(ended.replay_id)
            await client.delete_replay(ended.replay_id)
            return comparison

    model.answer = ending_with("Yes")
    (source,) = ended_runs(agents, 1)
    model.answer = ending_with("No")
    (run,) = run_apart(replay()).runs
    assert run.comparison.answer_changes[-1] == (" Yes", " No")
    assert [pair.change for pair in run.comparison.tool_calls] == ["missing", "new"]
    assert list(agents.client.list_replays()) == []


def test_a_detached_replay_is_cancelled(agents, model, shell):
    sources = ended_runs(agents, 2)
    model.answer = held = Held()
    shell("replay --profile clerk --yes --detach --concurrency 1 --id slow", *sources)
    eventually(lambda: held.waiting)
    assert "has not ended" in shell.fails(6, "replays show slow --fail-on diverged")
    assert shell("replays cancel slow") == "Replay slow: stopped, with 0 of 2 runs completed, 1 failed, 1 skipped.\n"
    held.release.set()


@pytest.mark.slow
def test_a_replay_is_left_with_ctrl_c_picked_up_and_followed_through_a_restart(agents, model, tenant, shell):
    sources = ended_runs(agents, 2)
    model.answer = held = Held()
    platform, env = tenant.platform, {"WAKELINE_TOKEN": tenant.token(AUTHOR)}
    with platform.background(WAKELINE, "replay", "--profile=clerk", "--yes", "--id=long", *sources, env=env) as first:
        eventually(lambda: held.waiting, timeout=60)
        first.send_signal(signal.SIGINT)
        assert "replays watch long" in first.communicate(timeout=60)[1]
        assert first.returncode == 130
    with platform.background(WAKELINE, "replays", "watch", "long", "--fail-on=changed-answers", env=env) as second:
        assert "0 of 2 runs completed" in second.stderr.readline()
        platform.kill("trajectory")
        restart_runtime(platform)
        held.release.set()
        printed, errors = second.communicate(timeout=120)
    assert (second.returncode, "2 of 2 runs" in printed) == (0, True), errors


def test_the_help_and_the_manual_name_every_measure(shell):
    manual = (Path(__file__).parents[2] / "docs/replay.md").read_text()
    assert [name for name in MEASURES if name not in shell("replay --help") or f"`{name}`" not in manual] == []
