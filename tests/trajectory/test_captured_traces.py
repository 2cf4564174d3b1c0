"""Traces captured from real instrumentations give the usage that their scripted model reported."""

import json
import random

import pytest

from tests.support.trace_builders import CAPTURES, Trace, capture
from tests.trajectory.service_client import flags
from wakeline._chat_messages import pieces_of
from wakeline.type.v1.termination_pb2 import TERMINATION_COMPLETED
from wakeline_trajectory.otlp.http_bodies import Format
from wakeline_trajectory.otlp.traces_and_logs import LOGS, TRACES

FRAMEWORKS = (
    *("google-adk-span", "haystack", "langfuse-v5", "langsmith-otel", "litellm", "logfire-openai", "mlflow"),
    *("mlflow-semconv", "openinference-crewai", "openinference-dspy", "openinference-llamaindex", "openlit"),
    *("openllmetry-langchain", "otel-openai-v2", "otel-openai-v2-latest"),
)
NAMES = (
    *("openinference-agents-nested.pb", "openinference-langgraph.pb", "openinference-openai.pb"),
    *("openinference-stream-without-usage.pb", "openllmetry-anthropic.pb", "pydantic-ai-openai.pb"),
    *("strands.pb", "vercel-ai.json"),
    *(f"frameworks/{name}.pb" for name in FRAMEWORKS),
)
# LiteLLM has no standard attribute for the cache, but the provider's usage is on its span.
BEYOND_EXPECTED = {"frameworks/litellm.pb": {"cached": 1024}}
# OpenLIT leaves the tool call out of the messages, and DSPy has none but its prompt.
WITHOUT_TOOL_CALL = ("frameworks/openlit.pb", "frameworks/openinference-dspy.pb")


def expected_of(name):
    folder, _, file = name.rpartition("/")
    return json.loads(capture(f"{folder or '.'}/expected.json"))[file] | BEYOND_EXPECTED.get(name, {})


def exports_of(name):
    """Returns a capture's exports, each as its signal, its format and its bytes."""
    logs = name.replace(".pb", ".logs.pb")
    spans = TRACES, Format.JSON if name.endswith(".json") else Format.PROTOBUF, capture(name)
    return [spans, (LOGS, Format.PROTOBUF, capture(logs))] if logs != name and (CAPTURES / logs).exists() else [spans]


def one_by_one(signal, export, run_id, trace):
    """Splits a capture into one export for each span or log record, with the trace id of `trace`."""
    for resource in getattr(export, signal.resources):
        for scope in getattr(resource, signal.scopes):
            for item in trace.adopt(each for each in getattr(scope, signal.items) if each.trace_id.hex() == run_id):
                inner = {"scope": scope.scope, signal.items: [item]}
                alone = signal.request(**{signal.resources: [{"resource": resource.resource, signal.scopes: [inner]}]})
                yield signal.path, alone.SerializeToString()


def value(count):
    return count.value if count.known else None


@pytest.mark.parametrize("name", NAMES)
def test_a_capture_gives_what_its_model_reported_also_span_by_span(author, name):
    want, exports = expected_of(name), exports_of(name)
    run_id = want["run_id"]
    for signal, given, body in exports:
        assert author.post(body, given.value, signal.path).status_code == 200
    run, steps, calls = whole = author.everything(run_id)
    got = {"model_calls": run.model_calls, "complete": run.usage.total.complete}
    got |= {name: value(getattr(run.usage, name)) for name in ("input", "output", "cached")}
    assert got == {key: want[key] for key in got}
    assert (run.termination, len(calls), run.cost.known) == (TERMINATION_COMPLETED, 2, want["input"] is not None)
    assert run.model.startswith(("gpt-5-mini", "claude-sonnet-4-5", "gemini-2.5-flash"))

    last = [step for step in steps if step.call_id == calls[1].call_id]
    answers = [step.output.text for step in last]
    assert any(
        "It is 4 °C in Tromsø." in text if "dspy" in name else text == "It is 4 °C in Tromsø." for text in answers
    )
    sent = max((json.loads(author.read(run_id, step.step_id, "MESSAGES") or "[]") for step in last), key=len)
    pieces = [piece for message in sent for piece in pieces_of(message)]
    assert any("How cold is it in Tromsø?" in piece.text for piece in pieces if piece.kind == "text")
    assert "4 °C" in pieces[-1].text
    assert [piece.name for piece in pieces if piece.kind == "tool call"] == ["weather"] * (
        name not in WITHOUT_TOOL_CALL
    )

    for seed in range(2):
        trace = Trace()
        parsed = [(signal, given.read(body, signal)[0]) for signal, given, body in exports]
        singles = [single for signal, export in parsed for single in one_by_one(signal, export, run_id, trace)]
        for path, body in random.Random(seed).sample(singles, len(singles)):
            assert author.post(body, path=path).content == b""
        assert author.everything(trace.id) == whole


@pytest.mark.parametrize(
    ("name", "costs"),
    [
        ("price_provider_prefix", ["0.35", "0.45", "0.35", "0.055", "0.45", "0.055", "0.45", "0.35"]),
        ("price_service_tier", ["0.225", "0.45", "0.1125"]),
        ("usage_thinking_only_in_total", ["0.0083"]),
    ],
)
def test_the_shared_pricing_cases_cost_their_list_prices(author, name, costs):
    assert author.post(capture(f"../prices/{name}.otlp.json"), Format.JSON.value).status_code == 200
    assert [flags(author.run(run_id).cost) for run_id in sorted(author.run_ids())] == [
        (cost, True, True) for cost in costs
    ]
