"""One real model call counts once, however many spans describe it, and in whatever order they come."""

import json
import random

import pytest
from opentelemetry.proto.trace.v1.trace_pb2 import SPAN_FLAGS_CONTEXT_IS_REMOTE_MASK

from tests.support.trace_builders import SECONDS, Trace, during, request, step_id
from tests.trajectory.service_client import flags
from wakeline._chat_messages import pieces_of
from wakeline.trajectory.v1 import run_pb2
from wakeline.type.v1.termination_pb2 import TERMINATION_COMPLETED, TERMINATION_FAILED


def random_spans(rng):
    trace, spans, variety = Trace(), [], rng.choice([2, 100])
    has_totals = rng.random() < 0.5
    for number in rng.sample(range(1, 15), 14):
        # Now and then a parent that never comes, or a circle.
        parent = rng.randrange(17) if rng.random() < 0.15 else rng.randrange(max(0, number - 4), number)
        counts = {name: rng.randrange(variety) for name in ("input", "output", "cached") if rng.random() < 0.6}
        about = {key: rng.choice("ab") for key in ("session.id", "user.id", "wakeline.label.k") if rng.random() < 0.2}
        response, model = rng.choice(["", "", "", "x", "y", "z"]), rng.choice(["gpt-4o", "o3"])
        chat = trace.chat(number, parent, about, response=response, model=model, **counts)
        # An agent's total has a trace with a gap counted whole, so some traces go without.
        agent = trace.agent(number, parent, about, **(counts if has_totals else {}))
        others = [agent, trace.span(number, parent), trace.tool(number, parent)]
        span, start = rng.choice([chat] * 3 + others), rng.randrange(12)
        span.name = rng.choice(["one source", "another"])
        span.flags = SPAN_FLAGS_CONTEXT_IS_REMOTE_MASK if rng.random() < 0.1 else 0
        spans.append(during(span, start, start + rng.randrange(8)))
    return spans


@pytest.mark.parametrize("first_seed", range(0, 120, 40))
def test_order_batching_and_repetition_never_change_a_trace(operator, first_seed):
    """Forty traces share each batch, as they do behind a collector."""
    pairs, batches = [], [[] for _ in range(20)]
    for seed in range(first_seed, first_seed + 40):
        rng = random.Random(seed)
        spans, scattered = random_spans(rng), Trace()
        pairs.append((seed, spans, scattered))
        for span in scattered.adopt(spans + rng.choices(spans, k=4)):
            rng.choice(batches).append(span)
    for batch in batches:
        assert not operator.try_export(*batch).rejected_spans
    once = operator.summary()
    assert not operator.try_export(*(span for _, spans, _ in pairs for span in spans)).rejected_spans
    for seed, spans, scattered in pairs:
        assert operator.everything(scattered.id) == operator.everything(spans[0].trace_id.hex()), seed
    for by in ("USER", "MODEL"):
        assert sum(each.usage.total.value for each in operator.groups(by).values()) == 2 * once.usage.total.value > 0


def test_cached_tokens_are_added_to_an_input_that_excludes_them(author, trace):
    assert author.export(trace.chat(1, input=20, cached=500, output=1)).usage.input.value == 520


def test_reasoning_is_added_to_an_output_that_excludes_it(author, trace):
    usage = author.export(trace.chat(1, input=10, output=30, reasoning=200)).usage
    assert (usage.output.value, usage.total.value) == (230, 240)


@pytest.mark.parametrize(("total", "counts"), [(900, (600, 300)), (1100, (600, 500)), (1400, (1100, 300))])
def test_a_total_shows_what_the_source_left_out(author, trace, total, counts):
    usage = author.export(trace.chat(1, input=600, cached=500, output=300, reasoning=200, total=total)).usage
    assert (usage.input.value, usage.output.value) == counts


def test_an_agent_span_does_not_count_its_calls_twice(export_in_any_order, author, trace):
    agent = trace.agent(1, input=300, output=0)
    run = export_in_any_order(
        agent, trace.span(2, 1), trace.chat(3, 2, input=100, output=0), trace.chat(4, 1, input=200, output=0)
    )
    assert (run.model_calls, flags(run.usage.input)) == (2, (300, True, True))
    alone = author.export(agent)
    assert (alone.model_calls, alone.usage.input.value) == (0, 300)


def test_an_agent_counts_where_its_calls_report_nothing(export_in_any_order, trace):
    run = export_in_any_order(trace.agent(1, input=300, output=3), trace.chat(2, 1), trace.chat(3, 1))
    assert (run.model_calls, flags(run.usage.input)) == (2, (300, True, False))


def test_nested_spans_of_one_call_combine_their_counts(export_in_any_order, trace):
    run = export_in_any_order(
        trace.chat(1, input=1000, output=5), trace.span(2, 1), trace.chat(3, 2, input=1000, cached=900)
    )
    assert (run.model_calls, run.usage.total.value, flags(run.usage.cached)) == (1, 1005, (900, True, True))


def test_a_span_without_usage_is_the_same_call_as_its_parent(export_in_any_order, trace):
    run = export_in_any_order(trace.chat(1, input=70, output=7), trace.chat(2, 1))
    assert (run.model_calls, flags(run.usage.total)) == (1, (77, True, True))


def test_siblings_are_one_call_only_with_one_response_id(export_in_any_order, trace):
    ids = ["a" * 30, "a" * 30, "b" * 30, "", ""]
    siblings = [during(trace.chat(n, 1, response=response, input=10), 2, 3) for n, response in enumerate(ids, 2)]
    run = export_in_any_order(trace.span(1), *siblings)
    assert (run.model_calls, run.usage.input.value) == (4, 40)


@pytest.mark.parametrize("response", ["chatcmpl-{}", "one-long-id-that-a-gateway-repeats-{}"])
def test_200_calls_in_turn_whose_response_ids_collide_are_200(author, trace, response):
    calls = [trace.chat(n, 1, response=response.format(n // 10 % 7), input=10, output=1) for n in range(2, 202)]
    author.export(*calls[::2])
    run = author.export(*calls[1::2], trace.span(1))
    assert (run.model_calls, flags(run.usage.input)) == (200, (2000, True, True))


def test_calls_at_once_with_one_short_id_are_told_apart_and_each_meets_its_second_span(export_in_any_order, trace):
    spans = [during(trace.chat(n, 1, response="chatcmpl-7", input=10, output=n // 2), 2, 9) for n in range(2, 8)]
    for second in spans[::2]:
        second.name = "another instrumentation"
    run = export_in_any_order(trace.span(1), *spans)
    assert (run.model_calls, run.usage.input.value, run.usage.output.value) == (3, 30, 6)


@pytest.mark.parametrize(("model", "tokens"), [("qwen3", 10), ("llama3", 20)])
def test_one_short_id_does_not_join_calls_with_other_models_or_counts(export_in_any_order, trace, model, tokens):
    one = trace.chat(2, 1, response="chatcmpl-7", model="llama3", input=10, output=10)
    other = trace.chat(3, 1, response="chatcmpl-7", model=model, input=tokens, output=tokens)
    other.name = "summarize"
    run = export_in_any_order(trace.span(1), during(one, 2, 9), during(other, 3, 8))
    assert (run.model_calls, flags(run.usage.input)) == (2, (10 + tokens, True, True))


@pytest.mark.parametrize("counts", [{}, {"input": 3000, "output": 100}])
def test_an_embedding_is_not_all_the_usage_of_an_agent_that_names_a_model(export_in_any_order, trace, counts):
    embedding = trace.chat(2, 1, {"gen_ai.operation.name": "embeddings"}, model="text-embedding-3-small", input=7)
    run = export_in_any_order(trace.agent(1, 0, {"gen_ai.request.model": "gpt-4o"}, **counts), embedding)
    assert (run.usage.total.complete, run.cost.complete) == (False, False)


def test_a_model_span_around_several_calls_is_not_another(export_in_any_order, trace):
    inner = [trace.chat(2, 1, response="a", input=100), trace.chat(3, 1, response="b", input=200)]
    run = export_in_any_order(trace.chat(1, response="b", input=300), *inner)
    assert (run.model_calls, run.usage.input.value) == (2, 300)


def test_a_call_that_a_tool_makes_inside_another_call_is_its_own(export_in_any_order, trace):
    run = export_in_any_order(trace.chat(1, input=100), trace.tool(2, 1), trace.chat(3, 2, input=5))
    assert (run.model_calls, run.usage.input.value) == (2, 105)


def test_a_streamed_image_without_usage_is_unknown(author, trace):
    image = {"role": "user", "parts": [{"type": "blob", "content": "iVBORw0KGgo" * 50_000}]}
    run = author.export(trace.chat(1, 0, {"gen_ai.input.messages": json.dumps([image])}))
    assert (flags(run.usage.total), run.cost.known) == ((0, False, False), False)
    assert flags(author.export(trace.chat(2, input=5, output=1)).usage.total) == (6, True, False)
    assert author.read_json(trace.id, step_id(1), "MESSAGES") == [image]


def test_a_batch_delivered_again_changes_nothing(author, trace, state):
    spans = trace.span(1), trace.chat(2, 1, input=5, output=1)
    author.export(*spans)
    query = "SELECT runs::text FROM trajectory.runs WHERE tenant_id = $1"
    before = author.everything(trace.id), author.summary(), state.rows(), state.sql(query)
    author.export(*spans, *spans)
    author.export_over_grpc(request(*spans))
    assert (author.everything(trace.id), author.summary(), state.rows(), state.sql(query)) == before


def test_a_child_that_arrives_before_its_root_joins_its_run(author, trace):
    early = author.export(trace.chat(100_000, 1, input=5, output=1))
    assert (early.model_calls, early.termination, early.start_time.seconds) == (1, 0, SECONDS + 100_000)
    assert list(author.groups("DAY")) == ["2025-07-02"]
    run = author.export(trace.span(1, 0, {"gen_ai.agent.name": "planner"}, name="answer", status={"code": 2}))
    assert (run.name, run.start_time.seconds, run.termination) == ("answer", SECONDS + 1, TERMINATION_FAILED)
    assert (list(author.groups("DAY")), list(author.groups("AGENT"))) == (["2025-07-01"], ["planner"])


def test_a_trace_whose_root_is_in_another_process_ends_with_its_entry_span(author, trace):
    assert author.export(trace.span(2, 1, flags=SPAN_FLAGS_CONTEXT_IS_REMOTE_MASK)).termination == TERMINATION_COMPLETED


@pytest.mark.parametrize(
    ("attributes", "counts", "sent", "said"),
    [
        pytest.param(
            {
                "llm.request.type": "chat",
                "gen_ai.usage.prompt_tokens": 9,
                "gen_ai.usage.completion_tokens": 2,
                **{f"gen_ai.prompt.{n}.content": str(n) for n in range(11)},
                "gen_ai.completion.0.role": "assistant",
                "gen_ai.completion.0.content": "Hello",
            },
            (9, 2),
            [str(n) for n in range(11)],
            "Hello",
            id="older OpenLLMetry",
        ),
        pytest.param(
            {
                "gen_ai.response.model": "gpt-4o",
                "gen_ai.usage.input_tokens": 9.0,
                "gen_ai.usage.output_tokens": "2",
                "gen_ai.system_instructions": '[{"type": "text", "content": "Be brief"}]',
                "gen_ai.input.messages": [{"role": "user", "parts": [{"type": "text", "content": "Hi"}]}],
                "gen_ai.output.messages": '[{"role": "assistant", "par',
            },
            (9, 2),
            ["Be brief", "Hi"],
            '[{"role": "assistant", "par',
            id="structured messages, and cut JSON",
        ),
        pytest.param(
            {
                "ai.operationId": "ai.streamText.doStream",
                "ai.model.provider": "anthropic.messages",
                "ai.usage.inputTokens": 600,
                "ai.usage.cachedInputTokens": 500,
                "ai.usage.outputTokens": 2,
                "ai.response.providerMetadata": '{"anthropic": {"cacheCreationInputTokens": 40}}',
            },
            (1140, 2),
            [],
            "",
            id="Vercel 5 with Anthropic",
        ),
        pytest.param(
            {
                "ai.operationId": "ai.streamText.doStream",
                "ai.model.provider": "anthropic.messages",
                "ai.usage.inputTokens": 600,
                "ai.usage.inputTokenDetails.cacheReadTokens": 500,
                "ai.usage.outputTokens": 2,
            },
            (600, 2),
            [],
            "",
            id="Vercel 6 with Anthropic",
        ),
        pytest.param(
            {"openinference.span.kind": "EMBEDDING", "llm.token_count.prompt": 9}, (9, 0), [], "", id="embedding"
        ),
    ],
)
def test_each_convention_gives_the_calls_usage(author, trace, attributes, counts, sent, said):
    usage = author.export(trace.span(1, 0, attributes)).usage
    assert (usage.input.value, usage.output.value, usage.total.complete) == (*counts, True)
    (step,) = author.steps(trace.id)
    assert (step.kind, step.output.text) == (run_pb2.STEP_KIND_MODEL_CALL, said)
    messages = json.loads(author.read(trace.id, step.step_id, "MESSAGES") or "[]")
    assert [piece.text for message in messages for piece in pieces_of(message)] == sent


def test_vercel_5_leaves_out_anthropics_cache_on_vertex_too(author, trace):
    about = {"ai.operationId": "ai.streamText.doStream", "ai.model.provider": "vertex.anthropic.messages"}
    counts = {"ai.usage.inputTokens": 600, "ai.usage.cachedInputTokens": 500}
    assert author.export(trace.span(1, 0, about | counts)).usage.input.value == 1100
