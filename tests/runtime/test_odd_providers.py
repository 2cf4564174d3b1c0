"""What real providers and models do, and the stand-in does not."""

import asyncio
import json
from contextlib import asynccontextmanager

import pytest
import uvicorn
from starlette.responses import Response

from tests.support.waiting import soon
from wakeline.history.v1.entry_pb2 import Entry
from wakeline_runtime.domain.model import ModelFailure
from wakeline_runtime.domain.profiles import Provider
from wakeline_runtime.providers.chat_completions import ChatCompletions
from wakeline_runtime.tools.publisher import PublisherTools


@asynccontextmanager
async def serving(response):
    server = uvicorn.Server(uvicorn.Config(response, host="127.0.0.1", port=0, lifespan="off", log_config=None))
    task = asyncio.create_task(server.serve())
    await soon(lambda: server.started)
    try:
        yield f"http://127.0.0.1:{server.servers[0].sockets[0].getsockname()[1]}"
    finally:
        server.should_exit = True
        await task


async def reply_to(response):
    async with serving(response) as url:
        model = ChatCompletions(Provider(base_url=url), None)
        try:
            return await model.reply("m", [Entry(kind="ENTRY_KIND_USER", parts=[{"text": "Hi"}])], [])
        finally:
            await model.close()


def stream(*deltas, finish_reason):
    choices = [*({"delta": delta} for delta in deltas), {"delta": {}, "finish_reason": finish_reason}]
    events = "".join(f"data: {json.dumps({'choices': [choice]})}\n\n" for choice in choices)
    return Response(f"{events}data: [DONE]\n\n", media_type="text/event-stream")


async def test_parallel_calls_with_one_index_stay_apart_and_unreported_usage_is_unknown():
    def call(arguments, call_id=None):
        function = {"arguments": arguments, "name": call_id and "read"}
        return {"tool_calls": [{"index": 0, "id": call_id, "function": function}]}

    reply = await reply_to(stream(call("{}", "a"), call('{"x"', "b"), call(":1}"), finish_reason="tool_calls"))
    assert [(each.call_id, each.arguments) for each in reply.calls] == [("a", "{}"), ("b", '{"x":1}')]
    assert not reply.usage.input.known


async def test_an_answer_that_was_cut_off_is_not_taken_for_a_whole_one():
    assert (await reply_to(stream({"content": "I fou"}, finish_reason="length"))).is_cut_off
    assert not (await reply_to(stream({"content": "Done."}, finish_reason="stop"))).is_cut_off


@pytest.mark.parametrize(
    ("status", "code", "is_transient", "hint"),
    [
        (429, "rate_limit", True, ""),
        (429, "insufficient_quota", False, "quota"),
        (400, "context_length_exceeded", False, "context"),
    ],
)
async def test_a_refusal_is_told_by_its_code(status, code, is_transient, hint):
    body = json.dumps({"error": {"code": code, "message": "private"}})
    with pytest.raises(ModelFailure) as caught:
        await reply_to(Response(body, status, {"retry-after-ms": "1500"}, "application/json"))
    assert (caught.value.is_transient, caught.value.retry_after) == (is_transient, 1.5)
    assert hint in caught.value.hint


@pytest.mark.parametrize("arguments", ['{"a": "cut', "[]", '{"a": NaN}', '{"a":' * 300 + "1" + "}" * 300], ids=range(4))
async def test_arguments_that_cannot_be_sent_are_refused_to_the_model(arguments):
    text, failed = await PublisherTools(url="", http=None).call("read_file", arguments)
    assert failed
    assert "the tool was not run" in text
