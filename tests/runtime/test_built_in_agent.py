"""The built-in agent's loop: its three APIs, its limits, its context, and the record of what it sent."""

import json
from contextlib import suppress

import pytest

from tests.support.launch_executions import Agents, Held, in_order, of_kind, status
from tests.support.scripted_model import API_NAMES, Fail, Say
from tests.support.tenant import Tenant
from tests.support.waiting import eventually
from wakeline import FailedPrecondition, NotFound
from wakeline.history.v1 import service_pb2 as history_pb2
from wakeline.history.v1.entry_pb2 import ENTRY_KIND_TOOL_CALL
from wakeline.runtime.v1.service_pb2 import ReadModelRequestRequest
from wakeline.trajectory.v1 import observation_pb2 as observed
from wakeline.trajectory.v1.service_pb2 import GetRunRequest
from wakeline.type.v1 import termination_pb2 as ended
from wakeline_runtime import prompts
from wakeline_runtime.agents import tool_arguments
from wakeline_runtime.models.incremental_json import encode_body
from wakeline_runtime.models.token_estimator import Size

LOOK = Say(calls=[("desk__look", {})])


def on(api):
    return {"base": {"model": f"{api}:scripted"}}


def rebuilt(agents, *run_ids):
    bodies = []
    for run_id in run_ids:
        for call in agents.calls(run_id):
            parts = list(agents.runtime.ReadModelRequest(ReadModelRequestRequest(run_id=run_id, call_id=call.call_id)))
            assert parts[0].exact
            bodies.append(json.loads("".join(part.json for part in parts)))
    return bodies


def conversation(request):
    """Returns a request's messages without the cache markers, which move with each request."""
    items = json.dumps(request.body.get("messages") or request.body["input"])
    return json.loads(items, object_hook=lambda item: {k: v for k, v in item.items() if k != "cache_control"})


@pytest.mark.parametrize("api", API_NAMES)
def test_each_request_extends_the_last_and_is_rebuilt_exactly_also_after_a_rewind(agents, model, desk, api):
    model.answer = in_order(Say("Looking.", thinking="First look.", calls=[("desk__look", {"text": "é\0"})]), LOOK)
    launched = agents.launch(**on(api))
    assert agents.idle(launched).last_answer == "Done."
    first, second, third = map(conversation, model.requests)
    assert (second[: len(first)], third[: len(second)]) == (first, second)

    rewind = history_pb2.RewindSessionRequest(session_id=launched.session_id, request_id="back", position=0)
    agents.client.history.RewindSession(rewind)
    again = agents.resume(launched, "Once more.")
    assert rebuilt(agents, launched.run_id, again) == [request.body for request in model.requests]
    assert model.requests[-1].user_texts == ["Once more."]
    assert "careful software engineer" in str(model.requests[-1].body)


@pytest.mark.parametrize("api", API_NAMES)
def test_the_agent_summarizes_before_the_context_overflows(agents, model, desk, api):
    def answer(request):
        if prompts.SUMMARY.text in request.user_texts:
            return Say(f"I have looked {len(desk.calls)} times.")
        return Say(calls=[("desk__look", {"text": "word ", "repeat": 800})]) if len(desk.calls) < 8 else Say("Done.")

    model.answer = answer
    launched = agents.launch(**on(f"small-{api}"))
    assert agents.idle(launched).last_answer == "Done."
    summaries = of_kind(agents.events(launched), "context_summarized")
    assert 1 <= len(summaries) <= 3
    assert max(len(json.dumps(request.body)) for request in model.requests) < 8000 * 4
    assert "I have looked" in str(model.requests[-1].user_texts)
    assert all(request.tool_results for request in model.requests[1:]), "the latest exchange is kept"
    assert sum(call.context.stage == "summary" for call in agents.calls(launched.run_id)) == len(summaries)
    assert rebuilt(agents, launched.run_id) == [request.body for request in model.requests]


@pytest.mark.parametrize(("source", "target"), [(a, b) for a in API_NAMES[:2] for b in API_NAMES])
def test_a_fork_at_an_open_call_sends_one_request_and_runs_no_tool(agents, model, desk, source, target):
    model.answer = in_order(Say(thinking="Post it.", calls=[("desk__post", {})]))
    launched = agents.launch(**on(source))
    agents.idle(launched)
    before = agents.entries(launched)
    (call,) = [entry for entry in before if entry.kind == ENTRY_KIND_TOOL_CALL]
    fork = history_pb2.ForkSessionRequest(
        session_id="fork",
        source_session_id=launched.session_id,
        checkpoint_id=call.checkpoint_id,
        settings={"provider_profile": target},
    )
    agents.client.history.ForkSession(fork)
    model.requests.clear()

    assert status(agents.idle(agents.launch("", session_id="fork"))) == "ready"
    (request,) = model.requests
    assert (request.api, request.tool_results) == (target, ["not executed after branch checkpoint"])
    assert (desk.calls, agents.entries(launched)) == (["post"], before)


def test_the_session_and_the_run_are_current_while_a_slow_tool_runs(agents, model, desk):
    model.answer = in_order(LOOK, Say("Wait.", calls=[("desk__look_slowly", {})]))
    launched = agents.launch()

    def steps():
        with suppress(NotFound):
            return agents.client.trajectory.GetRun(GetRunRequest(run_id=launched.run_id)).run.step_count

    eventually(lambda: len(desk.calls) == 2)
    eventually(lambda: ("assistant", "Wait.") in agents.transcript(launched) and steps() == 5)
    assert agents.results(launched) == ["look done"]


def test_reasoning_that_a_change_of_tools_has_made_invalid_is_left_out(agents, model, desk):
    model.answer = lambda request: Say("Thought through.", thinking="Sealed to these tools.")
    launched = agents.launch(**on("anthropic_messages"))
    agents.idle(launched)
    agents.set_mode(launched, "looking")
    run_id = agents.resume(launched, "Again.")
    assert (status(agents.idle(launched)), len(model.rejected)) == ("ready", 1)
    assert rebuilt(agents, run_id) == [request.body for request in model.requests[1:]]
    model.rejected.clear()


@pytest.mark.parametrize("text", ['{"cut": "off', "[]", '{"n": NaN}', '{"a":' * 300 + "1" + "}" * 300], ids=range(4))
def test_arguments_that_are_no_plain_json_object_are_malformed(text):
    with pytest.raises(tool_arguments.MalformedArguments, match="the tool was not run"):
        tool_arguments.parse(text)


def test_retries_and_a_reply_that_broke_off_are_observed_and_withdrawn(agents, model):
    replies = iter([Fail(503), Say("This reply breaks off. " * 200, break_off=True), Say("Whole.")])
    model.answer = lambda request: next(replies)
    launched = agents.launch()
    events = agents.events(launched)
    withdrawn = {each.message_id for each in of_kind(events, "text_withdrawn")}
    kept = [piece.text for piece in of_kind(events, "text_streamed") if piece.message_id not in withdrawn]
    run = agents.run(launched.run_id)
    assert (len(withdrawn), "".join(kept)) == (1, "Whole.")
    assert (run.model_calls, run.provider_attempts, run.transient_retries, run.usage.total.complete) == (1, 3, 2, False)


def test_a_wait_for_the_providers_capacity_is_observed(agents, model):
    model.answer = held = Held()
    first = agents.launch(profile="narrow")
    eventually(lambda: held.waiting)
    second = agents.launch(profile="narrow")
    eventually(lambda: status(agents.get(second)) == "running")
    eventually(lambda: agents.entries(second))
    assert [request.headers["x-team"] for request in held.waiting] == ["platform"]
    held.release.set()
    waits = [agents.calls(each.run_id)[0].events[-1].capacity_wait.ToNanoseconds() for each in (first, second)]
    assert waits[1] > waits[0]


@pytest.mark.parametrize("api", API_NAMES)
def test_a_call_cut_off_in_its_arguments_is_not_run_and_is_repaired(agents, model, desk, api):
    model.answer = in_order(Say(calls=[("desk__look", {}), ("desk__post", '{"text": "half a sent')], cut_off=True))
    launched = agents.launch(**on(api))
    assert (agents.idle(launched).last_answer, desk.calls) == ("Done.", ["look"])
    assert "cut off" in model.requests[-1].tool_results[-1]
    assert [call.failure_kind for call in agents.calls(launched.run_id)] == [observed.FAILURE_KIND_MALFORMED_OUTPUT, 0]
    assert agents.run(launched.run_id).structural_repairs == 1


@pytest.mark.parametrize("call", [("desk__post", "not json"), ("no_such_tool", {})], ids=["arguments", "name"])
def test_repairs_have_a_limit(agents, model, desk, call):
    model.answer = lambda request: Say(calls=[call])
    launched = agents.launch()
    assert (agents.idle(launched).error.reason, desk.calls) == ("MODEL_MALFORMED_OUTPUT", [])
    assert (len(model.requests), agents.run(launched.run_id).structural_repairs) == (4, 3)


def test_a_result_larger_than_the_context_is_shortened_for_the_model_and_kept_whole(agents, model, desk):
    model.answer = in_order(Say(calls=[("desk__look", {"text": "word ", "repeat": 100_000})]))
    launched = agents.launch(**on("small-chat_completions"))
    assert agents.idle(launched).last_answer == "Done."
    (sent,), (stored,) = model.requests[-1].tool_results, agents.results(launched)
    assert (len(sent) < 8000, sent.endswith("[The rest was cut.]"), len(stored) > 500_000) == (True, True, True)


def test_instructions_larger_than_the_context_fail_by_name_without_a_request(agents, model):
    execution = agents.idle(agents.launch(profile="wordy"))
    assert (status(execution), execution.error.reason, model.requests) == ("failed", "CONTEXT_TOO_SMALL", [])


def test_base64_in_a_text_takes_context_and_that_of_an_attachment_does_not():
    url = "data:image/png;base64," + "A" * 100_000
    for text in (f'<image href="{url}"/>', url, json.dumps({"url": url}, separators=(",", ":"))):
        assert Size.of(encode_body({"content": text})).media_bytes == 0
    for media in ({"url": url}, {"image_url": url}, {"file_data": url}, {"data": "A" * 100_000}):
        assert Size.of(encode_body(media)).text_bytes < 6000


def test_names_that_are_shaped_like_keys_cost_no_part_of_the_record(agents):
    run = agents.run(agents.launch(profile="sk-payments-and-refunds").run_id)
    assert (run.model, run.model_calls, run.step_count) == ("xai-grok-4-fast-reasoning", 1, 3)


def test_a_context_that_is_smaller_than_configured_is_detected(agents, model):
    model.answer = lambda r: Fail(400, "context_length_exceeded") if len(str(r.body)) > 60_000 else Say("It fits.")
    assert agents.idle(agents.launch("word " * 20_000)).last_answer == "It fits."
    model.answer = lambda request: Fail(400, "context_length_exceeded")
    model.requests.clear()
    assert (status(agents.idle(agents.launch("word " * 20_000))), len(model.requests)) == ("failed", 5)


@pytest.mark.parametrize(
    ("usage", "termination", "calls"),
    [
        ((10, 10), ended.TERMINATION_STEP_LIMIT, 5),
        ((20_000, 0), ended.TERMINATION_TOKEN_LIMIT, 3),
        ((0, 6000), ended.TERMINATION_COST_LIMIT, 2),
    ],
    ids=["steps", "tokens", "cost"],
)
def test_a_model_that_repeats_one_call_ends_at_a_named_limit(agents, model, desk, usage, termination, calls):
    model.answer = lambda request: Say(calls=LOOK.calls, usage=usage)
    launched = agents.launch(profile="limited")
    execution, run = agents.idle(launched), agents.run(launched.run_id)
    assert (run.termination, run.model_calls) == (termination, calls)
    assert (run.usage.total.value, run.usage.total.complete) == (calls * sum(usage), True)
    assert (status(execution), f"TERMINATION_{execution.error.reason}") == (
        "ready",
        ended.Termination.Name(termination),
    )

    model.answer = lambda request: Say("Done.")
    agents.resume(launched)
    assert not agents.idle(launched).HasField("error")


def test_the_time_limit_ends_a_call_that_hangs(agents, model):
    model.answer = held = Held()
    launched = agents.launch(profile="hasty", base={"end_when_idle": True})
    execution = agents.idle(launched)
    held.release.set()
    assert (status(execution), agents.run(launched.run_id).termination) == ("failed", ended.TERMINATION_TIME_LIMIT)


def test_a_tenants_daily_budget_holds_across_executions(rig, platform, shared_sandbox, model, desk):
    model.answer = lambda request: Say(calls=LOOK.calls, usage=(0, 3000))
    with Tenant(platform, shared_sandbox, rig.thrifty) as tenant, Agents(tenant.member()) as agents:
        first = agents.launch()
        assert (agents.idle(first).error.reason, len(model.requests)) == ("BUDGET_SPENT", 2)
        assert agents.run(agents.launch().run_id).termination == ended.TERMINATION_COST_LIMIT
        assert len(model.requests) == 2
        with pytest.raises(FailedPrecondition, match="No price is known for responses:scripted"):
            agents.launch(profile="talker")


def test_a_call_that_is_stopped_counts_against_the_budget(rig, platform, shared_sandbox, model):
    model.answer = held = Held()
    with Tenant(platform, shared_sandbox, rig.frugal) as tenant, Agents(tenant.member()) as agents:
        launched = agents.launch("word " * 40_000)
        eventually(lambda: held.waiting)
        agents.stop(launched)
        held.release.set()
        assert agents.idle(agents.launch()).error.reason == "BUDGET_SPENT"
