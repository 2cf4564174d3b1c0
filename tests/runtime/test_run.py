"""`Run` and `client.run`: an agent as one call."""

import json
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

import wakeline
from tests.support.cli_runner import Shell
from tests.support.executors import bubblewrap_or_skip
from tests.support.launch_executions import Held, paused, restart_runtime, status
from tests.support.scripted_model import Fail, Say
from tests.support.waiting import eventually
from wakeline import _run
from wakeline.history.v1.service_pb2 import DeleteSessionRequest
from wakeline.runtime.v1 import service_pb2 as pb


def executions(client):
    return client.runtime.ListExecutions(pb.ListExecutionsRequest()).executions


def test_a_run_returns_the_whole_answer_and_its_cost_and_a_repeat_starts_nothing(agents, model):
    long = "é€😀 " * 200_000
    model.answer = lambda request: Say(long, usage=(1000, 100))

    done = agents.client.run("clerk", "Go.", execution_id="once")

    assert (done.answer == long, done.result, done.cost.amount, done.cost.complete) == (True, None, "0.002", True)
    assert agents.client.run("clerk", "Go.", execution_id="once") == done
    (execution,) = executions(agents.client)
    assert (status(execution), list(execution.run_ids), len(model.requests)) == ("completed", [done.run_id], 1)
    with pytest.raises(wakeline.AlreadyExists):
        agents.client.run("clerk", "Something else.", execution_id="once")


async def test_a_service_runs_for_its_end_user_and_continues_their_conversation(tenant, model):
    async with wakeline.AsyncClient(home=tenant.platform.home, token=tenant.token("shop", "operator")) as client:
        first = await client.run("clerk", "One.", user="zoë")
        second = await client.run("clerk", "Two.", user="zoë", session_id=first.session_id)
        with pytest.raises(wakeline.InvalidArgument, match="the session's owner"):
            await client.run("clerk", "Three.", user="sam", session_id=first.session_id)

    assert model.requests[-1].user_texts == ["One.", "Two."]
    assert [each.execution_id for each in executions(tenant.member("zoë"))] == [second.execution_id, first.execution_id]
    with pytest.raises(wakeline.InvalidArgument, match="the calling member"):
        tenant.member("sam").run("clerk", "Four.", user="zoë")


def test_a_failed_turn_raises_by_name(agents, model):
    model.answer = lambda request: Fail(401)
    with pytest.raises(wakeline.TurnFailed, match="refused the key") as caught:
        agents.client.run("clerk", "Go.")
    assert (caught.value.reason, caught.value.run.usage.model_calls) == ("MODEL_UNAUTHORIZED", 1)
    assert list(executions(agents.client)[0].run_ids) == [caught.value.run.run_id]


def test_a_timeout_ends_the_wait_and_the_same_id_takes_it_up_again(agents, model, monkeypatch):
    monkeypatch.setattr(_run, "_STREAM_SECONDS", 0.5)
    # A long turn is no outage, so it must not use up the time that is allowed for one.
    monkeypatch.setattr(_run, "FAILOVER_SECONDS", 0.1)
    model.answer = held = Held()
    with pytest.raises(wakeline.DeadlineExceeded, match="within 3 seconds") as caught:
        agents.client.run("clerk", "Go.", timeout=3)
    monkeypatch.undo()
    held.release.set()

    assert agents.client.run("clerk", "Go.", execution_id=caught.value.execution_id).answer == "Done."
    assert len(model.requests) == 1


@pytest.mark.parametrize("how", [signal.SIGKILL, pytest.param(signal.SIGTERM, marks=pytest.mark.slow)])
def test_a_run_waits_through_a_restart(agents, model, platform, how):
    model.answer = held = Held()
    with ThreadPoolExecutor() as threads:
        running = threads.submit(agents.client.run, "clerk", "Go.", timeout=120)
        eventually(lambda: held.waiting)
        restart_runtime(platform, how)
        held.release.set()
        assert running.result().answer == "Done."
    assert len(executions(agents.client)) == 1


@pytest.mark.slow
def test_the_answer_does_not_wait_long_for_its_cost(agents, platform):
    with paused(psutil.Process(platform.status().services["trajectory"].pid)):
        done = agents.client.run("clerk", "Go.", execution_id="e")
    assert (done.answer, done.cost.known) == ("Done.", False)
    eventually(lambda: agents.client.run("clerk", "Go.", execution_id="e").cost.known)


def test_a_timeout_does_not_lose_an_answer_whose_cost_is_late(agents, platform):
    launch = pb.LaunchRequest(execution_id="e", profile="clerk", prompt="Go.", base={"end_when_idle": True})
    with paused(psutil.Process(platform.status().services["trajectory"].pid)):
        agents.idle(agents.runtime.Launch(launch))
        done = agents.client.run("clerk", "Go.", execution_id="e", timeout=2)
    assert (done.answer, done.cost.known) == ("Done.", False)


def test_a_request_for_permission_is_raised_even_from_an_earlier_turn(agents):
    bubblewrap_or_skip()
    prompt = json.dumps([["ask", "edit", "Change a.py"]])
    with pytest.raises(wakeline.PermissionNeeded, match=r"permission to edit: Change a\.py") as caught:
        agents.client.run("outsider", prompt, execution_id="e")
    with pytest.raises(wakeline.DeadlineExceeded):
        agents.client.run("outsider", prompt, execution_id="e", wait_for_permissions=True, timeout=0.3)
    later = agents.runtime.Run(pb.RunRequest(resume=pb.ResumeRequest(execution_id="e", input_id="2", prompt="Hi.")))
    assert next(later).permission_requested == caught.value.request

    answer = pb.AnswerPermissionRequest(execution_id="e", permission_id=caught.value.request.permission_id, allow=True)
    agents.runtime.AnswerPermission(answer)

    assert agents.client.run("outsider", prompt, execution_id="e").answer == "allow_once! "
    assert "Hi." in next(later).answer


def test_a_waiting_run_ends_with_its_token_and_with_a_stop(agents, tenant, model):
    model.answer = held = Held()
    launch = pb.LaunchRequest(execution_id="e", profile="clerk", prompt="Go.")
    agents.runtime.Launch(launch)
    brief = tenant.client(tenant.platform.token(tenant=tenant.name, exp=time.time() + 2))
    with pytest.raises(wakeline.Unauthenticated):
        next(brief.runtime.Run(pb.RunRequest(launch=launch)))
    agents.stop(launch)
    held.release.set()
    assert [each.error.reason for each in agents.runtime.Run(pb.RunRequest(launch=launch))] == ["STOPPED"] * 2


def test_metadata_takes_empty_and_long_values_and_only_short_ones_outlive_the_session(agents):
    metadata = {"team": "billing", "coupon": "", "cart": "é\n" * 2700}
    done = agents.client.run("clerk", "Go.", metadata=metadata)
    assert (agents.get(done).metadata, agents.run(done.run_id).labels) == (metadata, {"team": "billing"})

    agents.client.history.DeleteSession(DeleteSessionRequest(session_id=done.session_id))
    eventually(lambda: agents.get(done).metadata == {"team": "billing"})
    with pytest.raises(wakeline.InvalidArgument, match="more than 64 KiB"):
        agents.launch(metadata={str(key): "x" * 8000 for key in range(9)})


def test_a_blank_prompt_and_a_misspelt_option_are_refused_and_a_validation_stores_nothing(agents):
    with pytest.raises(wakeline.InvalidArgument, match="prompt is blank"):
        agents.client.run("clerk", " \n")
    with pytest.raises(TypeError, match="'usr'"):
        agents.client.run("clerk", "Go.", usr="zoë")
    with pytest.raises(wakeline.NotFound):
        agents.launch(profile="nobody", validate_only=True)
    agents.runtime.Launch(pb.LaunchRequest(execution_id="e", profile="clerk", prompt="Go.", validate_only=True))
    assert not executions(agents.client)


def test_the_command_prints_only_the_answer_or_the_result(tenant, model, tmp_path):
    shell, schema = Shell.of(tenant, "author", "member"), tmp_path / "schema.json"
    schema.write_text('{"type": "object", "required": ["total"]}', encoding="utf-16")
    assert shell("executions run Go. --profile clerk --metadata coupon=") == "Done.\n"

    model.answer = lambda request: Say('```json\n{"total": 3}\n```')
    assert json.loads(shell("executions run Go. --profile clerk --result-schema", schema)) == {"total": 3}
    done = shell.json("executions run Go. --profile clerk --result-schema", schema)
    assert (done["result"], done["usage"]["cost"]["known"]) == ({"total": 3}, True)

    shell("executions launch Go. --profile clerk --id talk --result-schema", schema)
    shell("executions resume talk Again. --watch --result-schema", schema)
    assert ['"required": ["total"]' in text for text in model.requests[-1].user_texts] == [True, True]
