"""llama.cpp's server, with real weights. The model is too small to review, so what counts is how the run ends."""

import json
import re

import httpx
import pytest

import wakeline
from tests.real_models import fetch_programs
from tests.support.launch_executions import Agents, status
from tests.support.local_platform import error_line
from tests.support.scripted_model import API_NAMES
from tests.support.waiting import eventually
from wakeline.runtime.v1.service_pb2 import ListExecutionsRequest

CONTEXT_TOKENS = 8192
SMALL_CONTEXT_TOKENS = 1024
OUTPUT_TOKENS = 64
# What a working server gives for a model that cannot do the job. No reason here is a refusal or a broken stream.
POOR_MODEL_REASONS = {
    "STEP_LIMIT",
    "MODEL_MALFORMED_OUTPUT",
    "MODEL_ANSWER_CUT_OFF",
    "MODEL_EMPTY_REPLY",
    "MODEL_NO_REVIEW",
}

pytestmark = [pytest.mark.timeout(900), pytest.mark.parametrize("api", API_NAMES)]


def llama_server(serving, context_tokens):
    return serving(
        fetch_programs.llama_server(),
        *("--model", fetch_programs.weights(), "--chat-template-file", fetch_programs.HERE / "chat_template.jinja"),
        *("--ctx-size", context_tokens, "--n-predict", OUTPUT_TOKENS, "--temp", 0, "--threads", 1, "--parallel", 1),
        *("--metrics", "--offline", "--no-webui"),
        health_path="/health",
        log_name=f"llama-server-{context_tokens}",
    )


@pytest.fixture(scope="module")
def server(serving):
    with llama_server(serving, CONTEXT_TOKENS) as url:
        yield url


@pytest.fixture(scope="module")
def small_server(serving):
    with llama_server(serving, SMALL_CONTEXT_TOKENS) as url:
        yield url


@pytest.fixture
def agents(platform):
    with wakeline.Client(home=platform.home) as client, Agents(client) as agents:
        yield agents


def counted(server):
    """The server's own totals: of the input that it did not find in its cache, and of the output."""
    metrics = httpx.get(f"{server}/metrics", trust_env=False).raise_for_status().text
    names = ("prompt_tokens_total", "tokens_predicted_total")
    return [int(re.search(rf"^llamacpp:{name} (\d+)$", metrics, re.MULTILINE)[1]) for name in names]


def test_a_review_is_accepted_counted_alike_and_ends_by_name(platform, server, use_model, repository, agents, api):
    use_model(server, api, "smollm2", max_calls=2, context_tokens=CONTEXT_TOKENS, max_output_tokens=OUTPUT_TOKENS)
    input_before, output_before = counted(server)
    review = platform.cli("review", repository.path, timeout=800)
    error_line(review, 1)

    execution = agents.runtime.ListExecutions(ListExecutionsRequest(page_size=1)).executions[0]
    (run_id,) = re.findall(r"as run (\w+)", review.stderr)
    run = agents.run(run_id)
    assert execution.error.reason in POOR_MODEL_REASONS, execution.error
    assert run.provider_attempts == run.model_calls + run.structural_repairs
    # The call that the template shows it arrives whole, and the server takes the result.
    call, result, *_ = agents.transcript(execution)[1:]
    assert (call[0], json.loads(call[1])) == ("tool_call", {"path": "prices.py"})
    assert ("* tax" in result[1], run.model_calls > 1) == (True, True)

    first = json.loads(platform.cli("why", run_id, "--call", 1, "--json", check=True).stdout)
    assert "submit_review" in [tool.get("function", tool)["name"] for tool in first["body"]["tools"]]

    # This build only logs a schema that it cannot compile, and goes on without. Later ones refuse the request.
    assert "failed to parse grammar" not in (fetch_programs.BUILD / f"llama-server-{CONTEXT_TOKENS}.log").read_text()

    usage, (input_after, output_after) = run.usage, counted(server)
    assert (usage.total.complete, usage.output.value > 0) == (True, True)
    assert usage.input.value - usage.cached.value == input_after - input_before
    assert usage.output.value == output_after - output_before


def test_a_prompt_that_the_server_finds_too_long_is_sent_again_shorter(small_server, use_model, agents, api):
    use_model(small_server, api, "smollm2", context_tokens=128_000, max_output_tokens=16)
    launched = agents.launch("word " * SMALL_CONTEXT_TOKENS, "reviewer")
    eventually(lambda: status(agents.get(launched)) in ("ready", "failed"), timeout=800)
    run, error = agents.run(launched.run_id), agents.get(launched).error
    assert error.reason in {"", *POOR_MODEL_REASONS}, error
    assert (run.provider_attempts > 1, run.usage.input.value > 0) == (True, True)
