"""Tests how the three APIs' stream readers handle truncated, signed and malformed streams."""

import pytest

from tests.runtime.model_streams import ANTHROPIC, CHAT, RESPONSES, chat, item, message, texts
from wakeline._entry_text_and_media import text_of
from wakeline.trajectory.v1.observation_pb2 import FailureKind
from wakeline_runtime.models.model_failure import Cause, ModelFailure
from wakeline_runtime.models.stream_reader import MAX_ENTRIES, MAX_REPLY_CHARS


async def test_parallel_calls_with_one_index_stay_apart_and_unreported_usage_is_unknown(reply_to):
    def call(arguments, call_id=None):
        return {
            "tool_calls": [
                {"index": 0, "id": call_id, "function": {"arguments": arguments, "name": call_id and "read"}}
            ]
        }

    reply = await reply_to(CHAT, *chat(call("{}", "a"), call('{"x"', "b"), call(":1}"), call({"y": 2}, "c")))

    assert [each.tool_call.call_id for each in reply.entries] == ["a", "b", "c"]
    assert texts(reply) == ["{}", '{"x":1}', '{"y": 2}']
    assert not reply.usage.input.known


async def test_a_call_without_an_id_or_a_name_can_still_be_stored(reply_to):
    [call] = (await reply_to(CHAT, *chat({"tool_calls": [{"function": {"arguments": "{}"}}]}))).entries

    assert (call.tool_call.call_id[:5], call.tool_call.name) == ("call_", "unnamed")


async def test_reasoning_under_either_name_is_kept_once_and_a_split_emoji_is_joined(reply_to):
    deltas = (
        {"reasoning": "A"},
        {"reasoning": "B", "reasoning_content": "B"},
        {"content": "\ud83d"},
        {"content": "\ude42"},
    )

    assert texts(await reply_to(CHAT, *chat(*deltas))) == ["AB", "🙂"]


async def test_a_server_that_keeps_the_stream_open_does_not_hold_up_a_finished_reply(reply_to):
    assert texts(await reply_to(CHAT, *chat({"content": "Done."}), lingers=True)) == ["Done."]


async def test_anthropics_output_is_cumulative_and_its_input_leaves_out_the_cache(reply_to):
    first = {"input_tokens": 5, "cache_read_input_tokens": 700, "cache_creation_input_tokens": 30, "output_tokens": 2}

    usage = (await reply_to(ANTHROPIC, *message(first=first, last={"output_tokens": 40, "input_tokens": None}))).usage
    unfinished = (await reply_to(ANTHROPIC, *message(first=first))).usage

    assert (usage.input.value, usage.cached.value, usage.cache_write.value, usage.output.value) == (735, 700, 30, 40)
    assert (usage.output.complete, usage.reasoning.known) == (True, False)
    assert (unfinished.output.value, unfinished.output.complete) == (2, False)


async def test_redacted_and_omitted_thinking_keep_their_seals_and_unknown_blocks_are_skipped(reply_to):
    blocks = (
        [{"type": "redacted_thinking", "data": "opaque"}],
        [{"type": "thinking", "thinking": "", "signature": ""}, {"signature": "signed"}],
        [{"type": "server_tool_use"}, {"partial_json": "{}"}],
        [{"type": "text", "text": ""}],
        [{"type": "tool_use", "id": "toolu_1", "name": "read", "input": {"given": "whole"}}],
    )

    redacted, omitted, call = (await reply_to(ANTHROPIC, *message(*blocks, stop_reason="tool_use"))).entries

    assert [part.seal.redacted_data for part in redacted.parts] == ["opaque"]
    assert [part.seal.signature for part in omitted.parts] == ["signed"]
    assert text_of(call) == '{"given": "whole"}'


@pytest.mark.parametrize("reason", ["max_tokens", "refusal", "pause_turn", "model_context_window_exceeded"])
async def test_a_call_that_anthropic_cut_off_before_its_arguments_has_none(reply_to, reason):
    call = [{"type": "tool_use", "id": "toolu_1", "name": "read", "input": {}}]

    reply = await reply_to(ANTHROPIC, *message(call, call, stop_reason=reason))

    assert (reply.is_cut_off, texts(reply)) == (True, ["{}", ""])


async def test_responses_keeps_whole_items_and_the_deltas_of_one_that_never_ended(reply_to):
    summary = [{"text": "First"}, {"text": "Second"}]

    reply = await reply_to(
        RESPONSES,
        item("added", 0, type="reasoning", id="rs_1", encrypted_content="par"),
        item("done", 0, type="reasoning", id="rs_1", summary=summary, encrypted_content="partial no more"),
        item("done", 1, type="message", id="msg_1", content=[{"type": "refusal", "refusal": "No."}]),
        item("added", 2, type="function_call", id="fc_1", call_id="c", name="read", arguments=""),
        {"type": "response.function_call_arguments.delta", "output_index": 2, "delta": '{"cu'},
        {"type": "response.incomplete", "response": {"output": []}},
    )

    thinking = reply.entries[0]
    assert [part.text or part.seal.encrypted_content for part in thinking.parts] == [
        "First",
        "Second",
        "partial no more",
    ]
    assert [each.provenance.item_id for each in reply.entries] == ["rs_1", "msg_1", "fc_1"]
    assert (reply.is_cut_off, texts(reply)[1:]) == (True, ["No.", '{"cu'])


def failed(code):
    return {"type": "response.failed", "response": {"error": {"code": code, "message": "private"}}}


IN_MID_STREAM = {
    "overloaded": (
        ANTHROPIC,
        [message()[0], {"type": "error", "error": {"type": "overloaded_error"}}],
        "PROVIDER_ERROR",
    ),
    "gateway": (CHAT, [{"error": {"code": 429, "message": "private"}}], "RATE_LIMITED"),
    "finish reason": (CHAT, chat(finish_reason="error"), "PROVIDER_ERROR"),
    "failed": (RESPONSES, [failed("server_error")], "PROVIDER_ERROR"),
    "policy": (RESPONSES, [failed("invalid_prompt")], "REJECTED"),
    "overflow": (RESPONSES, [{"type": "error", "code": "context_length_exceeded"}], "REJECTED"),
    "no finish reason": (CHAT, chat({"content": "I fou"}, finish_reason=None), "BROKEN_RESPONSE"),
    "no stop reason": (ANTHROPIC, message()[:1], "BROKEN_RESPONSE"),
    "not JSON": (RESPONSES, ["<html>"], "BROKEN_RESPONSE"),
    "wrong type": (CHAT, chat({"content": 7}), "BROKEN_RESPONSE"),
    "too long": (CHAT, chat({"content": "x" * (MAX_REPLY_CHARS + 1)}), "BROKEN_RESPONSE"),
    "too many": (CHAT, chat({"tool_calls": [{"index": n} for n in range(MAX_ENTRIES + 1)]}), "BROKEN_RESPONSE"),
}


@pytest.mark.parametrize("case", IN_MID_STREAM)
async def test_a_broken_stream_is_a_classified_failure(reply_to, case):
    api, events, kind = IN_MID_STREAM[case]

    with pytest.raises(ModelFailure) as caught:
        await reply_to(api, *events)

    failure = caught.value
    assert (FailureKind.Name(failure.kind), failure.cause is Cause.REQUEST_TOO_LARGE) == (
        f"FAILURE_KIND_{kind}",
        case == "overflow",
    )
    assert failure.may_be_billed == (kind == "BROKEN_RESPONSE")
    assert "private" not in f"{failure!r} {failure} {failure.hint}"


@pytest.mark.parametrize(
    ("status", "body", "hint"),
    [
        (400, {"object": "error", "message": "This model's maximum context length is 4096 tokens."}, "context"),
        (400, [{"error": {"message": "The input token count exceeds the maximum number of tokens"}}], "context"),
        (404, {"error": {"code": "DeploymentNotFound"}}, "no model"),
        (402, "Pay first", "quota"),
        (307, "", "redirects"),
    ],
)
async def test_a_refusal_keeps_its_reason(reply_to, status, body, hint):
    with pytest.raises(ModelFailure) as caught:
        await reply_to(CHAT, body, status=status, headers={"retry-after-ms": "1500", "location": "/elsewhere"})

    assert (caught.value.status_code, caught.value.is_transient, caught.value.retry_after) == (status, False, 1.5)
    assert hint in caught.value.hint
