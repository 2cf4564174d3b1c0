"""Small hand-written spans of each convention give the right usage, including usage found only in a response."""

import json
import random

import pytest
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from tests.support.trace_builders import key_values, request, step_id
from tests.trajectory.service_client import flags
from wakeline._chat_messages import pieces_of, role_of
from wakeline.trajectory.v1.service_pb2 import STEP_PART_MESSAGES, STEP_PART_REPLY
from wakeline_trajectory.otlp import spans_to_steps
from wakeline_trajectory.otlp.conventions import CONVENTIONS

SONNET, FLASH = "claude-sonnet-4-5", "gemini-2.5-flash"
ASKED, ANSWER = [{"role": "user", "content": "Hi"}], {"role": "assistant", "content": "Hello"}
# Each provider's way to report 1,000 input tokens of which 300 were cached, and 50 output tokens.
OPENAI = {"prompt_tokens": 1000, "completion_tokens": 50, "prompt_tokens_details": {"cached_tokens": 300}}
ANTHROPIC = {
    "input_tokens": 600,
    "output_tokens": 50,
    "cache_read_input_tokens": 300,
    "cache_creation_input_tokens": 100,
}
LANGCHAIN = {
    "input_tokens": 1000,
    "output_tokens": 50,
    "total_tokens": 1050,
    "input_token_details": {"cache_read": 300},
}
GEMINI = {
    "prompt_token_count": 1000,
    "cached_content_token_count": 300,
    "candidates_token_count": 20,
    "thoughts_token_count": 30,
    "total_token_count": 1050,
}


def encoded(attributes):
    return {key: json.dumps(value) if isinstance(value, dict | list) else value for key, value in attributes.items()}


def langfuse(usage, model="gpt-4o"):
    about = {"type": "generation", "model.name": model, "usage_details": usage, "input": ASKED, "output": ANSWER}
    return {f"langfuse.observation.{key}": value for key, value in about.items()}


def mlflow(response, model="gpt-4o"):
    inputs = {"model": model, "messages": ASKED}
    return {"mlflow.spanType": '"CHAT_MODEL"', "mlflow.spanInputs": inputs, "mlflow.spanOutputs": response}


def langchain(kind, content, **more):
    return {"lc": 1, "type": "constructor", "kwargs": {"type": kind, "content": content, **more}}


def haystack(usage, model):
    reply = {"role": "assistant", "content": [{"text": "Hello"}], "meta": {"model": model, "usage": usage}}
    about = {
        "type": "AcmeChatGenerator",
        "input": {"messages": ASKED},
        "output": {"replies": [reply, reply | {"content": []}]},
    }
    return {f"haystack.component.{key}": value for key, value in about.items()}


def genai(model, **usage):
    about = {"gen_ai.request.model": model, "gen_ai.input.messages": ASKED, "gen_ai.output.messages": [ANSWER]}
    return about | {f"gen_ai.usage.{name}": count for name, count in usage.items()}


CALLS = {
    "Langfuse with OpenAI's usage": langfuse(OPENAI),
    "Langfuse's buckets": langfuse(
        {"input": 700, "input_cache_read": 300, "output": 20, "output_reasoning": 30, "total": 1050}
    ),
    "Langfuse's buckets, not subtracted": langfuse(
        {"input": 1000, "input_cache_read": 300, "output": 50, "output_reasoning": 30, "total": 1050}
    ),
    "Langfuse with Anthropic": langfuse(
        {"input": 600, "output": 50, "cache_read_input_tokens": 300, "input_cache_creation_1h": 100}, SONNET
    ),
    "MLflow 2": mlflow({"choices": [{"message": ANSWER}], "usage": OPENAI}),
    "MLflow 3.1 with Anthropic": mlflow(ANSWER | {"type": "message", "usage": ANTHROPIC}, SONNET)
    | {"mlflow.chat.tokenUsage": {"input_tokens": 600, "output_tokens": 50, "total_tokens": 650}},
    "MLflow with Bedrock": mlflow(
        {
            "output": {"message": {"role": "assistant", "content": [{"text": "Hello"}]}},
            "usage": {"inputTokens": 700, "cacheReadInputTokens": 300, "outputTokens": 50, "totalTokens": 1050},
        }
    ),
    "LangSmith": {
        "langsmith.span.kind": "llm",
        "gen_ai.request.model": "gpt-4o",
        "gen_ai.prompt": {"messages": [[langchain("human", "Hi")]]},
        "gen_ai.completion": {"generations": [[{"message": langchain("ai", "Hello", usage_metadata=LANGCHAIN)}]]},
    },
    "Haystack": haystack(OPENAI, "gpt-4o"),
    "Haystack with Anthropic": haystack(
        {"prompt_tokens": 700, "completion_tokens": 50, "cache_read_input_tokens": 300}, SONNET
    ),
    "ADK 1.5, which gives the total as the output": {
        "gen_ai.request.model": FLASH,
        "gen_ai.usage.input_tokens": 1000,
        "gen_ai.usage.output_tokens": 1050,
        "gcp.vertex.agent.llm_request": {"contents": [{"role": "user", "parts": [{"text": "Hi"}]}]},
        "gcp.vertex.agent.llm_response": {
            "content": {"role": "model", "parts": [{"text": "Hm", "thought": True}, {"text": "Hello"}]},
            "usage_metadata": GEMINI,
        },
    },
    "Logfire 3 with Anthropic": {
        "async": False,
        "request_data": {"model": SONNET, "messages": ASKED},
        "response_data": {"message": ANSWER, "usage": ANTHROPIC},
    },
    "Logfire with OpenAI Agents": {
        "logfire.span_type": "span",
        "gen_ai.request.model": "gpt-4o",
        "gen_ai.usage.raw": OPENAI,
        "request_data": {"messages": [*ASKED, ANSWER]},
        "input": ASKED,
        "output": [ANSWER],
    },
    "Pydantic AI 0.4": {
        "gen_ai.request.model": "gpt-4o",
        **{f"gen_ai.usage.{key}_tokens": n for key, n in (("input", 1000), ("output", 50), ("details.cached", 300))},
        "events": [
            {"event.name": "gen_ai.user.message", **ASKED[0]},
            {"event.name": "gen_ai.choice", "message": ANSWER},
        ],
    },
    "LiteLLM": genai("gpt-4o", input_tokens=1000, output_tokens=50)
    | {"metadata.usage_object": str(OPENAI | {"x": None})},
    "botocore": genai(SONNET, input_tokens=700, output_tokens=50, cache_read_input_tokens=300)
    | {"rpc.service": "Bedrock Runtime"},
    "OpenLIT with Gemini": genai(FLASH, input_tokens=1000, cached_tokens=300, output_tokens=30, reasoning_tokens=20)
    | {"gen_ai.provider.name": "gcp.gemini", "gen_ai.client.token.usage": 1030},
    "thinking only in Gemini's total": genai(
        FLASH, input_tokens=1000, cached_tokens=300, output_tokens=20, total_tokens=1050
    ),
    "Semantic Kernel's older operation": genai("gpt-4o", input_tokens=1000, cached_tokens=300, output_tokens=50)
    | {"gen_ai.operation.name": "chat.completions"},
    "smolagents": {
        "openinference.span.kind": "LLM",
        "llm.model_name": "gpt-4o",
        "llm.token_count.prompt": 1000,
        "input.value": {"messages": ASKED},
        "output.value": ANSWER
        | {"raw": "Chat(id='a', usage=Usage(completion_tokens=50, prompt_tokens=1000, cached_tokens=300))"},
    },
}


def assert_is_the_call(author, run):
    counts = [flags(count) for count in (run.usage.input, run.usage.cached, run.usage.output)]
    assert (run.model_calls, counts) == (1, [(1000, True, True), (300, True, True), (50, True, True)])
    assert run.model in ("gpt-4o", SONNET, FLASH)
    (step,) = (step for step in author.steps(run.run_id) if step.call_id)
    (sent,) = author.read_json(run.run_id, step.step_id, "MESSAGES")
    assert (role_of(sent), [piece.text for piece in pieces_of(sent)], step.output.text) == ("user", ["Hi"], "Hello")


@pytest.mark.parametrize("name", CALLS)
def test_a_call_has_its_tokens_model_and_messages(author, trace, name):
    assert_is_the_call(author, author.export(trace.span(1, 0, encoded(CALLS[name]))))


def test_llamaindex_has_its_call_in_events(author, trace):
    blocks = [[{"block_type": "text", "text": text}] for text in ("Hi", "Hello")]
    start = {"model_dict.model": "gpt-4o", "messages": [{"role": "user", "blocks": blocks[0]}]}
    usage = {"prompt_tokens": 1000, "completion_tokens": 50, "prompt_tokens_details.cached_tokens": 300}
    end = {"message.role": "assistant", "message.blocks": blocks[1]} | {f"raw.usage.{k}": v for k, v in usage.items()}
    events = {"LLMChatStartEvent": start, "LLMChatEndEvent": {f"response.{key}": value for key, value in end.items()}}
    listed = [Span.Event(name=name, attributes=key_values(encoded(event))) for name, event in events.items()]
    assert_is_the_call(author, author.export(trace.span(1, events=listed)))


@pytest.mark.parametrize(
    ("name", "attributes"),
    [
        ("OpenAI._prepare_chat_with_tools", {"openinference.span.kind": "LLM", "llm.model_name": "gpt-4o"}),
        ("Models.count_tokens", {"mlflow.spanType": '"LLM"'}),
        ("ChatPromptTemplate", {"langsmith.span.kind": "prompt", "gen_ai.operation.name": "chat"}),
        ("Retriever", {"langsmith.span.kind": "retriever", "gen_ai.operation.name": "embeddings"}),
        ("RunnablePassthrough", {"langsmith.span.kind": "chain", "gen_ai.usage.input_tokens": 1000}),
        ("a chain that returns the answer", {"mlflow.spanType": '"CHAIN"', "mlflow.spanOutputs": {"usage": OPENAI}}),
        ("litellm_request", CALLS["LiteLLM"] | {"litellm.cache_hit": True}),
        ("the start of a stream", {"logfire.span_type": "span", "async": True, "request_data": {"model": "gpt-4o"}}),
    ],
)
def test_a_span_that_only_looks_like_a_call_adds_nothing(author, trace, name, attributes):
    beside = trace.span(2, 1, encoded(attributes), name=name)
    assert_is_the_call(author, author.export(trace.span(1), beside, trace.span(3, 1, encoded(CALLS["Haystack"]))))


def test_an_adk_agent_that_takes_over_makes_its_own_call(export_in_any_order, trace):
    handed_over = trace.span(2, 1, name="agent_run [billing]")
    run = export_in_any_order(trace.chat(1, input=100), handed_over, trace.chat(3, 2, input=5))
    assert (run.model_calls, run.usage.input.value) == (2, 105)


def test_old_langsmith_leaves_out_anthropics_cache(author, trace):
    usage = {"input_tokens": 600, "output_tokens": 50, "total_tokens": 650, "input_token_details": {"cache_read": 400}}
    response = json.dumps({"message": ANSWER | {"stop_sequence": None, "usage_metadata": usage}}, separators=(",", ":"))
    counts = {"langsmith.span.kind": "llm", "gen_ai.completion": response}
    run = author.export(trace.chat(1, 0, counts, model=SONNET, input=600, output=50, total=650))
    assert (flags(run.usage.input), run.usage.cached.known, run.cost.complete) == ((1000, True, True), False, False)


def test_an_answer_that_looks_like_usage_is_not_believed(author, trace):
    answer = encoded({"output.value": {"usage": {"input_tokens": 9999, "output_tokens": 9999}}})
    assert author.export(trace.chat(1, 0, answer, input=10, output=1)).usage.total.value == 11


GROUNDED = {"output.value": {"candidates": [{"grounding_metadata": {"web_search_queries": ["Tromsø"]}}]}}


@pytest.mark.parametrize(("model", "attributes"), [("gpt-4o", {}), (SONNET, {}), (FLASH, GROUNDED)])
def test_tokens_that_only_the_total_shows_make_the_usage_incomplete(author, trace, model, attributes):
    run = author.export(trace.chat(1, 0, encoded(attributes), model=model, input=1000, cached=0, output=20, total=4000))
    assert (flags(run.usage.total), run.cost.complete) == ((1020, True, False), False)


@pytest.mark.parametrize(
    "response",
    [
        {"usage": OPENAI | {"completion_tokens_details": {"audio_tokens": 40}}},
        {"usage": ANTHROPIC | {"server_tool_use": {"web_search_requests": 1}}},
        {"usage": OPENAI, "output": [{"type": "web_search_call"}]},
        {"usage_metadata": GEMINI | {"prompt_tokens_details": [{"modality": "AUDIO", "token_count": 900}]}},
    ],
)
def test_charges_for_more_than_text_make_the_cost_incomplete(author, trace, response):
    run = author.export(trace.span(1, 0, encoded(mlflow(response))))
    assert (flags(run.usage.total), run.cost.known, run.cost.complete) == ((1050, True, True), True, False)


@pytest.mark.parametrize(
    ("attributes", "tier"),
    [
        ({"openai.request.service_tier": "priority", "openai.response.service_tier": "default"}, "default"),
        ({"gen_ai.openai.request.service_tier": "flex"}, "flex"),
        ({"langfuse.observation.model.parameters": {"service_tier": "flex"}}, "flex"),
        (
            {"llm.invocation_parameters": {"service_tier": "auto"}, "output.value": {"service_tier": "priority"}},
            "priority",
        ),
        ({"gen_ai.usage.raw": ANTHROPIC | {"service_tier": "batch"}}, "batch"),
        ({"gen_ai.usage.raw": ANTHROPIC | {"service_tier": "standard", "speed": "fast"}}, "fast"),
        ({"ai.response.providerMetadata": {"openai": {"serviceTier": "flex"}}}, "flex"),
    ],
)
def test_the_tier_that_served_a_call_comes_before_the_one_asked_for(author, trace, attributes, tier):
    author.export(trace.chat(1, 0, encoded(attributes)))
    assert author.calls(trace.id)[0].events[0].service_tier == tier


def test_one_hour_cache_writes_in_a_response_are_priced(author, trace):
    usage = ANTHROPIC | {"cache_creation": {"ephemeral_1h_input_tokens": 100}}
    run = author.export(trace.span(1, 0, encoded(mlflow({"usage": usage}, SONNET))))
    # 600 at $3 a million, 300 at $0.30, 100 at $6 and 50 at $15.
    assert (run.usage.cache_write_1h, flags(run.cost)) == (100, ("0.00324", True, True))


@pytest.mark.parametrize("parent", [1, 4], ids=["beside the chat", "beneath it"])
def test_embedding_and_rerank_calls_are_priced_and_are_not_the_runs_model(export_in_any_order, trace, parent):
    rerank = {"openinference.span.kind": "RERANKER", "reranker.model_name": "rerank-v5.0-pro"}
    run = export_in_any_order(
        trace.span(1),
        trace.span(2, parent, encoded(langfuse({"input": 100_000}, "text-embedding-3-small"))),
        trace.span(3, 1, rerank | {"llm.token_count.total": 100_000}),
        trace.chat(4, 1, input=1000, cached=0, output=0),
    )
    assert (run.model, run.model_calls, flags(run.usage.total)) == ("gpt-4o", 3, (201_000, True, True))
    # $0.002, $0.005 and $0.0025.
    assert flags(run.cost) == ("0.0095", True, True)


def test_a_trace_that_only_embeds_is_complete_and_has_no_model(export_in_any_order, trace):
    about = {"ai.model.id": "text-embedding-3-small", "ai.usage.tokens": 8}
    outer, inner = (about | {"ai.operationId": name} for name in ("ai.embed", "ai.embed.doEmbed"))
    run = export_in_any_order(trace.span(1, 0, outer), trace.span(2, 1, inner))
    assert (run.model, run.model_calls, flags(run.usage.total), run.cost.complete) == ("", 1, (8, True, True), True)


@pytest.mark.parametrize(
    "sign",
    [
        {"attributes": {"gen_ai.operation.name": "invoke_agent"}},
        {"attributes": {"genkit:metadata:subtype": "model"}},
        {"attributes": {"acme.usage.promptTokens": 12}},
        {"attributes": {"model": "claude-sonnet-4-5"}},
        {"attributes": {"url.full": "http://gateway/v1/chat/completions"}},
        {"name": "call_llm"},
        {"dropped_attributes_count": 3},
    ],
    ids=str,
)
def test_signs_of_a_call_make_the_usage_unknown_until_a_call_is_read(author, trace, sign):
    plain = author.export(trace.span(1, 0, {"url.full": "http://shop/v1/orders", "model": "Order"}))
    assert (flags(plain.usage.total), flags(plain.cost)) == ((0, True, True), ("0", True, True))
    suspect = author.export(trace.span(2, 1, **sign))
    assert (suspect.model_calls, suspect.usage.total.known, suspect.cost.known) == (0, False, False)
    assert not author.summary().cost.complete
    assert flags(author.export(trace.chat(3, 2, input=5, cached=0, output=1)).usage.total) == (6, True, True)
    assert author.summary().cost.complete


def test_mlflows_quoted_session_is_read_without_its_quotes(author, trace):
    about = {"mlflow.spanType": '"TOOL"', "session.id": '"chat-42"', "mlflow.spanOutputs": '"4 \\u00b0C"'}
    assert author.export(trace.span(1, 0, about)).session_id == "chat-42"
    assert author.read(trace.id, step_id(1), "OUTPUT").decode() == "4 °C"


def mutated(value, rng):
    if rng.random() < 0.15:
        return rng.choice([None, -1, 1e400, 10**30, True, "", "\ud800", [], [[]], {}, {"type": []}, ["\ud800"]])
    if isinstance(value, dict):
        return {key: mutated(each, rng) for key, each in value.items()}
    return [mutated(each, rng) for each in value] if isinstance(value, list) else value


def test_json_of_any_other_shape_never_fails_an_export(trace):
    rng = random.Random(0)
    keys = [key for convention in CONVENTIONS for names in convention.facts.values() for key in names]
    bodies = [value for call in CALLS.values() for value in call.values() if isinstance(value, dict | list)]
    bodies += [{"id": "a", "model": "m", "service_tier": "flex", "usage": OPENAI}, "text"]
    for _ in range(1500):
        attributes = rng.choice(list(CALLS.values())) | {rng.choice(keys): rng.choice(bodies) for _ in range(4)}
        garbled = {key: json.dumps(mutated(value, rng)) for key, value in attributes.items() if rng.random() < 0.7}
        span = trace.span(1, 0, encoded(attributes) | garbled)
        (read,), refused = spans_to_steps.read(request(span))
        assert not refused
        assert all(0 <= count < 2**63 for count in read.outline.tokens.values())
        for part in (STEP_PART_MESSAGES, STEP_PART_REPLY):
            assert isinstance(json.loads(spans_to_steps.render(part, span, b"") or "[]"), list)
