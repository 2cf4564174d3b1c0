"""Traced and recorded runs are replayed from what their first model call was sent, or skipped with the reason."""

import json
import time

import pytest

import wakeline
from tests.support.launch_executions import in_order
from tests.support.replays import Replays, divergences, status
from tests.support.scripted_model import Say
from tests.trajectory.service_client import Endpoints
from tests.trajectory.test_captured_traces import NAMES, expected_of, exports_of
from wakeline._chat_messages import Piece
from wakeline.trajectory.v1.service_pb2 import RecordRunsRequest
from wakeline_runtime.prompts import NOT_RUN_IN_REPLAY
from wakeline_runtime.replays import recorded_messages
from wakeline_runtime.replays.reasons import Skipped
from wakeline_runtime.replays.recorded_messages import Item

DSPY = "frameworks/openinference-dspy.pb"


def asks(*calls):
    made = [{"id": id_, "type": "function", "function": {"name": name, "arguments": text}} for id_, name, text in calls]
    return {"role": "assistant", "tool_calls": made}


def test_a_recorded_run_gets_its_conversation_and_its_own_tools_answered_from_the_record(agents, model, desk):
    messages = [
        {"role": "system", "content": "Be kind."},
        {"role": "user", "content": "Where is order 7?"},
        asks(("a", "track", '{"order": 7}')),
        {"role": "tool", "tool_call_id": "a", "content": "Lost."},
        {"role": "assistant", "content": "It is lost."},
        {"role": "user", "content": "Refund it."},
    ]
    with wakeline.Recorder(agent_id="support", model="gpt-4o", client=agents.client) as source:
        with source.model_call(messages) as call, call.attempt() as attempt:
            attempt.answered("", input_tokens=10, output_tokens=1)
        for name, result in (("refund_order", "R-1"), ("post", "Sent.")):
            with source.tool_call(name, {"order": 7}) as tool:
                tool.result = result
    calls = [("refund_order", {"order": 7}), ("refund_order", {"order": 8}), ("desk__post", {"order": 7})]
    model.answer = lambda request: Say(calls=calls) if len(request.tool_results) == 1 else Say("Done.")

    (run,) = Replays(agents.client).replay(source.run_id)

    first, last = model.requests
    assert [each["role"] for each in first.body["messages"]] == [each["role"] for each in messages]
    assert (first.body["messages"][0]["content"], first.user_texts) == ("Be kind.", ["Where is order 7?", "Refund it."])
    assert [name for name in first.tool_names if not name.startswith("desk__")] == ["refund_order"]
    assert last.tool_results == ["Lost.", "R-1", NOT_RUN_IN_REPLAY, "Sent."]
    assert (divergences(run), desk.calls) == ([("refused", "refund_order", '{"order": 8}')], [])


def test_a_run_with_only_a_prompt_is_replayed_and_one_without_its_whole_input_is_skipped(agents, model):
    def record(run_id, **step):
        ended = {"termination": "TERMINATION_COMPLETED", "start_time": {"seconds": 1}, "end_time": {"seconds": 2}}
        return {"run_id": run_id, **ended, "steps": [{"step_id": "1", "start_time": {"seconds": 1}, **step}]}

    picture = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:image/png;base64,"}}]}]
    runs = [
        record("prompt", kind="STEP_KIND_PROMPT", input={"text": "Hello. " * 5000}),
        record("silent", kind="STEP_KIND_MODEL_CALL"),
        record("cut", kind="STEP_KIND_MODEL_CALL", messages={"text": '[{"role": "us', "truncated": True}),
        record("picture", kind="STEP_KIND_MODEL_CALL", messages={"text": json.dumps(picture)}),
        record("gap", kind="STEP_KIND_PROMPT", input={"text": "Hello."}) | {"step_total": 2},
    ]
    agents.client.trajectory.RecordRuns(RecordRunsRequest(runs=runs))

    replayed = Replays(agents.client).replay(*(each["run_id"] for each in runs))

    assert [(status(run), run.error.reason) for run in replayed] == [
        ("completed", ""),
        ("skipped", "INPUT_NOT_RECORDED"),
        ("skipped", "INPUT_NOT_RECORDED"),
        ("skipped", "INPUT_UNSUPPORTED"),
        ("skipped", "SOURCE_INCOMPLETE"),
    ]
    assert [request.user_texts for request in model.requests] == [["Hello. " * 5000]]


def test_a_run_that_names_another_users_session_gives_away_none_of_it(agents, tenant, model):
    private = agents.launch("A secret.")
    agents.run(private.run_id)
    step = {"step_id": "1", "kind": "STEP_KIND_MODEL_CALL", "start_time": {"seconds": 1}}
    step["messages"] = {"entry_id": f"{private.run_id}.prompt"}
    ended = {"termination": "TERMINATION_COMPLETED", "start_time": {"seconds": 1}, "end_time": {"seconds": 2}}
    colleague = tenant.member("colleague")
    for client, run_id in ((agents.client, "own"), (colleague, "foreign")):
        record = {"run_id": run_id, "session_id": private.session_id, "steps": [step], **ended}
        client.trajectory.RecordRuns(RecordRunsRequest(runs=[record]))

    assert Replays(colleague).replay("foreign")[0].error.reason == "INPUT_NOT_RECORDED"
    assert ("user", "A secret.") in agents.transcript(Replays(agents.client).replay("own")[0])


def send_trace(tenant, name):
    """Sends a captured trace, and returns its run's id."""
    platform = tenant.platform
    with Endpoints(platform, tenant.token("author"), platform.status().services["trajectory"]) as collector:
        for signal, given, body in exports_of(name):
            collector.post(body, given.value, signal.path).raise_for_status()
    return expected_of(name)["run_id"]


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in NAMES if name != DSPY])
def test_a_real_frameworks_trace_is_replayed_with_its_recorded_tool_result(agents, tenant, model, name):
    model.answer = in_order(Say(calls=[("weather", {"city": "Tromsø"})]))

    (run,) = Replays(agents.client).replay(send_trace(tenant, name))

    assert (status(run), run.recorded_calls, run.matched_calls) == ("completed", 1, 1)
    assert "How cold is it in Tromsø?" in model.requests[0].user_texts[0]
    assert "4 °C" in model.requests[1].tool_results[0]


@pytest.mark.slow
def test_dspys_trace_is_skipped_because_it_has_only_a_printed_request(agents, tenant, model):
    (run,) = Replays(agents.client).replay(send_trace(tenant, DSPY))
    assert (status(run), run.error.reason, model.requests) == ("skipped", "INPUT_UNSUPPORTED", [])


def test_results_that_arrive_out_of_order_are_paired_by_their_ids():
    results = [{"role": "tool", "tool_call_id": id_, "content": id_.upper()} for id_ in "ba"]
    items = recorded_messages.items_of([asks(("a", "get", '{"n": 1}'), ("b", "get", '{"n": 2}')), *results])
    found = recorded_messages.answered_calls(items)
    assert [(call.arguments, call.result.text) for call in found] == [({"n": 1}, "A"), ({"n": 2}, "B")]


def test_a_result_without_an_id_answers_the_first_open_call_of_its_tool():
    calls = [Piece("tool call", f'{{"n": {n}}}', name, id_) for n, (name, id_) in enumerate(["aw", "bx", "by", "cz"])]
    results = [("first", "", "x"), ("second", "b", ""), ("third", "", ""), ("stray", "a", ""), ("stray", "", "x")]
    items = [Item("", piece) for piece in (*calls, *(Piece("tool result", *each) for each in results))]
    found = [(call.arguments["n"], call.result.text) for call in recorded_messages.answered_calls(items)]
    assert found == [(0, "third"), (1, "first"), (2, "second")]


def test_many_results_in_the_opposite_order_are_paired_quickly():
    calls = [Item("assistant", Piece("tool call", "{}", "get", str(n))) for n in range(10_000)]
    results = [Item("tool", Piece("tool result", each.piece.call_id, call_id=each.piece.call_id)) for each in calls]
    start = time.process_time()
    found = recorded_messages.answered_calls([*calls, *results[::-1]])
    assert time.process_time() - start < 1
    assert [call.result.text for call in found] == [each.piece.call_id for each in calls]


@pytest.mark.parametrize(
    ("role", "content"), [("request", "{}"), ("user", "Request(model='m', messages=(Message(role='user'),), tools=())")]
)
def test_a_request_of_unknown_form_is_not_taken_for_a_prompt(role, content):
    with pytest.raises(Skipped, match="cannot read"):
        recorded_messages.to_input(recorded_messages.items_of([{"role": role, "content": content}]))


@pytest.mark.parametrize("prompt", ["Why does Request(model='m', messages=[]) fail?", "Point(x=1)"])
def test_a_prompt_that_quotes_code_is_a_prompt(prompt):
    assert [part.text for part in recorded_messages.to_input(recorded_messages.items_of([prompt]))[1]] == [prompt]
