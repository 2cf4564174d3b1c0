import random
from datetime import UTC, datetime
from decimal import Decimal

import genai_prices
import pytest
from genai_prices.data_snapshot import get_snapshot

from tests.support.trace_builders import Trace
from tests.trajectory.run_builders import at, call
from tests.trajectory.service_client import flags
from wakeline._usage_tally import TOKENS, Tally
from wakeline_chassis import model_catalog, toml_file
from wakeline_chassis.errors import StartupError
from wakeline_chassis.prices import PriceList

NOW = datetime(2026, 3, 1, tzinfo=UTC)
LATER = datetime(2026, 12, 1, tzinfo=UTC)


def test_only_what_no_cache_touched_costs_the_plain_rate(author, trace):
    run = author.export(trace.chat(1, model="claude-sonnet-4-5", input=1000, cached=900, cache_write=60, output=0))
    assert flags(run.usage.input) == (1000, True, True)
    # 40 at $3 a million, 900 at $0.30 and 60 at $3.75.
    assert flags(run.cost) == ("0.000615", True, True)


def test_a_long_prompt_pays_the_higher_tier_for_cache_writes_too(author, trace):
    run = author.export(
        trace.chat(1, model="claude-sonnet-4-5", input=250_000, cached=0, cache_write=50_000, output=1000)
    )
    # 200,000 at $6 a million, 50,000 at $7.50 and 1,000 at $22.50.
    assert flags(run.cost) == ("1.5975", True, True)


def test_a_model_without_a_price_leaves_the_known_part_incomplete(author, trace):
    counts = {"input": 1000, "cached": 0, "output": 100}
    run = author.export(trace.chat(1, **counts), trace.chat(2, model="home-made", **counts))
    assert (flags(run.cost), run.cost.minimum, run.usage.total.complete) == (("0.0035", True, False), "0.0035", True)


def test_a_cost_is_incomplete_while_a_count_that_could_change_it_is_unknown(author):
    cost = author.record({"calls": [call("c", input=1000, output=10)]}).cost
    assert (flags(cost), cost.minimum) == (("0.0026", True, False), "0.00135")
    # OpenAI has no price of its own for a cache write, and Anthropic has.
    assert author.record({"calls": [call("c", input=1000, cached=0, output=10)]}, run_id="a").cost.complete
    cost = author.record({"calls": [call("c", "claude-sonnet-4-5", input=1000, cached=0, output=0)]}, run_id="b").cost
    assert (flags(cost), cost.minimum) == (("0.003", True, False), "0.003")


def test_a_call_costs_what_it_did_at_its_time(author):
    calls = [call(name, "o3", input=10**6, cached=0, output=0) for name in ("after the cut", "before")]
    calls[0] |= {"call_id": "after", "start_time": at()}
    calls[1] |= {"start_time": at(-60 * 86_400)}
    author.record({"calls": calls})
    assert [each.summary.cost.amount for each in author.calls("r")] == ["2", "10"]


def test_a_calls_own_price_comes_first_and_nothing_is_rounded(author):
    price = {"input": "999999999999.000000000001", "output": "0.1"}
    run = author.record({"calls": [call(name, input=10**12 - 1, output=1) | {"price": price} for name in "ab"]})
    assert flags(run.cost) == ("1999999999996000000.000004199999999998", True, True)


def test_every_public_price_agrees_with_the_librarys_own_sum():
    rng, compared = random.Random(0), 0
    for provider in get_snapshot().providers:
        for model in provider.models:
            counts = dict(zip(TOKENS, (rng.choice([5000, 300_000]), 700, 900, 60, 30), strict=True))
            rates = PriceList(prices=()).rates(provider.id, model.id, NOW, counts["input"])
            if rates is None:
                continue
            usage = genai_prices.Usage(
                input_tokens=counts["input"],
                output_tokens=700,
                cache_read_tokens=900,
                cache_write_tokens=60,
                output_reasoning_tokens=30,
            )
            try:
                theirs = genai_prices.calc_price(usage, model.id, provider_id=provider.id, genai_request_timestamp=NOW)
            except (LookupError, ValueError):
                continue
            ours = Decimal(Tally.of(rates.charge(Tally(counts))).cost().amount)
            assert abs(ours - theirs.total_price) < Decimal("1e-12"), model.id
            compared += 1
    assert compared > 1000


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        (tmp_path / "prices.toml").write_text(text, encoding)
        return toml_file.load(tmp_path / "prices.toml", PriceList)

    return load


def entry(rate, model="acme-large", **more):
    return "\n".join(
        ["[[prices]]", f'model = "{model}"', f"input = {rate}", "output = 0", *map(" = ".join, more.items()), ""]
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_most_specific_of_the_operators_prices_applies(load, encoding):
    prices = load(
        entry(1, "acme-*")
        + entry(2)
        + entry(3, above_input_tokens="1000")
        + entry(4, since="2026-04-01")
        + entry(5, provider='"Gateway"')
        + entry("0.1", "gpt-4o"),
        encoding,
    )

    def rate(model, backend="", time=NOW, tokens=1000):
        return Decimal(prices.rates(backend, model, time, tokens).input) / 10**12

    assert [rate("acme-small"), rate("Acme-Large"), rate("acme-large", tokens=1001)] == [1, 2, 3]
    assert [rate("acme-large", time=NOW.replace(month=4)), rate("acme-large", "gateway")] == [4, 5]
    assert (rate("gpt-4o"), rate("gpt-4o-mini")) == (Decimal("0.1"), Decimal("0.15"))
    assert prices.rates("", "other", NOW, 1) is None


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (entry(-1), "prices.0.input"),
        (entry("nan"), "prices.0.input"),
        (entry('"2,50"'), "prices.0.input"),
        (entry("2,50"), "line 3"),
        (entry(1, cache="1"), "prices.0.cache"),
        (entry(1, since="20260401"), "prices.0.since"),
        ("", "prices: Field required"),
        (entry(1, "acme large"), "prices.0.model"),
        (entry(1) + entry(2), "acme-large has two prices"),
    ],
)
def test_a_bad_prices_file_is_refused_with_its_line_or_key(load, text, named):
    with pytest.raises(StartupError, match=named):
        load(text)


def test_a_sum_of_requests_is_not_priced_as_one_large_request(author, trace):
    counts = {"input": 300_000, "output": 0, "cached": 0, "cache_write": 0, "reasoning": 0}
    model = "gemini-2.5-pro"
    single = author.record({"calls": [call("c", model, **counts)]}, run_id="single")
    assert flags(single.cost) == ("0.75", True, True)

    repaired = call("c", model, **counts)
    repaired["events"][0]["structural_repairs"] = 1
    agent = trace.agent(1, 0, {"gen_ai.request.model": model}, **counts)
    for run in (author.record({"calls": [repaired]}), author.export(agent)):
        assert (flags(run.cost), run.cost.minimum) == (("0.375", True, False), "0.375")
    small = Trace().agent(1, 0, {"gen_ai.request.model": model}, **counts | {"input": 100_000})
    assert flags(author.export(small).cost) == ("0.125", True, True)


def test_one_hour_cache_writes_cost_their_own_rate_and_reach_the_sums(author):
    def written(call_id, one_hour):
        made = call(call_id, "claude-sonnet-4-5", input=1000, cached=0, cache_write=1000, output=0)
        made["events"][0]["usage"]["cache_write_1h"] = one_hour
        return made

    own = {"input": "1", "output": "1", "cache_write": "2"}
    priced = [written("c", 400) | {"price": own}, written("d", 400) | {"price": own | {"cache_write_1h": "3"}}]
    run = author.record({"calls": [written("a", 400), written("b", 0), *priced]})
    # 600 at $3.75 a million and 400 at $6.
    assert [(each.summary.cost.amount, each.summary.cost.complete) for each in author.calls("r")] == [
        ("0.00465", True),
        ("0.00375", True),
        ("0.002", False),
        ("0.0024", True),
    ]
    assert run.usage.cache_write_1h == author.summary().usage.cache_write_1h == 1200


def test_a_call_costs_its_service_tiers_price_or_an_unknown_one(author):
    def served(tier):
        made = call(tier, "gpt-5", input=100_000, cached=0, output=10_000)
        made["events"][0]["service_tier"] = tier
        return made | {"start_time": {"seconds": int(LATER.timestamp())}}

    author.record({"calls": [served(tier) for tier in ("batch", "default", "flex", "priority", "scale")]})
    assert {each.call_id: flags(each.summary.cost) for each in author.calls("r")} == {
        "batch": ("0.1125", True, True),
        "default": ("0.225", True, True),
        "flex": ("0.1125", True, True),
        "priority": ("0.45", True, True),
        "scale": ("0", False, False),
    }


def test_the_operators_price_is_for_one_service_tier(load):
    prices = load(entry(2, "gpt-5") + entry(1, "gpt-5", service_tier='"Flex"'))
    rates = [prices.rates("", "gpt-5", LATER, 1, tier) for tier in ("default", "flex", "priority")]
    assert [rate and rate.input // 10**12 for rate in rates] == [2, 1, None]
    # Azure resells the model, and OpenAI's tiers say nothing of its own.
    assert PriceList(prices=()).rates("azure", "gpt-5", LATER, 1, "priority") is None


SONNET_ON_BEDROCK = "anthropic.claude-sonnet-4-5-20250929-v1:0"


@pytest.mark.parametrize(
    ("backend", "model", "listed_by", "dollars"),
    [
        ("openai", "openai/gpt-4o", "openai", "2.5"),
        ("azure", "azure/gpt-4o", "azure", "2.5"),
        ("azure.ai.openai", "gpt-4o", "azure", "2.5"),
        ("", "openai:gpt-4o", "openai", "2.5"),
        ("", "litellm_proxy/openai/responses/gpt-5", "openai", "1.25"),
        ("gcp.vertex.agent", "openai/gpt-4o", "openai", "2.5"),
        ("openai", "acme-gateway/gpt-4o", "openai", "2.5"),
        ("openai", "anthropic/claude-sonnet-4.5", "anthropic", "3"),
        ("openrouter", "openrouter/google/gemini-2.5-flash", "openrouter", "0.3"),
        ("google", "gemini/gemini-2.5-flash", "google", "0.3"),
        ("", "google-gla:gemini-2.5-flash", "google", "0.3"),
        ("", "models/gemini-2.5-flash", "google", "0.3"),
        ("", "projects/p/locations/us/publishers/google/models/gemini-2.5-flash", "google", "0.3"),
        ("", "vertex_ai/claude-sonnet-4-5@20250929", "google", "3"),
        # Bedrock's regional endpoints cost a tenth more than Anthropic's own.
        ("anthropic", f"us.{SONNET_ON_BEDROCK}", "aws", "3.3"),
        ("strands-agents", f"global.{SONNET_ON_BEDROCK}", "aws", "3"),
        ("", f"bedrock/converse/{SONNET_ON_BEDROCK}", "aws", "3.3"),
        ("", f"bedrock:eu.{SONNET_ON_BEDROCK}", "aws", "3.3"),
        ("", f"arn:aws:bedrock:us-east-1:1:inference-profile/us.{SONNET_ON_BEDROCK}", "aws", "3.3"),
        ("langchain", "us.amazon.nova-pro-v1:0", "aws", "0.8"),
        ("", "groq/openai/gpt-oss-120b", "groq", "0.15"),
        ("groq.chat", "openai/gpt-oss-120b", "groq", "0.15"),
        ("", "text-embedding-3-small", "openai", "0.02"),
        ("", "rerank-v5.0-pro", "cohere", "0.05"),
    ],
)
def test_a_prefixed_name_or_a_bedrock_id_costs_what_its_host_lists(backend, model, listed_by, dollars):
    assert model_catalog.find(backend, model).provider.id == listed_by
    assert PriceList(prices=()).rates(backend, model, LATER, 1).input == Decimal(dollars) * 10**12


@pytest.mark.parametrize(
    ("backend", "model"),
    [
        ("ollama", "deepseek-r1"),
        ("openai", "deepseek-r1:8b"),
        ("openai", "gpt-oss-20b:latest"),
        ("litellm", "hosted_vllm/openai/gpt-oss-120b"),
        ("openai", "deepseek-ai/deepseek-r1"),
        ("groq", "deepseek-chat"),
    ],
)
def test_an_open_model_on_another_host_does_not_get_its_makers_price(backend, model):
    assert PriceList(prices=()).rates(backend, model, LATER, 1) is None


@pytest.mark.parametrize("backend", ["openai", "openrouter"])
def test_an_openrouter_variant_does_not_get_the_plain_models_price(backend):
    assert PriceList(prices=()).rates(backend, "deepseek/deepseek-r1:free", LATER, 1).input == 0
    assert PriceList(prices=()).rates(backend, "anthropic/claude-sonnet-4.5:online", LATER, 1) is None


def test_the_operators_price_also_applies_to_a_prefixed_name(load):
    prices = load(entry(1, "gpt-4o") + entry(2, "azure/gpt-4o") + entry(3, "llama*", provider='"ollama"'))
    names = ("openai/gpt-4o", "azure/gpt-4o", "ollama/llama3")
    assert [prices.rates("", name, NOW, 1).input // 10**12 for name in names] == [1, 2, 3]
