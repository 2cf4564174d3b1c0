"""`wakeline executions`, `why --call`, `doctor --profile`, Ctrl-C in a review, and the clients' `events`."""

import json
import re
import signal
import threading

import pytest

import wakeline
from tests.support.cli_runner import Shell
from tests.support.executors import bubblewrap_or_skip
from tests.support.launch_executions import Held, in_order, restart_runtime, status
from tests.support.local_platform import WAKELINE
from tests.support.scripted_model import API_NAMES, Fail, Say
from tests.support.waiting import eventually
from wakeline.runtime.v1.service_pb2 import ListExecutionsRequest

LAUNCH = "executions launch --profile clerk"


@pytest.fixture
def shell(tenant, model):
    return Shell.of(tenant, "author", "member")


def test_a_conversation_from_launch_to_stop(shell, model, desk, tmp_path):
    model.answer = in_order(Say("Looking.", calls=[("desk__look", {"text": "a"})]), Say("Two\r\nRun lines."))
    first = shell(LAUNCH, "Look.", "--id", "talk", "--metadata", "team=a", "--watch").splitlines()
    assert first[1:-1] == ["  Looking.", 'Calls desk__look {"text": "a"}', "  Two", "  Run lines."]

    model.answer = lambda request: Say("Seen.")
    (tmp_path / "prompt").write_bytes("Zoë\r\nasks\r\n".encode("utf-16"))
    (tmp_path / "a.png").write_bytes(b"\x89PNG\0")
    again = ("executions resume ta --id once -w --prompt-file", tmp_path / "prompt", "--attach", tmp_path / "a.png")
    assert shell(*again) == shell(*again)
    assert "data:image/png;base64,iVBORwA=" in json.dumps(model.requests[-1].body)
    assert "Looking" not in shell("executions resume ta - --watch", stdin=b"\xef\xbb\xbfPiped.")
    assert [text for text in model.requests[-1].user_texts if text][-2:] == ["Zoë\nasks\n", "Piped."]

    assert "everything, looking" in shell.fails(2, "executions mode ta other")
    shell("executions mode ta looking")
    assert ["looking", "yes", "desk/look*"] in [row.split() for row in shell("executions mode ta").splitlines()]
    assert shell("executions stop ta --reason Enough.") == "Execution talk: stopped\n"
    shown = shell.json("executions show ta")
    assert (len(shown["run_ids"]), shown["metadata"], shown["error"]["message"]) == (3, {"team": "a"}, "Enough.")
    assert "talk" in shell("executions list --status stopped --session", shown["session_id"][:6])
    events = [json.loads(line) for line in shell("executions watch ta --json --after 2").splitlines()]
    assert [int(each["sequence"]) for each in events] == list(range(3, int(shown["last_sequence"]) + 1))
    shell.fails(1, "executions resume ta")


def test_bad_input_launches_nothing_and_a_failed_turn_fails_the_command(shell, model, tmp_path):
    (tmp_path / "empty").touch()
    (tmp_path / "large").write_bytes(b"x" * (8 << 20))
    for arguments, says in [
        ((), "Give a prompt"),
        (("-",), "The prompt is empty"),
        (("Go.", "--prompt-file", tmp_path / "empty"), "either"),
        (("--prompt-file", tmp_path / "large"), "2 MiB"),
        (("Go.", "--attach", tmp_path / "large"), "8 MiB"),
        (("Go.", "--attach", tmp_path / "missing"), "No such file"),
        (("Go.", "--ephemeral", "--workspace", "a"), "one of"),
    ]:
        assert says in shell.fails(2, LAUNCH, *arguments)
    assert re.search(r"--profile: (\S+, )*clerk, ", shell.fails(2, "executions launch Go."))
    assert shell.json("executions") == {"executions": []}
    model.answer = lambda request: Fail(401)
    shell.fails(5, LAUNCH, "Go.", "--watch")


async def test_watching_is_live_and_outlasts_deadlines_and_a_restart(platform, tenant, agents, model, shell):
    later = Held(lambda request: Say("After."))
    model.answer = lambda request: Say("Before.")
    launched = agents.launch()
    command = (WAKELINE, "executions", "watch", launched.execution_id[:8], "--follow")
    options = {"home": platform.home, "token": tenant.token("author"), "timeout": 3}
    with wakeline.Client(**options) as client, platform.background(*command, env=shell.env) as watching:
        seen = []
        following = threading.Thread(target=lambda: seen.extend(client.events(launched.execution_id)))
        following.start()
        assert [watching.stdout.readline() for _ in range(3)][1] == "  Before.\n"
        restart_runtime(platform)
        model.answer = later
        agents.resume(launched, "Again.")
        assert watching.stdout.readline().endswith(": Again.\n")
        later.release.set()
        assert watching.stdout.readline() == "  After.\n"
        agents.idle(launched)
        agents.stop(launched)
        assert (watching.stdout.read().splitlines()[-1], watching.wait(30)) == ("The execution has stopped. Enough.", 0)
        following.join(30)
    assert seen == agents.events(launched)
    async with wakeline.AsyncClient(**options | {"timeout": 60}) as client:
        assert [event async for event in client.events(launched.execution_id, after_sequence=2)] == seen[2:]


def test_a_request_for_permission_is_answered_once(shell):
    bubblewrap_or_skip()
    script = json.dumps([["ask", "edit", "Edit a.py"], ["ask", "edit", "Edit b.py"]])
    shell("executions launch --profile outsider --id asking", script)
    assert "allowed: Edit a.py" in eventually(lambda: shell.run("executions allow ask").stdout)
    assert "rejected: Edit b.py" in eventually(lambda: shell.run("executions reject ask").stdout)
    offered = [line.split()[-1] for line in shell("executions watch ask").splitlines() if "executions reject" in line]
    assert "already allowed" in shell.fails(1, "executions reject ask", offered[0][:-1] or offered[0])
    assert "No request for permission waits" in shell.fails(3, "executions allow ask")


@pytest.mark.parametrize("api", API_NAMES)
def test_why_gives_the_body_that_the_model_received(shell, agents, model, desk, api):
    model.answer = in_order(Say(calls=[("desk__look", {"text": "here"})]))
    run_id = agents.launch("Look around.", base={"model": f"{api}:scripted"}).run_id
    agents.run(run_id)
    sent = shell.json("why --call 2", run_id[:8])
    assert (sent["body"], sent["exact"]) == (model.requests[1].body, True)
    printed = shell("why --call 2", run_id)
    assert all(text in printed for text in ("Rebuilt exactly", "desk__post", "[system]", "Look around.", "look here"))


def test_doctor_has_a_profile_call_a_tool_and_says_why_it_could_not(shell, model, desk):
    def check(profile="clerk"):
        found = json.loads(shell.run("doctor --json --profile", profile).stdout)["checks"]
        return next(f"{each['status']} {each['mend']}" for each in found if each["name"] == "tool call")

    def echoing(request):
        word = request.user_texts[0].split('"')[1]
        return Say("Done.") if request.tool_results else Say(calls=[("probe__echo", {"text": word})])

    assert check().startswith("failed Give the profile a model that supports tool calls")
    model.answer = echoing
    assert check() == "ok "
    assert {tuple(request.tool_names) for request in model.requests} == {("probe__echo",)}
    model.answer = lambda request: Fail(401)
    assert "api_key_env" in check()
    assert re.search(r"Choose from (\S+, )*clerk, ", check("nobody"))


def test_ctrl_c_stops_a_review_and_closes_its_check(platform, tenant, model):
    model.answer = held = Held()
    pull = tenant.connect(agent_profile="clerk").open(deliver=False)
    with platform.background(WAKELINE, "review", pull.html_url, env=Shell.of(tenant).env) as review:
        eventually(lambda: held.waiting, timeout=60)
        review.send_signal(signal.SIGTERM)
        assert review.wait(60) == 130
        assert review.stderr.read().endswith("error: Interrupted. The review was stopped.\n")
    held.release.set()
    (execution,) = tenant.operator.runtime.ListExecutions(ListExecutionsRequest()).executions
    assert status(execution) == "stopped"
    assert all(check.conclusion for check in tenant.sandbox.published(pull).checks)
