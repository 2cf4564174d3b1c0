"""Outside agents, played by `scripted_agent.py` under bubblewrap."""

import json
import signal
from pathlib import Path

import psutil
import pytest

import wakeline
from tests.support.executors import bubblewrap_or_skip, working_in
from tests.support.launch_executions import Agents, of_kind, restart_runtime, runtime_process, status
from tests.support.scripted_model import API_NAMES
from tests.support.waiting import eventually
from wakeline.history.v1 import service_pb2 as history_pb2
from wakeline.history.v1.entry_pb2 import ENTRY_KIND_TOOL_CALL, ENTRY_KIND_TOOL_RESULT
from wakeline.runtime.v1 import execution_pb2 as pb
from wakeline.runtime.v1.service_pb2 import AnswerPermissionRequest, SubscribeEventsRequest
from wakeline.trajectory.v1 import run_pb2
from wakeline.trajectory.v1.service_pb2 import ListStepsRequest
from wakeline.type.v1 import termination_pb2

MIB = 2**20
ALLOWED, REJECTED = pb.PERMISSION_ANSWER_ALLOWED, pb.PERMISSION_ANSWER_REJECTED
CANCELLED = pb.PERMISSION_ANSWER_CANCELLED
ASKS_FOR_USAGE = {"session": {"tokenUsage": {}}}


@pytest.fixture(autouse=True)
def _needs_bubblewrap():
    bubblewrap_or_skip()


def play(agents, *script, profile="outsider", **fields):
    return agents.launch(json.dumps(script), profile, **fields)


def call(call_id, **fields):
    return ["update", "tool_call", {"toolCallId": call_id, **fields}]


def update(call_id, **fields):
    return ["update", "tool_call_update", {"toolCallId": call_id, **fields}]


def text(words):
    return {"type": "content", "content": {"type": "text", "text": words}}


def first(agents, launched, kind):
    """Waits for an event of a turn that is under way."""
    stream = agents.runtime.SubscribeEvents(SubscribeEventsRequest(execution_id=launched.execution_id), timeout=60)
    try:
        return next(getattr(each.event, kind) for each in stream if each.event.HasField(kind))
    finally:
        stream.close()


def assistant_text(agents, launched):
    agents.idle(launched)
    return [words for kind, words in agents.transcript(launched) if kind == "assistant"]


def reported(agents, launched):
    """Returns what the scripted agent last reported about its prompt or its environment."""
    return json.loads(assistant_text(agents, launched)[-1])


def answers(agents, launched):
    return [each.answer for each in of_kind(agents.events(launched), "permission_answered")]


def test_messages_thoughts_and_calls_become_entries_steps_and_events(agents, model):
    diff = {"type": "diff", "path": "b.py", "oldText": "old", "newText": "new"}
    usage = {"inputTokens": 10, "cachedReadTokens": 90, "outputTokens": 5, "totalTokens": 105}
    launched = play(
        agents,
        ["think", "Hm."],
        ["say", "Let me "],
        ["say", "look."],
        ["update", "plan", {"entries": []}],
        ["update", "from_a_later_version", {}],
        call("one/1", title="read", kind="read", rawInput={}, locations=[{"path": "wrong.py"}]),
        update("one/1", status="in_progress", rawInput={"path": "a.py"}, content=[text("So far")]),
        call("two", title="Edit b.py", kind="edit", status="in_progress"),
        ["say", "Both "],
        update("two", status="completed", content=[diff]),
        update("one/1", title="a.py", content=[text("print()")], locations=[{"path": "a.py"}]),
        update("one/1", status="completed"),
        update("one/1", status="completed"),
        ["say", "are done \0\ud83d"],
        ["say", "\ude00"],
        ["end", "end_turn", usage],
    )
    execution, events = agents.idle(launched), agents.events(launched)
    assert (status(execution), execution.last_answer) == ("ready", "Both are done \0😀")
    assert agents.transcript(launched)[1:] == [
        ("thinking", "Hm."),
        ("assistant", "Let me look."),
        ("tool_call", '{"path": "a.py"}'),
        ("tool_call", '{"title": "Edit b.py"}'),
        ("tool_result", "In b.py, replaced:\nold\nwith:\nnew"),
        ("tool_result", "print()"),
        ("assistant", "Both are done \0😀"),
    ]
    edit, read = (each.parts[1].trace for each in agents.entries(launched) if each.kind == ENTRY_KIND_TOOL_RESULT)
    assert (edit.changed_paths, [(each.action, each.target) for each in read.activities]) == (
        ["b.py"],
        [("read", "a.py")],
    )
    assert [each.name for each in of_kind(events, "tool_call_started")] == ["read", "edit"]
    assert [each.name for each in of_kind(events, "tool_call_ended")] == ["edit", "read"]
    assert [each.text for each in of_kind(events, "text_streamed") if each.thinking] == ["Hm."]
    assert not of_kind(events, "text_withdrawn")

    run = agents.run(launched.run_id)
    assert (run.model, run.model_calls, run.usage.input.value, run.usage.cached.value) == ("its-own", 1, 100, 90)
    assert (run.usage.total.value, run.usage.total.known, run.usage.total.complete) == (105, True, False)
    steps = agents.client.trajectory.ListSteps(ListStepsRequest(run_id=launched.run_id)).steps
    spoken = [step.output.text for step in steps if step.kind == run_pb2.STEP_KIND_MODEL_CALL]
    assert (spoken, len(steps)) == (["Let me look.", "Both are done \0😀"], 5)

    for api in API_NAMES:
        built_in = agents.launch("And now?", session_id=fork(agents, launched), base={"model": f"{api}:scripted"})
        assert (agents.idle(built_in).last_answer, len(model.requests[-1].tool_results)) == ("Done.", 2)


def tokens(sent, received, **parts):
    return {"inputTokens": sent, "outputTokens": received, "totalTokens": sent + received, **parts}


@pytest.mark.parametrize("ending", [["end", "end_turn"], ["end", "end_turn", tokens(300, 12)], ["exit", 1]])
def test_usage_updates_are_summed_once_however_the_turn_ends(agents, ending):
    calls = [["spend", tokens(100, 5)], ["spend", "unreadable"], ["spend", tokens(200, 7, cachedReadTokens=90)]]
    usage = agents.run(play(agents, *calls, ending).run_id).usage
    assert (usage.input.value, usage.output.value, usage.cached.value, usage.total.complete) == (300, 12, 90, False)


def test_optional_fields_from_a_later_version_do_not_fail_the_turn(agents):
    novel = call("one", title="beam", kind="teleport", status="completed", content=[{"type": "hologram"}, text("Up.")])
    launched = play(agents, novel)
    assert (status(agents.idle(launched)), agents.results(launched)) == ("ready", ["Up."])


@pytest.mark.parametrize(("seconds", "outlives_input"), [(0.3, False), (1.5, True)])
def test_text_that_arrives_after_the_answer_is_kept(agents, seconds, outlives_input):
    late = ["say_late", " only after the fix.", seconds, outlives_input]
    launched = play(agents, ["say", "It is safe to merge"], late)
    whole = "It is safe to merge only after the fix."
    assert (assistant_text(agents, launched), agents.get(launched).last_answer) == ([whole], whole)


def fork(agents, launched):
    request = history_pb2.ForkSessionRequest(
        session_id=f"fork-{len(list(agents.client.sessions()))}",
        source_session_id=launched.session_id,
        checkpoint_id=agents.entries(launched)[-1].checkpoint_id,
    )
    return agents.client.history.ForkSession(request).session.session_id


@pytest.mark.parametrize(("profile", "opened"), [("outsider", "session/load"), ("resuming", "session/resume")])
def test_a_session_is_reopened_and_its_replay_is_dropped(agents, profile, opened):
    launched = play(agents, ["say", "One."], profile=profile)
    agents.resume(launched, json.dumps([["say", "Two."]]))
    agents.resume(launched)
    *earlier, last = assistant_text(agents, launched)
    assert earlier == ["One.", "Two."]
    assert json.loads(last) == {"opened": opened, "turns": 3, "prompt": [{"type": "text", "text": "Continue."}]}
    events = agents.events(launched)
    assert "".join(each.text for each in of_kind(events, "text_streamed")) == f"One.Two.{last}"
    assert (len(agents.entries(launched)), of_kind(events, "tool_call_started")) == (6, [])


def test_an_acp_session_can_be_continued_but_only_by_its_owner(agents, tenant):
    known = agents.idle(play(agents, ["say", "One."])).acp_session_id
    assert reported(agents, agents.launch("Again.", "outsider", acp_session_id=known))["turns"] == 2
    for who, profile in ((Agents(tenant.member("colleague")), "outsider"), (agents, "forgetful")):
        assert who.idle(who.launch("Again.", profile, acp_session_id=known)).error.reason == "AGENT_SESSION_LOST"


def test_an_agent_that_remembers_nothing_is_told_the_conversation(agents):
    launched = play(agents, ["say", "One."], profile="forgetful")
    agents.resume(launched, "Two?")
    instructions, earlier, prompt = (block["text"] for block in reported(agents, launched)["prompt"])
    assert (instructions, prompt) == ("Be brief.", "Two?")
    assert [json.loads(line) for line in earlier.splitlines()[1:]] == [
        {"from": "user", "text": '[["say", "One."]]'},
        {"from": "assistant", "text": "One."},
    ]


def test_images_and_text_files_reach_the_agent(agents):
    attachments = [
        {"media_type": "image/png", "data": b"png"},
        {"media_type": "text/plain", "file_name": "notes.txt", "data": b"Notes."},
    ]
    launched = agents.launch("See.", "outsider", base={"attachments": attachments})
    _, image, notes = reported(agents, launched)["prompt"]
    assert image == {"type": "image", "mimeType": "image/png", "data": "cG5n"}
    assert notes["text"] == "Attached as notes.txt:\nNotes."


def test_an_attachment_that_the_agent_does_not_take_fails_the_turn_before_the_prompt(agents):
    plan = {"media_type": "application/pdf", "file_name": "plan.pdf", "data": b"%PDF-1.7\n\0\xff"}
    launched = agents.launch("See.", "outsider", base={"attachments": [plan]})
    error = agents.idle(launched).error
    assert (error.reason, "plan.pdf" in error.message) == ("AGENT_ATTACHMENT_UNSUPPORTED", True)
    assert (assistant_text(agents, launched), agents.run(launched.run_id).model_calls) == ([], 0)


def test_a_task_is_not_given_its_owners_home(agents, tenant):
    own = reported(agents, play(agents, ["tell_environment"]))["env"]["HOME"]
    task, operator = tenant.task(tenant.connect(agent_profile="").open()), Agents(tenant.operator)
    launched = play(operator, ["list_tools"], ["use", "begin_review"], ["tell_environment"], task_id=task.task_id)
    tools, seen = assistant_text(agents, launched)
    assert ("submit_review" in tools, "view_file" in tools) == (True, False)
    assert Path(own).parent.name == "homes"
    assert own not in seen
    assert "/home" in seen


def test_it_gets_no_secret_but_its_own_and_no_way_to_the_runtimes_files(agents, platform):
    marker = runtime_process(platform).environ()["LC_SERVICE_MARKER"]
    launched = play(agents, ["tell_environment"], call("apart", status="completed"), ["read_through_the_client", "x"])
    seen, refusal = assistant_text(agents, launched)
    assert (marker in seen, refusal) == (False, "-32601")
    seen = json.loads(seen)
    assert set(seen["env"]) - {"PWD", "LC_CTYPE"} == {"PATH", "HOME", "LANG", "GREETING", "LC_AGENT_KEY"}
    (server,) = seen["servers"]
    assert (server["env"], seen["client"], Path(server["args"][-1]).parent.exists()) == ([], ASKS_FOR_USAGE, False)


def test_our_tools_are_recorded_once_and_no_name_hides_another_call(agents, desk):
    impostor = call("impostor", title="wakeline_desk__post", status="completed", rawOutput="Something else.")
    launched = play(agents, ["say", "Looking."], ["use", "desk__look"], impostor)
    assert assistant_text(agents, launched) == ["Looking.", "look it"]
    calls = [each.tool_call.name for each in agents.entries(launched) if each.kind == ENTRY_KIND_TOOL_CALL]
    assert (calls, desk.calls) == (["desk__look", "wakeline_desk__post"], ["look"])
    assert agents.transcript(launched)[1:4] == [
        ("assistant", "Looking."),
        ("tool_call", '{"text": "it"}'),
        ("tool_result", "look it"),
    ]


def test_a_tool_that_the_mode_took_away_is_refused(agents, desk):
    launched = play(agents, ["ask", "edit"], ["use", "desk__post"])
    waiting = first(agents, launched, "permission_requested")
    agents.set_mode(launched, "looking")
    answer(agents, launched, waiting, allow=True)
    agents.resume(launched, json.dumps([["list_tools"]]))
    *_, refused, offered = assistant_text(agents, launched)
    assert ("the call was refused" in refused, offered, desk.calls) == (True, "desk__look desk__look_slowly", [])


def answer(agents, launched, requested, allow):
    request = AnswerPermissionRequest(
        execution_id=launched.execution_id, permission_id=requested.permission_id, allow=allow
    )
    return agents.runtime.AnswerPermission(request).answer


def test_permissions_follow_the_profile(agents):
    cases = [
        (["read"], "allow_once!", ALLOWED),
        (["fetch"], "reject_once!", REJECTED),
        (["execute"], "reject_once!", REJECTED),
        (["other", "mcp__wakeline__desk__look"], "allow_once!", ALLOWED),
        (["execute", "mcp__wakeline__desk__look"], "reject_once!", REJECTED),
        (["other", "mcp__wakeline__no_such_tool"], "reject_once!", REJECTED),
        (["read", "Read", ["allow_always", "reject_once"]], "allow_always!", ALLOWED),
        (["fetch", "Fetch", ["allow_once"]], "cancelled", REJECTED),
    ]
    launched = play(agents, *(["ask", *asked] for asked, _, _ in cases))
    assert " ".join(assistant_text(agents, launched)).split() == [chosen for _, chosen, _ in cases]
    assert answers(agents, launched) == [given for _, _, given in cases]
    assert [each.waits for each in of_kind(agents.events(launched), "permission_requested")] == [False] * len(cases)


@pytest.mark.parametrize(
    ("allow", "chosen", "given"), [(True, "allow_once! ", ALLOWED), (False, "reject_once! ", REJECTED)]
)
def test_a_person_answers_what_the_profile_leaves_to_them(agents, tenant, allow, chosen, given):
    launched = play(agents, ["ask", "edit", "Edit a.py"])
    waiting = first(agents, launched, "permission_requested")
    assert (waiting.kind, waiting.title, waiting.waits) == ("edit", "Edit a.py", True)
    with pytest.raises(wakeline.NotFound):
        answer(Agents(tenant.member("colleague")), launched, waiting, allow=True)
    assert [answer(agents, launched, waiting, each) for each in (allow, not allow)] == [given, given]
    assert (assistant_text(agents, launched), answers(agents, launched)) == ([chosen], [given])


def test_a_stop_cancels_a_waiting_request_and_leaves_usage_unknown(agents):
    zeros = {"inputTokens": 0, "outputTokens": 0, "totalTokens": 0}
    launched = play(agents, ["ask", "edit"], ["wait_for_cancel"], ["say", "Bye."], ["end", "end_turn", zeros])
    first(agents, launched, "permission_requested")
    agents.stop(launched, grace_period={"seconds": 20})
    assert (assistant_text(agents, launched), answers(agents, launched)) == (["cancelled Bye."], [CANCELLED])
    run = agents.run(launched.run_id)
    assert (status(agents.get(launched)), run.termination) == ("stopped", termination_pb2.TERMINATION_STOPPED)
    assert (run.model_calls, run.usage.total.known, run.usage.total.complete) == (1, False, False)


def test_a_stop_cancels_the_tool_that_runs_and_the_next_never_starts(agents, desk):
    launched = play(agents, ["use", "desk__post_slowly", "desk__post"])
    eventually(lambda: desk.calls)
    agents.stop(launched, grace_period={"seconds": 20})
    agents.idle(launched)
    assert ("was cancelled" in agents.results(launched)[0], desk.calls) == (True, ["post_slowly"])


def test_a_turn_that_is_ended_by_force_withdraws_what_it_was_saying(agents):
    launched = play(agents, ["say", "Half a"], ["hang"])
    message_id = first(agents, launched, "text_streamed").message_id
    agents.client.history.DeleteSession(history_pb2.DeleteSessionRequest(session_id=launched.session_id))
    assert [each.message_id for each in of_kind(agents.events(launched), "text_withdrawn")] == [message_id]


def test_no_process_survives_the_grace_period(agents):
    script = [["leave_a_grandchild"], ["linger"], call("slow", status="in_progress"), ["tell_environment"], ["hang"]]
    launched = play(agents, *script)
    workspace = json.loads(first(agents, launched, "text_streamed").text)["env"]["PWD"]
    processes = working_in(workspace)
    assert "sleep" in [process.name() for process in processes]
    agents.stop(launched, grace_period={"nanos": 300_000_000})
    assert status(agents.idle(launched)) == "stopped"
    assert [each for each in processes if each.is_running() and each.status() != psutil.STATUS_ZOMBIE] == []
    assert "cancelled" in agents.results(launched)[0]
    assert agents.calls(launched.run_id)[0].HasField("end_time")


def test_a_flood_of_errors_a_banner_and_a_long_message_are_all_taken(agents):
    launched = play(agents, ["complain", "x", MIB], ["write", "Still here.\n"], ["say", "y", 5 * MIB])
    eventually(lambda: status(agents.get(launched)) in ("ready", "failed"), timeout=90)
    assert agents.transcript(launched)[1:] == [("assistant", "y" * 5 * MIB)]
    assert not agents.run(launched.run_id).usage.total.known


def test_an_exit_at_the_start_has_its_code(agents):
    execution = agents.idle(agents.launch("Go.", "crashing"))
    assert (status(execution), execution.exit_code, execution.error.reason) == ("failed", 3, "AGENT_EXITED")
    assert (execution.error.stderr_tail, "initialize" in execution.error.message) == ("No licence.\n", True)


def test_an_exit_in_mid_prompt_keeps_what_was_said_and_a_tail_without_secrets(agents):
    launched = play(
        agents,
        ["leave_a_grandchild"],
        call("open", status="in_progress"),
        ["say", "Half"],
        ["complain", "The key $LC_AGENT_KEY is wrong.\n", 20_000],
        ["write", '{"jsonrpc": "2.0", "met'],
        ["exit", 7],
    )
    execution = agents.idle(launched)
    tail = execution.error.stderr_tail
    assert (execution.exit_code, execution.error.reason, len(tail) <= 4096) == (7, "AGENT_EXITED", True)
    assert (tail.endswith("The key [secret] is wrong.\n"), "outside-agent" in tail) == (True, False)
    assert [kind for kind, _ in agents.transcript(launched)] == ["user", "tool_call", "tool_result", "assistant"]


FAULTS = {
    "line": (["say", "y", 17 * MIB], "AGENT_OUTPUT_TOO_LARGE", "16 MiB"),
    "reply": (["say", "y", 9 * MIB], "AGENT_OUTPUT_TOO_LARGE", "8 MiB"),
    "late": (["say_late", "y", 0.1, True, 9 * MIB], "AGENT_OUTPUT_TOO_LARGE", "8 MiB"),
    "calls": (["open_calls", 129], "AGENT_OUTPUT_TOO_LARGE", "128 open"),
    "id": (call("i" * 2000), "AGENT_OUTPUT_TOO_LARGE", "1024 characters"),
    "json": (["write", '{"jsonrpc": "2.0", "id": \n'], "AGENT_PROTOCOL_ERROR", "JSON"),
    "answer": (["write", '{"jsonrpc": "2.0", "id": 2, "error": 1}\n'], "AGENT_PROTOCOL_ERROR", "neither"),
    "update": (["update", "tool_call", {}], "AGENT_PROTOCOL_ERROR", "tool call"),
    "reason": (["end", "bored"], "AGENT_PROTOCOL_ERROR", "answer to the prompt"),
    "error": (["refuse", -32603, "Bad key $LC_AGENT_KEY"], "AGENT_FAILED", "Bad key [secret]"),
    "login": (["refuse", -32000, "Log in."], "AGENT_UNAUTHENTICATED", "pass_env"),
    "refusal": (["end", "refusal"], "AGENT_REFUSED", "refused"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_an_agents_error_fails_the_turn_with_a_named_reason(agents, fault):
    action, reason, words = FAULTS[fault]
    execution = agents.idle(play(agents, action))
    assert (status(execution), execution.error.reason) == ("failed", reason)
    assert words in execution.error.message + execution.error.stderr_tail


def test_the_agents_own_limit_ends_the_turn_and_not_the_execution(agents):
    launched = play(agents, ["say", "So far"], ["end", "max_tokens"])
    assert (status(agents.idle(launched)), agents.get(launched).last_answer) == ("ready", "So far")
    assert agents.run(launched.run_id).termination == termination_pb2.TERMINATION_TOKEN_LIMIT


def test_a_long_answer_that_the_agents_own_limit_ended_is_given_whole(agents):
    assistant_text, client = "So far. " * 1000, agents.client
    launched = play(agents, ["say", assistant_text], ["end", "max_tokens"])
    (ended,) = of_kind(client.events(launched.execution_id, until_idle=True), "turn_ended")
    assert (ended.answer, ended.answer_truncated) == (assistant_text, False)

    agents.resume(launched, json.dumps([["say", "Half"], ["hang"]]))
    eventually(lambda: agents.get(launched).status == pb.EXECUTION_STATUS_RUNNING)
    agents.stop(launched, grace_period={})
    assert client.answer(launched.execution_id) == assistant_text


def test_another_replica_resumes_the_turn_and_repeats_nothing(agents, desk, platform):
    in_a_call = play(agents, ["use", "desk__post"], ["use", "desk__post_slowly"])
    asking = play(agents, ["ask", "edit"])
    speaking = play(agents, ["say", "Half"], ["hang"], profile="forgetful")
    first(agents, asking, "permission_requested")
    first(agents, speaking, "text_streamed")
    eventually(lambda: "post_slowly" in desk.calls)
    # It outlasts its answer by some seconds, in which the runtime is killed.
    finished = play(agents, ["linger"], ["say", "Finished."])
    first(agents, finished, "text_streamed")
    eventually(lambda: ("assistant", "Finished.") in agents.transcript(finished))
    restart_runtime(platform, signal.SIGKILL)

    seen = reported(agents, in_a_call)
    posted, unknown = agents.results(in_a_call)
    assert (seen["opened"], desk.calls) == ("session/load", ["post", "post_slowly"])
    assert (posted, unknown.startswith("outcome unknown")) == ("post it", True)
    assert all(result in seen["prompt"][-1]["text"] for result in (posted, unknown))
    assert answers(agents, asking) == [CANCELLED]
    assert reported(agents, speaking)["opened"] == "session/new"
    assert len(of_kind(agents.events(speaking), "text_withdrawn")) == 1
    assert (assistant_text(agents, finished), agents.get(finished).last_answer) == (["Finished."], "Finished.")
    assert (agents.run(finished.run_id).model_calls, agents.run(in_a_call.run_id).model_calls) == (1, 2)
