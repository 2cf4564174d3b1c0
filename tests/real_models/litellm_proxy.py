"""The LiteLLM proxy in front of the stand-in model, from each API that Wakeline speaks to each other."""

import itertools
import json

import httpx
import pytest

import wakeline
from tests.real_models import fetch_programs
from tests.real_models.conftest import KEY
from tests.support.launch_executions import Agents
from tests.support.scripted_model import API_NAMES

pytestmark = pytest.mark.timeout(600)

# A key that only the requests of that API have.
MARKS = {"chat_completions": "stream_options", "responses": "input", "anthropic_messages": "system"}


@pytest.fixture(scope="module")
def proxy(serving, platform, tmp_path_factory):
    stand_in = f"http://{httpx.URL(platform.status().sandbox.url).netloc.decode()}"
    routes = {
        "chat_completions": {"model": "openai/stand-in", "use_chat_completions_api": True},
        "responses": {"model": "openai/responses/stand-in"},
        "anthropic_messages": {"model": "anthropic/stand-in", "api_base": stand_in},
    }
    usual = {"api_base": f"{stand_in}/v1", "api_key": "made-up"}
    config = {
        "model_list": [{"model_name": f"to-{api}", "litellm_params": usual | route} for api, route in routes.items()],
        "general_settings": {"master_key": KEY},
        # Otherwise it picks the API of an OpenAI model by itself.
        "litellm_settings": {"use_chat_completions_url_for_anthropic_messages": True},
    }
    file = tmp_path_factory.mktemp("proxy") / "config.yaml"
    file.write_text(json.dumps(config))
    offline = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True"}
    with serving(
        fetch_programs.litellm(),
        "--config",
        file,
        "--telemetry",
        False,
        health_path="/health/liveliness",
        log_name="litellm",
        **offline,
    ) as url:
        yield url


@pytest.mark.parametrize(("ours", "theirs"), list(itertools.permutations(API_NAMES, 2)))
def test_a_review_is_published_through_it(platform, shared_sandbox, proxy, use_model, repository, ours, theirs):
    use_model(proxy, ours, f"to-{theirs}")
    since = max((each.sequence for each in shared_sandbox.model_exchanges()), default=0)
    review = json.loads(platform.cli("review", repository.path, "--json", check=True).stdout)

    assert [(finding["path"], finding["line"]) for finding in review["findings"]] == [("prices.py", 2)]
    writes = [each["path"].rpartition("/")[2] for each in review["github_requests"] if each["method"] == "POST"]
    assert [each for each in writes if each != "access_tokens"] == ["check-runs", "reviews", "comments"]
    assert review["conclusion"] == "failure"

    assert [api for api, mark in MARKS.items() if mark in shared_sandbox.model_requests()[-1]] == [theirs]
    exchanges = shared_sandbox.model_exchanges(since)
    # In this one, the proxy sends reasoning back without the id of the item that followed it, and that is refused.
    loses_ids = (ours, theirs) == ("chat_completions", "responses")
    assert {each.status for each in exchanges} == ({200, 400} if loses_ids else {200})
    with wakeline.Client(home=platform.home) as client:
        usage = Agents(client).run(review["run_id"]).usage
    for kind in ("input", "output", "cached"):
        assert getattr(usage, kind).value == sum(getattr(each.bill, kind) for each in exchanges if each.bill), kind
