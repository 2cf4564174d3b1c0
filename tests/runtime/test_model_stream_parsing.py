"""Tests that messages, tool calls and usage are parsed correctly however a server splits or numbers its stream."""

import json
import random
from pathlib import Path

import pytest

from tests.runtime.model_streams import ANTHROPIC, CHAT, RESPONSES, chat, item, message, sse, texts
from wakeline._entry_text_and_media import text_of
from wakeline.history.v1.entry_pb2 import ENTRY_KIND_ASSISTANT, ENTRY_KIND_THINKING
from wakeline.trajectory.v1.observation_pb2 import FAILURE_KIND_TIMEOUT
from wakeline_runtime.models.model_failure import Cause, ModelFailure
from wakeline_runtime.models.thinking_tags import ThinkingSplitter, split_thinking

RECORDED = Path(__file__).parents[3] / "shared" / "models"
A, B = '{"path": "a.py"}', '{"path": "b.py"}'


def piece(arguments=None, name=None, **fields):
    return {"tool_calls": [{"function": {"name": name, "arguments": arguments}, **fields}]}


def calls(reply):
    return [(call.tool_call.name, text_of(call)) for call in reply.calls]


def counts(usage):
    return usage.input.value, usage.output.value, usage.reasoning.value


TWO_CALLS = {
    "interleaved": [
        *(piece(A[:5], "read", index=0, id="a"), piece(B[:5], "read", index=1, id="b")),
        *(piece(A[5:], index=0), piece(B[5:], index=1)),
    ],
    "no index": [piece(A[:5], "read", id="a"), piece(A[5:]), piece(B, "read", id="b")],
    "no index, interleaved by id": [
        *(piece(A[:5], "read", id="a"), piece(B[:5], "read", id="b"), piece(A[5:], id="a"), piece(B[5:], id="b")),
    ],
    "no index and no id": [piece(A, "read"), piece(B, "read")],
    "one index and empty ids": [piece(A, "read", index=0, id=""), piece(B, "read", index=0, id="")],
    "one id for all": [piece(A, "read", index=0, id="read"), piece(B, "read", index=1, id="read")],
    "index as a string": [piece("", "read", index=0, id="a"), piece(A, index="0"), piece(B, "read", index="1", id="b")],
    "a new id on each piece": [
        *(piece("", "read", index=0, id="a"), piece(A[:5], index=0, id="x"), piece(A[5:], "read", index=0, id="y")),
        piece(B, "read", index=1, id="b"),
    ],
    "the name on each piece": [
        *(piece(A[:5], "read", index=0, id="a"), piece(A[5:], "read", index=0), piece("", "read", index=0)),
        piece(B, "read", index=1, id="b"),
    ],
    "the name in pieces": [
        piece("", "re", index=0, id="a"),
        piece(A, "ad", index=0),
        piece(B, "read", index=1, id="b"),
    ],
    "the name last": [piece(A, index=0, id="a"), piece(None, "read", index=0), piece(B, "read", index=1, id="b")],
    "arguments under another index": [
        *(piece("", "read", index=2, id="a"), piece(A[:5], index=1), piece(A[5:], index=1)),
        piece(B, "read", index=3, id="b"),
    ],
    "cumulative arguments": [
        *(piece(A[:3], "read", index=0, id="a"), piece(A[:9], index=0), piece(A, index=0)),
        piece(B, "read", index=1, id="b"),
    ],
    "arguments again at the end": [
        *(piece(A[:3], "read", index=0, id="a"), piece(A[3:], index=0), piece(A, "read", index=0, id="a")),
        piece(B, "read", index=1, id="b"),
    ],
    "a placeholder first": [piece("{}", "read", index=0, id="a"), piece(A, index=0), piece(B, "read", index=1, id="b")],
    "a call again under a new index": [
        *(piece("", "read", index=0, id="a"), piece(A, "read", index=1, id="a"), piece(A, "read", index=2, id="a")),
        piece(B, "read", index=3, id="b"),
    ],
    "arguments as objects": [
        piece(json.loads(A), "read", index=0, id="a"),
        piece(json.loads(B), "read", index=1, id=7),
    ],
}


@pytest.mark.parametrize("case", TWO_CALLS)
async def test_tool_calls_are_assembled_from_deltas(reply_to, case):
    assert calls(await reply_to(CHAT, *chat(*TWO_CALLS[case]))) == [("read", A), ("read", B)]


async def test_two_equal_calls_with_their_own_ids_are_both_kept(reply_to):
    reply = await reply_to(CHAT, *chat(piece(A, "read", index=0, id="a"), piece(A, "read", index=1, id="b")))

    assert calls(reply) == [("read", A)] * 2


WHOLE = {"content": "Hi.", "tool_calls": [{"id": "a", "function": {"name": "read", "arguments": A}}]}
SAID_AND_CALLED = {
    "the deprecated function_call": (
        CHAT,
        sse(chat({"content": "Hi.", "function_call": {"name": "read", "arguments": A}})),
    ),
    "no finish reason": (CHAT, sse(chat(WHOLE, finish_reason=None))),
    "no blank line at the end": (CHAT, sse(chat(WHOLE)[:-1]).rstrip()),
    "a message for a delta": (CHAT, sse([{"choices": [{"message": WHOLE, "finish_reason": "stop"}]}])),
    "a message after the deltas": (
        CHAT,
        sse([{"choices": [{"delta": WHOLE}]}, {"choices": [{"message": WHOLE, "finish_reason": "stop"}]}]),
    ),
    "chat without a stream": (CHAT, json.dumps({"choices": [{"message": WHOLE, "finish_reason": "stop"}]}, indent=1)),
    "messages without a stream": (
        ANTHROPIC,
        json.dumps(
            {
                "type": "message",
                "content": [
                    {"type": "text", "text": "Hi."},
                    {"type": "tool_use", "name": "read", "input": json.loads(A)},
                ],
                "stop_reason": "tool_use",
            }
        ),
    ),
    "responses without a stream": (
        RESPONSES,
        json.dumps(
            {
                "status": "completed",
                "output": [
                    {"type": "message", "content": [{"text": "Hi."}]},
                    {"type": "function_call", "name": "read", "arguments": A},
                ],
            }
        ),
    ),
    **{
        f"responses with the index {index} throughout": (
            RESPONSES,
            sse(
                [
                    item("added", index, type="message", id="msg_1"),
                    {"type": "response.output_text.delta", "output_index": index, "item_id": "msg_1", "delta": "Hi."},
                    item("added", index, type="function_call", call_id="c", name="read", arguments=""),
                    {
                        "type": "response.function_call_arguments.delta",
                        "output_index": index,
                        "item_id": "c",
                        "delta": A,
                    },
                    item("done", index, type="message", id="msg_1", content=[{"text": "Hi."}]),
                    {"type": "response.completed", "response": {}},
                ]
            ),
        )
        for index in (None, 0)
    },
}


@pytest.mark.parametrize("case", SAID_AND_CALLED)
async def test_a_message_is_assembled_from_deltas(reply_to, case):
    api, raw = SAID_AND_CALLED[case]

    reply = await reply_to(api, raw=raw)

    assert (texts(reply), calls(reply), reply.is_cut_off) == (["Hi.", A], [("read", A)], False)


async def test_geminis_filter_is_a_refusal(reply_to):
    assert (await reply_to(CHAT, *chat(WHOLE, finish_reason="content_filter: PROHIBITED_CONTENT"))).refusal == ""


async def test_content_may_be_a_list_of_typed_parts(reply_to):
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}

    reply = await reply_to(CHAT, *chat({"content": [thinking]}, {"content": [{"type": "text", "text": "Hi."}]}))

    assert [(each.kind, text_of(each)) for each in reply.entries] == [
        (ENTRY_KIND_THINKING, "Hm."),
        (ENTRY_KIND_ASSISTANT, "Hi."),
    ]


async def test_a_gateways_signed_blocks_are_joined_to_be_sent_back(reply_to):
    blocks = [
        {"thinking": "Hm, "},
        {"thinking": "yes."},
        {"thinking": "Hm, yes.", "signature": "s"},
        {"thinking": "More."},
    ]

    reply = await reply_to(CHAT, *chat(*({"thinking_blocks": [{"type": "thinking", **each}]} for each in blocks)))

    assert json.loads(reply.entries[0].parts[-1].seal.chat_fields.message)["thinking_blocks"] == [
        {"type": "thinking", "thinking": "Hm, yes.", "signature": "s"},
        {"type": "thinking", "thinking": "More."},
    ]


TAGGED = {
    "<think>Hm <b>.</think>\n\nHi.": ("Hm <b>.", "Hi."),
    "\n<thinking>A</thinking> <thinking>B</thinking>Hi.": ("AB", "Hi."),
    "<think>Cut off in mid-thought </thi": ("Cut off in mid-thought </thi", ""),
    "The parser misses `<think>x</think>`.": ("", "The parser misses `<think>x</think>`."),
    " <table> is not closed": ("", " <table> is not closed"),
    "<thin": ("", "<thin"),
}


@pytest.mark.parametrize("text", TAGGED)
def test_thinking_tags_are_found_wherever_the_chunks_split_them(text):
    chance = random.Random(text)
    for _ in range(50):
        cuts, splitter = sorted(chance.choices(range(len(text)), k=8)), ThinkingSplitter()
        chunks = [text[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
        parts = [*(part for chunk in chunks for part in splitter.feed(chunk)), *splitter.finish()]
        streamed = tuple("".join(part for part, flag in parts if flag == is_thinking) for is_thinking in (True, False))
        assert streamed == split_thinking(text) == TAGGED[text]


def test_thinking_that_the_chat_template_opened_is_thinking():
    assert split_thinking("Hm.\n</think>\n\nHi.") == ("Hm.", "Hi.")
    assert split_thinking("Hm, `x`.</think>Hi.") == ("Hm, `x`.", "Hi.")
    assert split_thinking("It strips this:\n```\n</think>\n```")[0] == ""
    assert split_thinking("It strips `</think>`\ntoo.")[0] == ""


@pytest.mark.parametrize("api", [CHAT, ANTHROPIC, RESPONSES])
async def test_thinking_in_tags_is_streamed_and_stored_as_thinking(reply_to, api):
    pieces, live_text = ["<thi", "nk>Hm.</th", "ink>\n\nHi."], []
    deltas = [{"type": "response.output_text.delta", "output_index": 0, "delta": each} for each in pieces]
    events = {
        CHAT: chat(*({"content": each} for each in pieces)),
        ANTHROPIC: message([{"type": "text"}, *({"text": each} for each in pieces)]),
        RESPONSES: [*deltas, {"type": "response.completed", "response": {}}],
    }

    reply = await reply_to(api, *events[api], live_text=live_text)

    assert (texts(reply), reply.entries[0].kind) == (["Hm.", "Hi."], ENTRY_KIND_THINKING)
    assert live_text == [(b"Hm.", True), (b"Hi.", False)]


REASONED = {"completion_tokens_details": {"reasoning_tokens": 60}}


@pytest.mark.parametrize(
    ("usage", "true"),
    [
        ({"completion_tokens": 90, "total_tokens": 290, **REASONED}, (200, 90, 60)),
        ({"completion_tokens": 90, "total_tokens": 350, **REASONED}, (200, 150, 60)),
        ({"completion_tokens": 90, "total_tokens": 350}, (200, 150, 60)),
        ({"completion_tokens": 9, **REASONED}, (200, 69, 60)),
        ({"completion_tokens": "90", "total_tokens": 290.0}, (200, 90, 0)),
        ({"completion_tokens": 9, "total_tokens": 709, "prompt_tokens_details": {"cached_tokens": 500}}, (700, 9, 0)),
        ({"completion_tokens": 9, "total_tokens": 309, "cache_read_input_tokens": 100}, (300, 9, 0)),
    ],
    ids=["openai", "xai", "gemini", "no total", "other types", "cache apart", "anthropic's cache apart"],
)
async def test_output_includes_reasoning_and_input_includes_the_cache(reply_to, usage, true):
    assert counts((await reply_to(CHAT, *chat(usage={"prompt_tokens": 200, **usage}))).usage) == true


async def test_all_zero_usage_is_unknown_and_replaces_no_count(reply_to):
    zeros, real = {"prompt_tokens": 0, "completion_tokens": 0}, {"prompt_tokens": 7, "completion_tokens": 3}

    assert not (await reply_to(CHAT, *chat(usage=zeros))).usage.input.known
    assert counts((await reply_to(CHAT, {"x_groq": {"usage": real}}, *chat(usage=zeros))).usage) == (7, 3, 0)


async def test_a_stream_that_keeps_sending_outlasts_the_timeout_and_a_silent_one_does_not(reply_to):
    slow = await reply_to(CHAT, *chat(*[{"content": "."}] * 25), gap=0.1, timeout=2)
    with pytest.raises(ModelFailure) as silent:
        await reply_to(CHAT, *chat({"content": "."})[:2], lingers=True, timeout=0.2)

    assert texts(slow) == ["." * 25]
    assert (silent.value.kind, silent.value.is_transient) == (FAILURE_KIND_TIMEOUT, True)


@pytest.mark.parametrize("ending", [{"lingers": True, "timeout": 2}, {"headers": {"content-length": "99999"}}])
@pytest.mark.parametrize("api", [CHAT, ANTHROPIC])
async def test_a_finished_reply_is_used_although_its_last_event_never_comes(reply_to, api, ending):
    events = {
        CHAT: chat({"content": "Hi."}, usage={"prompt_tokens": 7, "completion_tokens": 3}),
        ANTHROPIC: message([{"type": "text", "text": "Hi."}], last={"input_tokens": 7, "output_tokens": 3}),
    }

    reply = await reply_to(api, *events[api][:-1], **ending)

    assert (texts(reply), counts(reply.usage)) == (["Hi."], (7, 3, 0))


def recorded(name):
    if not RECORDED.is_dir():
        pytest.skip("../shared/models is absent")
    return (RECORDED / f"{name}.sse").read_text()


async def test_recorded_provider_streams_are_parsed(reply_to):
    gemini, deepseek, tagged, xai = [
        await reply_to(CHAT, raw=recorded(name))
        for name in (
            "gemini_thought_signature",
            "deepseek_reasoning_passed_back",
            "think_tags_in_answer",
            "xai_reasoning_outside_completion",
        )
    ]
    cached = await reply_to(ANTHROPIC, raw=recorded("price_one_hour_cache_write") + sse(message()[1:]))
    with pytest.raises(ModelFailure) as error:
        await reply_to(CHAT, raw=recorded("error_fields_in_200_stream"))

    assert "c2lnbmVkLXRob3VnaHQ=" in gemini.entries[0].parts[0].seal.chat_fields.tool_calls[0]
    assert deepseek.entries[0].parts[1].seal.chat_fields.text_field == "reasoning_content"
    assert texts(tagged) == ["Private musing about the author.", "I found one fault."]
    assert counts(xai.usage) == (2000, 1500, 600)
    assert (cached.usage.input.value, cached.usage.cache_write_1h) == (100_000, 100_000)
    assert error.value.cause is Cause.REQUEST_TOO_LARGE
    assert error.value.provider_message.startswith("The request passes the model's maximum context length")
