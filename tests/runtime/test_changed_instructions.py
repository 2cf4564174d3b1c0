"""A continued session is sent its profile's current instructions in place of the old."""

import json
import signal

import pytest

from tests.support.entry_builders import History, entry, user
from tests.support.executors import bubblewrap_or_skip
from tests.support.launch_executions import restart_runtime
from tests.support.scripted_model import API_NAMES, Say
from wakeline.runtime.v1 import service_pb2 as pb
from wakeline_cli.local.home import Home

OLD, NEW = "Refund up to 50.", "Refund up to 20."


def sent(request):
    return [text for text in (OLD, NEW, "Own rules.") for _ in range(json.dumps(request.body).count(text))]


def ask(agents, profile, session_id="", api="chat_completions", prompt="Go."):
    return agents.client.run(
        profile, prompt, session_id=session_id, settings=pb.LaunchSettings(model=f"{api}:scripted")
    )


@pytest.mark.parametrize("api", API_NAMES)
def test_new_instructions_replace_the_old_in_a_session_and_its_forks_and_old_requests_rebuild(agents, model, api):
    model.answer = lambda request: Say("Done.", thinking="Hm.")
    history = History(agents.client)
    history.create("s")
    history.append(entry("system", "Own rules."))
    runs = [ask(agents, profile, "s", api) for profile in ("generous", "strict", "strict")]
    history.fork("fork")
    runs.append(ask(agents, "generous", "fork", api))

    assert list(map(sent, model.requests)) == [[text, "Own rules."] for text in (OLD, NEW, NEW, OLD)]
    assert len(history.entries("s", system_only=True)) == 3
    for done, request in zip(runs, model.requests, strict=True):
        call = pb.ReadModelRequestRequest(run_id=done.run_id, call_id=agents.calls(done.run_id)[0].call_id)
        (rebuilt,) = agents.runtime.ReadModelRequest(call)
        assert (rebuilt.exact, json.loads(rebuilt.json)) == (True, request.body)


def test_a_summary_is_written_and_followed_under_the_new_instructions(agents, model):
    first = ask(agents, "generous", prompt="word " * 8000)
    ask(agents, "strict", first.session_id, "small-chat_completions")
    assert list(map(sent, model.requests)) == [[OLD], [NEW], [NEW]]
    assert "Write the summary" in model.requests[1].user_texts[-1]


def test_a_session_that_holds_two_versions_is_left_with_one(agents, model):
    history = History(agents.client)
    history.create("s")
    for run_id, text in (("a", OLD), ("b", NEW)):
        history.append(entry("system", text, entry_id=f"{run_id}.instructions", turn_id=run_id), user("Hi."))
    ask(agents, "strict", "s")
    assert sent(model.requests[0]) == [NEW]


@pytest.mark.slow
def test_an_edit_of_the_agents_file_reaches_open_executions_of_both_kinds(agents, model, platform):
    bubblewrap_or_skip()
    file = Home(platform.home).agents
    usual = file.read_text()

    def configure(**instructions):
        text = usual
        for profile, words in instructions.items():
            text = text.replace(f"[profiles.{profile}]\n", f'[profiles.{profile}]\ninstructions = "{words}"\n')
        file.write_text(text)
        restart_runtime(platform, signal.SIGTERM)

    try:
        configure(clerk=OLD, outsider=OLD)
        built_in, outside = agents.launch(), agents.launch("One?", "outsider")
        assert [agents.idle(each).run_count for each in (built_in, outside)] == [1, 1]
        configure(outsider=NEW)
        for each in (built_in, outside):
            agents.resume(each, "Two?")
        agents.idle(built_in)
        told = json.loads(agents.idle(outside).last_answer)
    finally:
        configure()
    assert list(map(sent, model.requests)) == [[OLD], []]
    instructions, earlier, prompt = (block["text"] for block in told["prompt"])
    assert (told["opened"], instructions, "One?" in earlier, prompt) == ("session/new", NEW, True, "Two?")
