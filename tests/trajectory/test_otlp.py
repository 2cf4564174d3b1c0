"""The OTLP endpoints follow the specification, and store every span without loss."""

import gzip
import json
import random
import zlib
from concurrent.futures import ThreadPoolExecutor

import grpc
import psutil
import pytest
from google.rpc.status_pb2 import Status

from tests.support.trace_builders import SECONDS, Trace, key_values, request, step_id
from tests.trajectory.service_client import Endpoints, flags
from wakeline_chassis.call_admission import Admission
from wakeline_chassis.errors import StartupError
from wakeline_chassis.rpc.interceptor import Interceptor
from wakeline_trajectory.api.otlp_endpoints import ExportServicer
from wakeline_trajectory.otlp.http_bodies import MAX_BYTES, Format
from wakeline_trajectory.otlp.traces_and_logs import TRACES

JSON = "application/json"


def json_span(trace, number, **values):
    attributes = {"operation.name": {"stringValue": "chat"}} | {f"usage.{k}_tokens": v for k, v in values.items()}
    return {
        "traceId": trace.id.upper(),
        "spanId": step_id(number),
        "name": "chat",
        "kind": 3,
        "startTimeUnixNano": (SECONDS + number) * 10**9,
        "endTimeUnixNano": str((SECONDS + number + 1) * 10**9),
        "attributes": [{"key": f"gen_ai.{key}", "value": value} for key, value in attributes.items()],
    }


def json_body(*spans, **more):
    resource = {"attributes": [{"key": "service.name", "value": {"stringValue": "shop"}}]}
    return json.dumps({"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": spans}]}], **more}).encode()


def test_counts_are_read_from_strings_and_numbers_and_null_is_unknown(author, trace):
    values = [{"intValue": "70"}, {"intValue": 70}, {"stringValue": "70"}, {"intValue": None}, None, {"intValue": -1}]
    answer = author.post(json_body(*(json_span(trace, n, input=value) for n, value in enumerate(values, 1))), JSON)
    assert (answer.status_code, answer.headers["content-type"], answer.json()) == (200, JSON, {})
    counts = [flags(call.summary.usage.input) for call in author.calls(trace.id)]
    assert counts == [(70, True, True)] * 3 + [(0, False, False)] * 3


def test_gzipped_json_with_an_unknown_field_and_a_charset_is_accepted(author, trace):
    body = json_body(json_span(trace, 1, input={"intValue": "7"}) | {"novelty": {"a": [1]}}, novelty=1)
    assert (
        author.post(gzip.compress(body), "Application/JSON; charset=utf-8", content_encoding="gzip").status_code == 200
    )
    plain = Trace().span(1, 0, {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 7}, "chat", kind=3)
    assert author.everything(trace.id) == author.everything(author.export(plain).run_id)
    author.export(*trace.adopt([plain]))


def test_a_tool_result_with_nul_reads_back_intact(author, trace):
    result = "before\0after \x1b[2J 雪"
    run = author.export(trace.tool(2, 1, result), trace.span(1, name="nul\0" + "é" * 300))
    assert author.steps(trace.id)[1].output.text == author.read(trace.id, step_id(2), "OUTPUT").decode() == result
    assert run.name.startswith("nul\N{REPLACEMENT CHARACTER}é")


def test_half_of_a_surrogate_pair_loses_no_span(author, trace):
    span = json_span(trace, 1) | {"name": "cut \ud83d"}
    span["attributes"].append({"key": "gen_ai.output.messages", "value": {"stringValue": '["cut \\ud83d"]'}})
    assert author.post(json_body(span), JSON).json() == {}
    assert author.run(trace.id).name == author.steps(trace.id)[0].output.text == "cut \N{REPLACEMENT CHARACTER}"


def test_a_6_mib_export_is_stored(author, trace):
    result = random.Random(0).randbytes(3 * 2**20).hex()
    assert not author.export_over_grpc(request(trace.tool(1, 0, result))).HasField("partial_success")
    assert author.read(trace.id, step_id(1), "OUTPUT").decode() == result


def test_a_gzip_bomb_is_refused_in_bounded_memory(author, addresses):
    deflater = zlib.compressobj(wbits=31)
    first, repeated = (deflater.compress(bytes(2**20)) + deflater.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    bomb = first + repeated * 1023
    assert len(bomb) < 2**21
    answer = author.post(bomb, content_encoding="gzip")
    assert (answer.status_code, f"{MAX_BYTES:,}" in Status.FromString(answer.content).message) == (413, True)
    if psutil.LINUX:
        with open(f"/proc/{addresses.pid}/status") as status:  # noqa: PTH123
            (peak_kib,) = (int(line.split()[1]) for line in status if line.startswith("VmHWM"))
        assert peak_kib < 2**20 * 3 // 4


@pytest.mark.parametrize(
    ("body", "headers", "status"),
    [
        (b"\xff\xff", {}, 400),
        (b"{", {"content_type": JSON}, 400),
        (b"[]", {"content_type": JSON}, 400),
        (b'{"resourceSpans": 1}', {"content_type": JSON}, 400),
        (b"[" * 100_000, {"content_type": JSON}, 400),
        (b"not gzip", {"content_encoding": "gzip"}, 400),
        (gzip.compress(b"", mtime=0)[:-4], {"content_encoding": "gzip"}, 400),
        (b"", {"content_encoding": "br"}, 415),
        (b"", {"content_type": "text/plain"}, 415),
        (b"", {"authorization": "Bearer nonsense"}, 401),
        (bytes(MAX_BYTES + 1), {}, 413),
        (request(*[{}] * 50_001).SerializeToString(), {}, 413),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_refusal_is_a_status_in_the_requests_encoding(author, body, headers, status):
    answer = author.post(body, **headers)
    assert answer.status_code == status
    assert (
        answer.json()["message"] if headers.get("content_type") == JSON else Status.FromString(answer.content).message
    )


def test_an_empty_request_succeeds(author):
    assert [author.post(b"").status_code, author.post(b"{}", JSON).status_code] == [200, 200]
    assert not author.export_over_grpc(request()).HasField("partial_success")


def test_bad_spans_among_good_ones_are_a_partial_success(author, trace):
    no_id, no_time = trace.span(2), trace.span(3)
    no_id.span_id, no_time.start_time_unix_nano = bytes(8), 0
    refused = author.try_export(trace.span(1), no_id, no_time, trace.span(1, name="the same id"))
    assert refused.rejected_spans == 3
    assert all(words in refused.error_message for words in ("span id of 8", "start time", "other content"))
    bad = [json_span(trace, 5) | {"spanId": "not hex"}, json_span(trace, 6, input={"intValue": "many"}), 7]
    assert author.post(json_body(json_span(trace, 4), *bad), JSON).json()["partialSuccess"]["rejectedSpans"] == "3"
    assert [step.step_id for step in author.steps(trace.id)] == [step_id(1), step_id(4)]


@pytest.mark.parametrize(
    ("claims", "code", "status"),
    [({"aud": "other"}, "UNAUTHENTICATED", 401), ({"role": "auditor"}, "PERMISSION_DENIED", 403)],
)
def test_both_endpoints_check_the_token(platform, addresses, trace, claims, code, status):
    with Endpoints(platform, platform.token(**claims), addresses) as stranger:
        assert stranger.post(request(trace.span(1)).SerializeToString()).status_code == status
        with pytest.raises(grpc.RpcError) as refusal:
            stranger.export_over_grpc(request(trace.span(1)))
        assert refusal.value.code().name == code


def test_otlp_is_not_served_without_stated_roles():
    admission = Admission(tenant_rate=1, tenant_concurrency=1, concurrency=1)
    with pytest.raises(StartupError, match="which roles"):
        Interceptor(None, admission).handlers(TRACES.service, ExportServicer(TRACES, None))


def test_a_members_token_owns_what_it_sends(author, endpoints_for, operator, trace):
    assert author.export(trace.span(1, 0, {"user.id": "colleague"})).owner == "author"
    assert endpoints_for("colleague").try_export(trace.span(2, 1)).rejected_spans == 1
    assert operator.export(trace.span(4, 1)).owner == "author"
    assert (author.run(trace.id).step_count, endpoints_for("colleague").run_ids()) == (2, [])


def test_of_members_who_race_for_a_trace_one_gets_it_and_no_span_of_the_others(endpoints_for, operator):
    members, traces = [endpoints_for(user) for user in "abcdef"], [Trace() for _ in range(10)]

    def send(number):
        return [members[number].try_export(trace.span(number + 1, 99)).rejected_spans for trace in traces]

    with ThreadPoolExecutor(6) as pool:
        refusals = list(pool.map(send, range(6)))
    for trace, refused in zip(traces, zip(*refusals, strict=True), strict=True):
        assert (sum(refused), operator.run(trace.id).owner) == (5, "abcdef"[refused.index(0)])
        assert [step.step_id for step in operator.steps(trace.id)] == [step_id(refused.index(0) + 1)]


def test_a_trace_past_a_limit_is_refused_without_its_neighbours(author, trace):
    neighbour = Trace()
    refused = author.try_export(neighbour.span(1), *(trace.chat(n + 1, model=f"model-{n}") for n in range(257)))
    assert (refused.rejected_spans, refused.error_message) == (257, "A run may have 256 models.")
    assert (author.run_ids(), author.summary().model_calls) == ([neighbour.id], 0)


def test_with_an_operators_or_the_platforms_token_user_id_names_the_owner(author, operator, tenant, addresses, trace):
    assert operator.export(trace.chat(2, 1, input=5)).owner == "admin"
    assert operator.export(trace.span(1, 0, {"user.id": "author"})).owner == "author"
    assert (author.summary().usage.input.value, list(operator.groups("USER"))) == (5, ["author"])

    named, unnamed = Trace(), Trace()
    with Endpoints(tenant.platform, tenant.platform.token(role="platform"), addresses) as collector:
        spans = named.span(1, 0, {"user.id": "author"}), unnamed.span(1)
        assert not collector.try_export(*spans, wakeline_tenant=tenant.name).rejected_spans
    assert (set(author.run_ids()), operator.run(unnamed.id).owner) == ({trace.id, named.id}, "")


def test_nothing_of_a_span_is_lost(author, trace):
    odd = {
        "list": [1, 2.5, True],
        "map": {"bytes": b"\0\xff"},
        "empty": "",
        "long": "é}," * 5000,
        "wakeline.label.x": 1,
    }
    span = trace.chat(1, 0, odd, input=3)
    span.events.add(name="retry", time_unix_nano=5, attributes=key_values(odd))
    span.links.add(trace_id=b"t" * 16, span_id=b"s" * 8)
    span.trace_state, span.status.message = "a=b", "fine"
    export = request(span)
    export.resource_spans[0].scope_spans[0].scope.name = "tracer"
    author.export_over_grpc(export)
    assert Format.JSON.read(author.read(trace.id, step_id(1), "SPAN")) == (export, {})
    assert author.run_ids(labels={"x": "1"}, agent_id="shop") == [trace.id]


def _genai(messages):
    return {"gen_ai.operation.name": "chat", "gen_ai.input.messages": json.dumps(messages)}


def _openinference(messages):
    flat = {f"llm.input_messages.{n}.message.{k}": v for n, each in enumerate(messages) for k, v in each.items()}
    return {"openinference.span.kind": "LLM", "input.value": json.dumps({"messages": messages, "n": 1}), **flat}


@pytest.mark.parametrize(
    ("spelling", "size", "limit"), [(_genai, 1000, 4), (_openinference, 1000, 8), (_genai, 30, 60)]
)
def test_a_200_turn_run_takes_space_in_proportion_to_its_text(author, state, trace, spelling, size, limit):
    rng, messages, stored = random.Random(0), [], []
    for half in range(2):
        for batch in range(4):
            spans = []
            for turn in range(25):
                messages += [
                    {"role": role, "content": rng.randbytes(size // 2).hex()} for role in ("assistant", "user")
                ]
                spans.append(trace.span(1 + 100 * half + 25 * batch + turn, 999, spelling(messages)))
            assert not author.try_export(*spans).rejected_spans
        stored.append(state.bytes())
    # Stored as it arrives, the second hundred turns would take three times the first.
    assert stored[1] - stored[0] < 1.35 * stored[0]
    assert stored[1] < limit * size * len(messages)
    assert author.read_json(trace.id, step_id(200), "MESSAGES") == messages


def test_a_large_resource_is_not_multiplied_by_its_spans_or_scopes(author, trace):
    export = request(trace.span(1))
    (resource,) = export.resource_spans
    resource.resource.attributes.add(key="large").value.string_value = "x" * 2**20
    for _ in range(100_000):
        resource.scope_spans.add()
    assert author.post(export.SerializeToString()).status_code == 200
    resource.scope_spans[0].spans.extend(Trace().span(1) for _ in range(128))
    answer = author.post(export.SerializeToString())
    assert (answer.status_code, "once for each span" in Status.FromString(answer.content).message) == (413, True)
    assert author.run_ids() == [trace.id]


def test_too_many_spans_in_json_are_refused_before_they_are_read(author):
    answer = author.post(json_body(*["not a span"] * 50_001), JSON)
    assert (answer.status_code, answer.json()["message"]) == (413, "An export may have 50,000 spans.")


def test_a_flood_of_labels_is_refused_in_linear_time(author, trace):
    """In quadratic time these labels would take minutes, and the request would time out."""
    spans = [trace.span(n, 0, {f"wakeline.label.{n}.{k}": "v" for k in range(20)}) for n in range(1, 10_001)]
    refused = author.try_export(*spans)
    assert (refused.rejected_spans, refused.error_message) == (10_000, "A run may have 64 labels.")
