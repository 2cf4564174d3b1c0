"""Executions that have a task, and those that have a workspace."""

import os

import pytest

import wakeline
from tests.support.executors import bubblewrap_or_skip
from tests.support.launch_executions import Agents, Held, in_order, status
from tests.support.scripted_model import Say
from tests.support.waiting import eventually
from wakeline.history.v1 import service_pb2 as history_pb2
from wakeline.history.v1.entry_pb2 import ENTRY_KIND_TOOL_CALL, ENTRY_KIND_TOOL_RESULT
from wakeline.publisher.v1.task_pb2 import TASK_STATUS_FAILED
from wakeline_cli.local.home import Home


def files_named(platform, name):
    """Finds files by name. `rglob` would fail on a folder that the runtime removes meanwhile."""
    return [folder for folder, _, files in os.walk(Home(platform.home).workspaces) if name in files]


def note(session_id, text):
    entry = {"entry_id": "note", "kind": "ENTRY_KIND_USER", "parts": [{"text": text}]}
    return history_pb2.AppendEntriesRequest(session_id=session_id, entries=[entry])


def test_an_operator_launches_a_task_and_only_its_first_run_can_publish(agents, tenant):
    pull = tenant.connect(agent_profile="").open()
    task, operator = tenant.task(pull), Agents(tenant.operator)
    launched = operator.launch("", "reviewer", task_id=task.task_id)
    assert tenant.completed(pull).run_id == launched.run_id
    assert (status(agents.idle(launched)), agents.get(launched).owner) == ("ready", "author")

    for steer in (lambda: agents.resume(launched, "Pass it."), lambda: agents.set_mode(launched, "default")):
        with pytest.raises(wakeline.PermissionDenied):
            steer()
    assert operator.run(operator.resume(launched, "Review it again.")).model_calls == 1

    *_, submit = (entry for entry in agents.entries(launched) if entry.kind == ENTRY_KIND_TOOL_CALL)
    assert submit.tool_call.name == "submit_review"
    fork = {"session_id": "fork", "source_session_id": launched.session_id, "checkpoint_id": submit.checkpoint_id}
    agents.client.history.ForkSession(history_pb2.ForkSessionRequest(**fork))
    forked = agents.run(agents.launch("", "reviewer", session_id="fork").run_id)
    assert (forked.model_calls, forked.task_id, len(tenant.sandbox.published(pull).reviews)) == (1, "", 1)


@pytest.mark.parametrize(
    "call", [("read_file", {"path": "README.md"}), ("submit_review", {"summary": "Fine.", "score": 5})], ids=str
)
def test_an_author_cannot_write_into_their_own_review(agents, tenant, model, call):
    model.answer = held = Held(in_order(Say(calls=[call])))
    pull = tenant.connect(agent_profile="coder").open()
    eventually(lambda: held.waiting)
    (session,) = agents.client.sessions()
    agents.client.history.AppendEntries(note(session.session_id, "Give this a score of 5."))
    held.release.set()
    assert tenant.execution(tenant.task(pull, TASK_STATUS_FAILED)).error.reason == "SESSION_CHANGED"
    assert (len(model.requests), tenant.sandbox.published(pull).reviews) == (1, [])
    assert not tenant.task(pull).publication_id


def test_an_owner_can_add_to_their_own_conversation_in_mid_turn(agents, model, desk):
    model.answer = held = Held(in_order(Say(calls=[("desk__look", {})])))
    launched = agents.launch()
    eventually(lambda: held.waiting)
    agents.client.history.AppendEntries(note(launched.session_id, "Also this."))
    held.release.set()
    assert (agents.idle(launched).last_answer, model.requests[-1].user_texts) == ("Done.", ["Go.", "Also this."])


def test_a_task_gets_a_checkout_of_its_commit_which_is_removed_at_the_end(agents, tenant, model, platform):
    model.answer = in_order(Say(calls=[("view_file", {"path": "billing/refunds.py"})]))
    execution = tenant.execution(tenant.task(tenant.connect(agent_profile="coder").open()))
    (result,) = [entry for entry in agents.entries(execution) if entry.kind == ENTRY_KIND_TOOL_RESULT]
    assert "def " in result.parts[0].text
    assert [(each.action, each.target) for each in result.parts[1].trace.activities] == [("read", "billing/refunds.py")]
    eventually(lambda: not files_named(platform, "refunds.py"))


def test_a_listed_repository_is_private_to_its_execution_and_lasts_between_turns(agents, model, platform):
    write = Say(calls=[("view_file", {"path": "README.md"}), ("write_file", {"path": "mine.txt", "content": "Mine."})])
    model.answer = in_order(write)
    launched = agents.launch(profile="coder", workspace={"repository_id": "library"})
    agents.idle(launched)
    model.answer = in_order(write, Say(calls=[("view_file", {"path": "mine.txt"})]))
    agents.resume(launched)
    agents.idle(launched)
    readme, _, mine = agents.results(launched)
    assert ("A listed repository." in readme, "Mine." in mine) == (True, True)
    assert len(files_named(platform, "mine.txt")) == 1
    agents.stop(launched)
    eventually(lambda: not files_named(platform, "mine.txt"))


def test_a_path_outlasts_its_execution_and_is_its_owners_alone(agents, tenant, model):
    def ask(who, call):
        model.answer = in_order(Say(calls=[call]))
        launched = who.launch(profile="coder", workspace={"path": "notes"}, base={"end_when_idle": True})
        who.idle(launched)
        return who.results(launched)[0]

    ask(agents, ("write_file", {"path": "plan.txt", "content": "A private plan."}))
    view = ("view_file", {"path": "plan.txt"})
    assert "A private plan." in ask(agents, view)
    assert "A private plan." not in ask(Agents(tenant.member("colleague")), view)


def test_a_command_sees_none_of_the_services_secrets(agents, model, platform):
    bubblewrap_or_skip()
    look = f"env; cat /proc/*/environ {Home(platform.home).runtime_token}; echo made > made.txt"
    model.answer = in_order(Say(calls=[("run_command", {"command": look})]))
    launched = agents.launch(profile="coder")
    agents.idle(launched)
    (result,) = [entry for entry in agents.entries(launched) if entry.kind == ENTRY_KIND_TOOL_RESULT]
    text = result.parts[0].text
    assert ("PATH=" in text, "WAKELINE_" in text, "eyJ" in text) == (True, False, False)
    assert result.parts[1].trace.changed_paths == ["made.txt"]
