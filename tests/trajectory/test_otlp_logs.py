"""Model messages that are sent as OTLP logs are joined to their spans."""

import gzip
import itertools
import json
import random
from datetime import timedelta

import grpc
import pytest
from opentelemetry.proto.collector.logs.v1.logs_service_pb2_grpc import LogsServiceStub

from tests.support.trace_builders import Trace, logs_request, step_id, usage
from tests.support.waiting import eventually
from tests.trajectory.service_client import flags
from wakeline._chat_messages import pieces_of, role_of
from wakeline.history.v1.events_pb2 import SessionDeleted
from wakeline.tenants.v1.service_pb2 import UpdateTenantSettingsRequest
from wakeline_trajectory.otlp import json_encoding
from wakeline_trajectory.otlp.http_bodies import Format
from wakeline_trajectory.otlp.traces_and_logs import LOGS

SECRET = "the launch code"
DETAILS = "gen_ai.client.inference.operation.details"
CHAT = [("system", "Be brief."), ("user", "Hi"), ("assistant", "Yes?"), ("user", "Cold?")]


def sent(endpoints_for, trace, number=1):
    messages = json.loads(endpoints_for.read(trace.id, step_id(number), "MESSAGES") or "[]")
    return [(role_of(message), piece.text) for message in messages for piece in pieces_of(message)]


def one_event_for_each_message(trace):
    asked = [trace.log(1, f"gen_ai.{role}.message", {"content": text}, order=n) for n, (role, text) in enumerate(CHAT)]
    return [*asked, trace.log(1, "gen_ai.choice", {"index": 0, "message": {"content": "4 °C"}}, order=9)]


def named_by_an_attribute_with_json_bodies(trace):
    bodies = [*((f"gen_ai.{role}.message", {"content": text}) for role, text in CHAT)]
    bodies.append(("gen_ai.choice", {"message": {"role": "assistant", "content": "4 °C"}}))
    return [trace.log(1, "", json.dumps(body), {"event.name": name}) for name, body in bodies]


def geminis_contents(trace):
    def content(role, text):
        return {"content": {"role": role.replace("assistant", "model"), "parts": [{"text": text}]}}

    return [
        trace.log(1, "gen_ai.system.message", {"content": "Be brief."}),
        *(trace.log(1, "gen_ai.user.message", content(*message)) for message in CHAT[1:]),
        trace.log(1, "gen_ai.choice", content("assistant", "4 °C")),
    ]


def one_event_for_the_call(trace):
    def messages(*given):
        return [{"role": role, "parts": [{"type": "text", "content": text}]} for role, text in given]

    attributes = {
        "gen_ai.system_instructions": [{"type": "text", "content": "Be brief."}],
        "gen_ai.input.messages": messages(*CHAT[1:]),
        "gen_ai.output.messages": messages(("assistant", "4 °C")),
    }
    return [trace.log(1, DETAILS, attributes=attributes)]


@pytest.mark.parametrize(
    "shape",
    [one_event_for_each_message, named_by_an_attribute_with_json_bodies, geminis_contents, one_event_for_the_call],
)
def test_logs_are_joined_to_their_span_whichever_comes_first(author, shape):
    before, after = Trace(), Trace()
    assert not author.try_export_logs(*shape(before)).rejected_log_records
    for trace in (before, after):
        author.export(trace.chat(1, input=9, output=2))
    assert not author.try_export_logs(*shape(after)).rejected_log_records
    for trace in (before, after):
        assert (sent(author, trace), author.steps(trace.id)[0].output.text) == (CHAT, "4 °C")
        assert flags(author.run(trace.id).usage.total) == (11, True, True)
    assert author.everything(before.id) == author.everything(after.id)


def test_order_batching_and_repetition_of_logs_change_nothing(author):
    outcomes = []
    for seed in range(6):
        trace, rng = Trace(), random.Random(seed)
        records = [*one_event_for_each_message(trace), trace.log(1, DETAILS, attributes=usage(input=9, output=2))]
        sends = [
            (author.try_export_logs, rng.sample(records, 3)),
            *((author.try_export_logs, [each]) for each in records),
        ]
        sends += [(author.try_export, [span]) for span in (trace.chat(1, 2), trace.agent(2, input=9, output=2))]
        for send, parts in rng.sample(sends * 2, len(sends) * 2):
            assert not send(*parts).error_message
        assert (sent(author, trace), flags(author.run(trace.id).usage.total)) == (CHAT, (11, True, True))
        outcomes.append(author.everything(trace.id))
    assert all(one == other for one, other in itertools.pairwise(outcomes))


def test_a_retry_stores_nothing_and_a_message_said_twice_stays_twice(author, state, trace):
    twice = [trace.log(1, "gen_ai.user.message", {"content": "Again"})] * 2
    author.export(trace.chat(1))
    author.try_export_logs(*twice)
    stored = state.rows(), state.bytes()
    author.try_export_logs(*twice)
    assert ((state.rows(), state.bytes()), sent(author, trace)) == (stored, [("user", "Again")] * 2)


def test_logs_come_over_grpc_and_as_json_and_both_they_and_the_span_read_back_whole(author, trace):
    first, *rest = records = one_event_for_each_message(trace)
    author.export(span := trace.chat(1))
    with grpc.insecure_channel(author.at.grpc) as channel:
        LogsServiceStub(channel).Export(logs_request(first), metadata=[("authorization", f"Bearer {author.token}")])
    body = json_encoding.encode(logs_request(*rest))
    assert trace.id.encode() in body
    assert author.post(gzip.compress(body), "application/json", "/v1/logs", content_encoding="gzip").json() == {}
    assert Format.JSON.read(author.read(trace.id, step_id(1), "LOGS"), LOGS) == (logs_request(*records), {})
    kept, _ = Format.JSON.read(author.read(trace.id, step_id(1), "SPAN"))
    assert list(kept.resource_spans[0].scope_spans[0].spans) == [span]


def test_logs_without_content_do_not_hide_the_spans_own_messages(author, trace):
    own = {"llm.input_messages.0.message.role": "user", "llm.input_messages.0.message.content": "Hi"}
    author.export(trace.chat(1, 0, own))
    author.try_export_logs(
        trace.log(1, "gen_ai.user.message", {"content": "<elided>"}), trace.log(1, "gen_ai.tool.message")
    )
    assert sent(author, trace) == [("user", "Hi")]


def test_records_that_cannot_be_kept_are_reported(author, endpoints_for, state, trace):
    good, no_span = trace.log(1, "gen_ai.user.message", "Hi"), trace.log(0, "gen_ai.user.message", SECRET)
    refused = author.try_export_logs(good, no_span, trace.log(1, "", SECRET))
    assert refused.rejected_log_records == 2
    assert all(words in refused.error_message for words in ("span id", "begins with gen_ai."))
    assert (
        endpoints_for("colleague")
        .try_export_logs(*[trace.log(1, "gen_ai.user.message", SECRET)] * 2)
        .rejected_log_records
        == 2
    )
    assert not state.holds(SECRET)
    assert author.post(b"\xff\xff", path="/v1/logs").status_code == 400
    assert author.post(b"", path="/v1/logs", authorization="Bearer nonsense").status_code == 401
    assert author.post(logs_request(*[{}] * 50_001).SerializeToString(), path="/v1/logs").status_code == 413


def test_a_user_that_only_logs_name_owns_the_run(author, operator, trace):
    operator.try_export_logs(trace.log(1, "gen_ai.user.message", "Hi", {"user.id": "author"}))
    operator.export(trace.chat(1))
    assert sent(author, trace) == [("user", "Hi")]


@pytest.mark.parametrize("has_span", [True, False])
@pytest.mark.parametrize("removal", ["session", "run", "retention", "user"])
def test_every_removal_reaches_logs(author, operator, state, erase_user, trace, removal, has_span):
    record = trace.log(1, "gen_ai.choice", {"message": {"content": SECRET}}, {"gen_ai.conversation.id": "chat"})
    author.try_export_logs(record)
    run = author.export(trace.chat(1, input=5, output=1)) if has_span else author.run(trace.id)
    assert (run.missing_steps, run.usage.total.known, state.holds(SECRET)) == (not has_span, has_span, True)
    match removal:
        case "session":
            state.deliver(SessionDeleted(session_id="chat", owner="author"))
            assert not author.try_export_logs(trace.log(1, "gen_ai.user.message", SECRET)).rejected_log_records
            assert not author.try_export(trace.chat(1, input=5, output=1)).rejected_spans
            eventually(lambda: not state.holds(SECRET))
        case "run":
            author.delete(trace.id)
            assert author.try_export_logs(record).rejected_log_records == 1
            state.wait_for_rows({"run_ids": 1})
        case "retention":
            settings = operator.client.tenant_settings("trajectory")
            settings.UpdateTenantSettings(UpdateTenantSettingsRequest(retention=timedelta(seconds=1)))
            state.wait_for_rows({})
        case "user":
            erase_user("author")
            assert state.rows() == {}


def test_a_conversation_that_every_call_logs_again_is_stored_once(author, state, trace):
    texts = [random.Random(n).randbytes(2000).hex() for n in range(40)]
    for turn in range(1, 41):
        author.try_export_logs(*(trace.log(turn, "gen_ai.user.message", {"content": text}) for text in texts[:turn]))
    assert state.bytes() < 4 * sum(map(len, texts))
