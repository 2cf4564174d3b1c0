"""Tests the stand-in model's Responses and Anthropic Messages APIs through the official SDKs."""

import copy
import json

import anthropic
import httpx2
import openai
import pytest

from wakeline_sandbox.client import Effect, Fault

NAMES = ("read_pull_request", "submit_review")
QUESTION = {"role": "user", "content": "Review pull request o/r#1. " + "word " * 2000}
METADATA = json.dumps({"head_sha": "abc"})


@pytest.fixture(scope="module")
def claude(standalone_sandbox):
    http = httpx2.Client(trust_env=False)
    with anthropic.Anthropic(
        base_url=standalone_sandbox.url, api_key="made-up", max_retries=0, http_client=http
    ) as sdk:
        yield sdk


def respond(model, items, *, stream=False):
    tools = [{"type": "function", "name": name, "parameters": {}, "strict": False} for name in NAMES]
    request = {"model": "stand-in", "input": items, "tools": tools, "store": False}
    if not stream:
        return model.responses.create(**request)
    with model.responses.stream(**request) as events:
        return events.get_final_response()


def message(claude, messages, *, stream=False, **options):
    tools = [{"name": name, "input_schema": {"type": "object"}} for name in NAMES]
    request = {"model": "stand-in", "messages": messages, "tools": tools, "max_tokens": 100, **options}
    if not stream:
        return claude.messages.create(**request)
    with claude.messages.stream(**request) as events:
        return events.get_final_message()


@pytest.fixture(scope="module")
def items(model):
    """Responses input items: a user question, reasoning, a message, a tool call and the call's output."""
    output = [item.to_dict() for item in respond(model, QUESTION["content"]).output]
    return [QUESTION, *output, {"type": "function_call_output", "call_id": output[-1]["call_id"], "output": METADATA}]


@pytest.fixture(scope="module")
def messages(claude):
    """Anthropic messages: a user question, an assistant turn with thinking, text and a tool call, and the result."""
    content = [block.to_dict() for block in message(claude, [QUESTION]).content]
    result = {"type": "tool_result", "tool_use_id": content[-1]["id"], "content": METADATA}
    return [QUESTION, {"role": "assistant", "content": content}, {"role": "user", "content": [result]}]


@pytest.mark.parametrize("stream", [False, True])
def test_responses_accepts_its_own_output_items_as_input(model, items, stream):
    response = respond(model, items, stream=stream)

    reasoning, said, call = response.output
    assert (bool(reasoning.encrypted_content), said.phase) == (True, "commentary")
    assert json.loads(call.arguments) == {"section": "files"}
    assert 2000 < response.usage.input_tokens_details.cached_tokens < response.usage.input_tokens


def test_items_may_come_back_without_their_ids_and_are_still_verified(model, items):
    items = [{key: value for key, value in item.items() if key != "id"} for item in items]
    assert json.loads(respond(model, items).output[-1].arguments) == {"section": "files"}

    items[1]["encrypted_content"] = "foreign"
    with pytest.raises(openai.BadRequestError, match="could not be verified"):
        respond(model, items)


@pytest.mark.parametrize("stream", [False, True])
def test_messages_accepts_its_own_blocks_and_caches_only_if_asked(claude, messages, stream):
    plain = message(claude, messages, stream=stream)
    cached = message(claude, messages, stream=stream, cache_control={"type": "ephemeral"}).usage

    thinking, said, call = plain.content
    assert (bool(thinking.signature), "stand-in" in said.text, call.input) == (True, True, {"section": "files"})
    assert (plain.stop_reason, plain.usage.cache_read_input_tokens) == ("tool_use", 0)
    assert cached.cache_read_input_tokens > 2000
    parts = cached.input_tokens, cached.cache_read_input_tokens, cached.cache_creation_input_tokens
    assert sum(parts) == plain.usage.input_tokens


BROKEN_ITEMS = {
    "No tool output": lambda items: items.pop(),
    "No tool call": lambda items: items.pop(3),
    "without its required reasoning": lambda items: items.pop(1),
    "without its required following": lambda items: items[2].pop("id"),
    "not stored": lambda items: items[1].pop("encrypted_content"),
    "could not be verified": lambda items: items[1].update(encrypted_content="foreign"),
    "Duplicate": lambda items: items.insert(2, items[2]),
    "fc_": lambda items: items[3].update(id="call_1"),
    "at most 64": lambda items: [each.update(call_id="c" * 65) for each in items[3:]],
    "output_text": lambda items: items[2]["content"][0].update(type="input_text"),
}


@pytest.mark.parametrize("problem", BROKEN_ITEMS)
def test_responses_refuses_what_openai_would(model, items, problem):
    BROKEN_ITEMS[problem](items := copy.deepcopy(items))

    with pytest.raises((openai.BadRequestError, openai.NotFoundError), match=problem):
        respond(model, items)


TEXT = {"type": "text", "text": "Hi"}
BROKEN_MESSAGES = {
    "changed prefix": ("signature", lambda asked, answer, results: asked.update(content="Another question")),
    "changed thinking": ("signature", lambda asked, answer, results: answer[0].update(thinking="Other")),
    "no signature": ("signature", lambda asked, answer, results: answer[0].pop("signature")),
    "foreign data": ("redacted", lambda asked, answer, results: answer[0].update(type="redacted_thinking", data="x")),
    "text first": ("immediately after", lambda asked, answer, results: results.insert(0, TEXT)),
    "two results": ("awaits", lambda asked, answer, results: results.append(results[0])),
    "one id twice": ("unique", lambda asked, answer, results: answer.append(answer[2])),
    "odd id": ("pattern", lambda asked, answer, results: answer[2].update(id="a|b")),
    "input": ("input", lambda asked, answer, results: answer[2].update(input="{}")),
    "blank text": ("pattern", lambda asked, answer, results: answer[1].update(text=" \n")),
    "breakpoints": (
        "cache_control",
        lambda asked, answer, results: results.extend([TEXT | {"cache_control": {"type": "ephemeral"}}] * 5),
    ),
}


@pytest.mark.parametrize("case", BROKEN_MESSAGES)
def test_messages_refuses_what_anthropic_would(claude, messages, case):
    problem, damage = BROKEN_MESSAGES[case]
    messages = copy.deepcopy(messages)
    damage(messages[0], messages[1]["content"], messages[2]["content"])

    with pytest.raises(anthropic.BadRequestError, match=problem):
        message(claude, messages)


def test_messages_refuses_a_final_assistant_message_and_takes_faults(claude, control):
    with pytest.raises(anthropic.BadRequestError, match="end with a user"):
        message(claude, [QUESTION, {"role": "assistant", "content": "Well"}])
    control.inject(Fault("POST", "/messages", Effect.REFUSE, status=529, message="Busy"))
    with pytest.raises(anthropic.APIStatusError, match="overloaded_error"):
        message(claude, [QUESTION])
