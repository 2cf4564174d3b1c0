import json

import httpx2
import openai
import pytest

from wakeline_sandbox.client import Effect, Fault

QUESTION = {"role": "user", "content": "Hello"}
IMAGE = [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AA=="}}]
TOOLS = [{"type": "function", "function": {"name": name}} for name in ("read_pull_request", "submit_review")]


def calls(*ids):
    made = [{"id": id_, "type": "function", "function": {"name": "f", "arguments": "{broken"}} for id_ in ids]
    return {"role": "assistant", "tool_calls": made}


def result(call_id, content="done"):
    return {"role": "tool", "tool_call_id": call_id, "content": content}


def ask(model, /, *messages, **options):
    return model.chat.completions.create(**{"model": "stand-in", "messages": messages, **options})


def test_without_review_tools_it_answers_in_text(model, control):
    messages = [{"role": "user", "content": IMAGE}, calls("a", "b" * 40), result("b" * 40), result("a")]

    [choice] = ask(model, *messages).choices

    assert (choice.finish_reason, choice.message.tool_calls) == ("stop", None)
    assert "stand-in" in choice.message.content
    assert control.model_requests()[-1]["messages"] == messages


@pytest.mark.parametrize(
    "messages",
    [
        pytest.param([], id="no messages"),
        pytest.param([QUESTION, calls()], id="empty tool_calls"),
        pytest.param([QUESTION, calls("a")], id="call without result"),
        pytest.param([QUESTION, calls("a", "b"), result("a"), QUESTION, result("b")], id="results interrupted"),
        pytest.param([QUESTION, result("a")], id="result without call"),
        pytest.param([QUESTION, calls("a"), result("a"), result("a")], id="two results"),
        pytest.param([QUESTION, calls("a", "a"), result("a")], id="one id twice"),
        pytest.param([QUESTION, calls("a" * 41), result("a" * 41)], id="long id"),
        pytest.param([QUESTION, calls("a"), result("a", IMAGE)], id="image in a result"),
        pytest.param([QUESTION, {"role": "assistant"}], id="no content"),
        pytest.param([{"role": "user", "content": "x" * 10_485_761}], id="long content"),
    ],
)
def test_invalid_requests_are_rejected_as_a_provider_would(model, messages):
    with pytest.raises(openai.BadRequestError) as refused:
        ask(model, *messages)

    assert refused.value.type == "invalid_request_error"
    assert refused.value.param.startswith("messages")


def test_an_unknown_model_name_is_rejected(model):
    with pytest.raises(openai.NotFoundError, match="does not exist"):
        ask(model, QUESTION, model="another")


@pytest.mark.parametrize("include_usage", [False, True])
def test_a_stream_splits_arguments_and_gives_usage_only_if_asked(model, include_usage):
    options = {"stream": True, "stream_options": {"include_usage": include_usage}}

    chunks = list(ask(model, QUESTION, tools=TOOLS, **options))

    choices = [choice for chunk in chunks for choice in chunk.choices]
    pieces = [call.function.arguments for choice in choices for call in choice.delta.tool_calls or []]
    assert len(pieces) > 2
    assert json.loads("".join(pieces)) == {"section": "metadata"}
    assert choices[-1].finish_reason == "tool_calls"
    assert [chunk for chunk in chunks if chunk.usage] == (chunks[-1:] if include_usage else [])


def test_an_earlier_turns_prompt_counts_as_cached(model):
    long_question = {"role": "user", "content": "word " * 2000}

    first = ask(model, long_question).usage
    second = ask(model, long_question, {"role": "assistant", "content": "Yes."}, QUESTION).usage

    assert first.prompt_tokens_details.cached_tokens == 0
    assert first.prompt_tokens - 128 < second.prompt_tokens_details.cached_tokens <= first.prompt_tokens
    assert second.total_tokens == second.prompt_tokens + second.completion_tokens
    assert second.completion_tokens_details.reasoning_tokens == 0


def test_faults_apply_to_model_requests(model, control):
    control.inject(Fault("POST", "/chat/completions", Effect.REFUSE, status=429, message="Too fast"))
    control.inject(Fault("POST", "/chat/completions", Effect.BREAK_STREAM))

    with pytest.raises(openai.RateLimitError, match="Too fast"):
        ask(model, QUESTION)
    stream = ask(model, QUESTION, stream=True)
    assert next(stream).choices[0].delta.role == "assistant"
    with pytest.raises((httpx2.RemoteProtocolError, openai.APIConnectionError)):
        list(stream)


def test_an_answer_is_billed_even_if_it_is_lost_and_an_error_is_not(model, control):
    seen = len(control.model_exchanges())
    usage = ask(model, QUESTION).usage
    for effect in (Effect.STORE_THEN_DROP, Effect.STORE_THEN_FAIL):
        control.inject(Fault("POST", "/chat/completions", effect))
        with pytest.raises(openai.APIError):
            ask(model, QUESTION)

    answered, lost, failed = control.model_exchanges(seen)
    bill = answered.bill
    assert (bill.prompt, bill.input, bill.output) == ("Hello", usage.prompt_tokens, usage.completion_tokens)
    assert (lost.status, lost.fault, lost.bill) == (0, Effect.STORE_THEN_DROP, bill)
    assert (failed.status, failed.bill) == (502, None)


def test_a_bill_names_the_prompt_and_not_a_reminder_that_followed_it(model, control):
    seen = len(control.model_exchanges())
    ask(model, QUESTION, {"role": "assistant", "content": "Hi"}, {"role": "user", "content": "[Wakeline] Go on."})
    assert [each.bill.prompt for each in control.model_exchanges(seen)] == ["Hello"]
