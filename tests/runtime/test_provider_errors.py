"""Tests how the runtime classifies and handles real providers' error messages."""

import json

import pytest

from tests.runtime.model_streams import CHAT, chat
from wakeline.trajectory.v1.observation_pb2 import FailureKind
from wakeline_runtime.agents.builtin.model_call import retry_policy
from wakeline_runtime.config.agents_schema import ModelChoice, Provider
from wakeline_runtime.models.model_failure import Cause, ModelFailure
from wakeline_runtime.models.settings_negotiation import ModelSettings


def error(message, **fields):
    return {"error": {"message": message, **fields}}


PER_MINUTE = "You exceeded your current quota, please check your plan and billing details."
ERRORS = {
    "overloaded": (529, error("Overloaded", type="overloaded_error"), "PROVIDER_ERROR", Cause.OVERLOADED),
    "gemini overloaded": (503, [error("High demand.", code=503)], "PROVIDER_ERROR", Cause.OVERLOADED),
    "server error": (500, error("Sorry.", type="server_error"), "PROVIDER_ERROR", None),
    "rate limit": (
        429,
        error("Tokens per min (TPM): Limit 9, Used 8.", code="rate_limit_exceeded"),
        "RATE_LIMITED",
        None,
    ),
    "gemini rate limit": (429, error(PER_MINUTE, status="RESOURCE_EXHAUSTED"), "RATE_LIMITED", None),
    "gemini daily quota": (429, error(PER_MINUTE, code=429, details=[{"quotaId": "RequestsPerDay"}]), "REJECTED", None),
    "spend limit": (
        429,
        error("This would exceed your monthly spend limit.", type="rate_limit_error"),
        "REJECTED",
        None,
    ),
    "no quota": (429, error(PER_MINUTE, code="insufficient_quota"), "REJECTED", None),
    "too large for the rate limit": (
        429,
        error("Request too large for m on tokens per min (TPM): Limit 30000.", code="rate_limit_exceeded"),
        "REJECTED",
        Cause.REQUEST_TOO_LARGE,
    ),
    "llama.cpp overflow": (
        400,
        error("request (9110 tokens) exceeds the available context size (8192 tokens)", code=400),
        "REJECTED",
        Cause.REQUEST_TOO_LARGE,
    ),
    "nested by a gateway": (
        400,
        error("Provider returned error", code=400, metadata={"raw": json.dumps(error("prompt is too long"))}),
        "REJECTED",
        Cause.REQUEST_TOO_LARGE,
    ),
    "bad key": (401, error("invalid x-api-key", type="authentication_error"), "UNAUTHORIZED", None),
    "gemini bad key": (400, [error("API key not valid.", code=400)], "UNAUTHORIZED", None),
    "groq's malformed call": (400, error("Failed to call a function.", code="tool_use_failed"), "PROVIDER_ERROR", None),
    "kimi overflow": (400, error("Your request exceeded model token limit: 8192"), "REJECTED", Cause.REQUEST_TOO_LARGE),
    "no model": (404, error("model: m", type="not_found_error"), "REJECTED", None),
    "vllm": (400, {"object": "error", "message": "No.", "type": "BadRequestError", "code": 400}, "REJECTED", None),
    "stream options": (
        422,
        {"detail": [{"type": "extra_forbidden", "loc": ["body", "stream_options"], "input": "context length"}]},
        "REJECTED",
        Cause.STREAM_OPTIONS_REFUSED,
    ),
    "output limit's name": (
        400,
        error(
            "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.", type="invalid_request_error"
        ),
        "REJECTED",
        Cause.MAX_TOKENS_REFUSED,
    ),
    "reasoning sent back without the item after it": (
        400,
        error("Item 'rs_1' of type 'reasoning' was provided without its required following item."),
        "REJECTED",
        Cause.REASONING_REFUSED,
    ),
    "reasoning sent back": (
        400,
        error("'messages.2': property 'reasoning_content' is unsupported", type="invalid_request_error"),
        "REJECTED",
        Cause.REASONING_REFUSED,
    ),
}


async def failure_of(reply):
    with pytest.raises(ModelFailure) as caught:
        await reply
    return caught.value


@pytest.mark.parametrize("case", ERRORS)
async def test_an_error_is_classified_alike_with_a_status_in_a_stream_and_as_a_200_body(reply_to, case):
    status, body, kind, cause = ERRORS[case]

    failures = [
        await failure_of(reply_to(CHAT, body, status=status)),
        await failure_of(reply_to(CHAT, {"choices": []}, body)),
        await failure_of(reply_to(CHAT, raw=json.dumps(body))),
        await failure_of(reply_to(CHAT, raw=f"event: error\ndata: {json.dumps(body)}\n\n")),
    ]

    assert {(FailureKind.Name(each.kind), each.cause) for each in failures} == {(f"FAILURE_KIND_{kind}", cause)}
    assert len({(each.hint, each.provider_message, each.may_be_billed) for each in failures}) == 1
    assert failures[0].provider_message


async def test_an_error_after_some_output_may_be_billed(reply_to):
    assert (await failure_of(reply_to(CHAT, *chat({"content": "I fou"})[:2], error("Overloaded")))).may_be_billed


@pytest.mark.parametrize(
    ("said", "detail"),
    [
        ("Invalid schema for function 'jira__getIssue': no items.", "jira__getissue"),
        ("tools.23.custom.input_schema: JSON schema is invalid", "23"),
        ("* GenerateContentRequest.tools[0].function_declarations[12].parameters: missing field", "12"),
    ],
)
async def test_the_refused_tool_is_read_from_the_error(reply_to, said, detail):
    failure = await failure_of(reply_to(CHAT, error(said), status=400))

    assert (failure.cause, failure.detail) == (Cause.TOOL_REFUSED, detail)


async def test_a_web_page_in_place_of_a_stream_points_at_the_base_url(reply_to):
    failure = await failure_of(reply_to(CHAT, raw="<html>Sign in</html>"))

    assert ("base URL" in failure.hint, failure.provider_message) == (True, "<html>Sign in</html>")


async def test_an_overload_is_retried_for_minutes(reply_to):
    policy = retry_policy(await failure_of(reply_to(CHAT, error("Overloaded"), status=529)))

    assert 200 < sum(map(policy.backoff.delay, range(1, policy.attempts))) < 400


@pytest.mark.parametrize(
    ("model", "configured", "context", "output"),
    [
        ("anthropic:claude-sonnet-5-5", {}, 1_000_000, 128_000),
        ("ours:claude-haiku-4-5", {}, 200_000, 64_000),
        ("anthropic:claude-not-yet-listed", {}, 1_000_000, 128_000),
        ("openai:gpt-5.2", {}, 400_000, 128_000),
        ("ours:unheard-of", {}, 128_000, 32_000),
        ("anthropic:claude-sonnet-5-5", {"context_tokens": 8000}, 8000, 2000),
        ("anthropic:claude-sonnet-5-5", {"max_output_tokens": 500}, 1_000_000, 500),
    ],
)
def test_limits_follow_the_model_unless_they_are_configured(model, configured, context, output):
    settings = ModelSettings.initial(Provider(base_url="http://127.0.0.1:9", **configured), ModelChoice.parse(model))

    assert (settings.context_tokens, settings.output_tokens) == (context, output)


@pytest.mark.parametrize("api", [None, "chat_completions", "responses"])
def test_no_sequence_of_refusals_goes_on_for_ever_or_changes_a_named_api(api):
    provider = Provider(api=api, base_url="http://127.0.0.1:9", context_tokens=128_000)
    seen = [ModelSettings.initial(provider, ModelChoice("ours", "m"))]

    for cause in [*Cause] * 3:
        if changed := seen[-1].after_rejection(ModelFailure(0, cause=cause, detail="4096"), effort=""):
            assert changed not in seen
            seen.append(changed)

    assert {each.api for each in seen} == ({api} if api else {"chat_completions", "responses"})
