"""Truncated texts are flagged and can be read in full, and each prompt shows who sent it."""

import re

import pytest

import wakeline
from tests.support.cli_runner import Shell
from tests.support.entry_builders import History
from tests.support.launch_executions import Agents, Held, in_order, of_kind
from tests.support.scripted_model import Say
from tests.support.sql import sql
from tests.support.tenant import Tenant
from tests.support.waiting import eventually
from wakeline.runtime.v1.execution_pb2 import ExecutionEvent
from wakeline.trajectory.v1.service_pb2 import ListStepsRequest
from wakeline_runtime.store.event_text import add_missing_flag, truncate_event

LONG = "Grüße! " * 1200


@pytest.mark.parametrize(("answer", "is_cut"), [("x" * 4096, False), ("x" * 4097, True), ("x" * 4095 + "é", True)])
def test_the_flag_is_exact_at_the_limit(answer, is_cut):
    event = ExecutionEvent(turn_ended={"answer": answer})
    for step in (truncate_event, truncate_event, add_missing_flag):
        step(event)
        assert (event.turn_ended.answer_truncated, event.turn_ended.answer != answer) == (is_cut, is_cut)


def test_a_text_that_was_cut_and_stored_without_a_flag_gets_one():
    stored = [ExecutionEvent(turn_ended={"answer": "x" * size}) for size in (10, 4096)]
    for event in stored:
        add_missing_flag(event)
    assert [event.turn_ended.answer_truncated for event in stored] == [False, True]


def test_search_by_agent_finds_what_a_run_holds_only_the_start_of(agents, model):
    model.answer = in_order(Say(LONG + "T-1042"))
    run = agents.run(agents.launch("About T-1042.").run_id)

    def both():
        found = list(agents.client.search("T-1042", agent=run.agent_id))
        return len(found) == 2 and found

    assert [(each.description, each.run_id) for each in eventually(both)] == [
        ("assistant", run.run_id),
        ("user", run.run_id),
    ]


def test_cut_texts_say_so_and_the_client_gives_the_whole_answer(tenant, agents, model, desk):
    model.answer = in_order(Say("Looking.", calls=[("desk__look", {"text": LONG})]), Say(LONG, thinking="Hm."))
    launched = agents.launch(LONG)
    events, execution = agents.events(launched), agents.get(launched)
    assert of_kind(events, "turn_started")[0].prompt_truncated
    assert of_kind(events, "tool_call_started")[0].arguments_truncated
    assert of_kind(events, "tool_call_ended")[0].result_truncated
    assert of_kind(events, "turn_ended")[0].answer_truncated
    assert execution.last_answer_truncated

    client, execution_id = agents.client, launched.execution_id
    History(client).rewind(launched.session_id, position=0)
    (ended,) = of_kind(client.events(execution_id, until_idle=True), "turn_ended")
    assert (ended.answer, ended.answer_truncated) == (LONG, False)
    assert client.prompt(execution_id, launched.run_id) == client.answer(execution_id) == LONG
    assert Shell.of(tenant).json("executions show", execution_id)["last_answer"] == LONG

    model.answer = lambda request: Say("Short.")
    agents.resume(launched, "Again.")
    assert not agents.idle(launched).last_answer_truncated
    assert (client.answer(execution_id), client.answer(execution_id, launched.run_id)) == ("Short.", LONG)


def holds_inputs(tenant):
    return sql(tenant.platform.status().postgres.url, "SELECT FROM runtime.inputs WHERE tenant_id = $1", tenant.name)


def test_a_prompt_sent_in_mid_turn_shows_as_waiting_and_outlasts_a_stop(tenant, agents, model):
    model.answer = held = Held()
    launched, shell = agents.launch("First."), Shell.of(tenant)
    eventually(lambda: held.waiting)
    run_id = agents.resume(launched, LONG)
    (waiting,) = agents.get(launched).undelivered_inputs
    assert (waiting.run_id, waiting.prompt_truncated, LONG.startswith(waiting.prompt)) == (run_id, True, True)
    assert f"Waiting: the run {run_id}" in shell("executions show", launched.execution_id)

    assert "1 prompt never reached the agent" in shell.run("executions stop", launched.execution_id).stderr
    held.release.set()
    assert (
        list(agents.get(launched).undelivered_inputs) == of_kind(agents.events(launched), "input_queued") == [waiting]
    )
    assert agents.client.prompt(launched.execution_id, run_id) == LONG
    assert LONG.strip() in shell("executions show", launched.execution_id)

    # As release 0.1.0 stored it.
    sql(tenant.platform.status().postgres.url, "UPDATE runtime.inputs SET preview = NULL WHERE run_id = $1", run_id)
    assert list(agents.get(launched).undelivered_inputs) == [waiting]

    History(agents.client).delete(launched.session_id)
    eventually(lambda: not holds_inputs(tenant))
    assert "Grüße" not in shell("executions watch", launched.execution_id)
    with pytest.raises(wakeline.NotFound):
        agents.client.prompt(launched.execution_id, run_id)


def test_a_launch_that_is_stopped_while_it_waits_keeps_its_prompt_until_its_session_is_deleted(
    platform, shared_sandbox, rig, model
):
    with Tenant(platform, shared_sandbox, rig.crowded) as tenant, Agents(tenant.member()) as agents:
        model.answer = held = Held()
        agents.launch()
        eventually(lambda: held.waiting)
        pending = agents.launch("Worth keeping.")
        assert [each.prompt for each in agents.stop(pending).undelivered_inputs] == ["Worth keeping."]
        held.release.set()
        history = History(agents.client)
        eventually(lambda: pending.session_id in history.listed())
        history.delete(pending.session_id)
        eventually(lambda: not agents.get(pending).undelivered_inputs)


def test_a_prompt_for_a_review_that_is_stopped_while_it_waits_can_be_erased(platform, shared_sandbox, rig, model):
    with Tenant(platform, shared_sandbox, rig.crowded) as tenant, Agents(tenant.operator) as operator:
        task = tenant.task(tenant.connect(agent_profile="").open())
        model.answer = held = Held()
        operator.launch()
        eventually(lambda: held.waiting)
        pending = operator.launch("", "reviewer", task_id=task.task_id)
        operator.resume(pending, "Look at the tests too.")
        assert [each.prompt for each in operator.stop(pending).undelivered_inputs] == ["Look at the tests too."]
        held.release.set()
        history = History(tenant.operator)
        eventually(lambda: pending.session_id in history.listed())
        history.delete(pending.session_id)
        eventually(lambda: not operator.get(pending).undelivered_inputs)


def test_a_stop_names_who_made_it_unless_that_is_the_owner(tenant, agents):
    own, other = agents.launch(), agents.launch()
    assert agents.stop(own).error.stopped_by == ""
    assert Agents(tenant.operator).stop(other).error.stopped_by == "admin"
    assert re.search("Stopped by +admin", Shell.of(tenant, "author", "member")("executions show", other.execution_id))


def test_an_operators_prompt_is_recorded_as_the_operators(tenant, agents):
    launched = agents.launch("Mine.")
    agents.idle(launched)
    run_id = Agents(tenant.operator).resume(launched, "The operator's.")
    assert [started.sent_by for started in of_kind(agents.events(launched), "turn_started")] == ["", "admin"]
    assert [each.written_by for each in agents.entries(launched)[1:]] == ["", "", "admin", ""]
    agents.run(run_id)
    assert agents.client.trajectory.ListSteps(ListStepsRequest(run_id=run_id)).steps[0].name == "from admin"
    shell = Shell.of(tenant, "author", "member")
    assert "user from admin" in shell("sessions show", launched.session_id)
    assert "from admin: The operator's." in shell("executions watch", launched.execution_id)
    assert not holds_inputs(tenant)
