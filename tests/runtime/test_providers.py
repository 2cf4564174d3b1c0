"""Tests each provider API end to end, against a server that enforces the API's rules."""

import asyncio
import copy
import json
import socket
import threading
from contextlib import aclosing

import pytest

from tests.support.entry_builders import entry, result, user
from tests.support.scripted_model import API_NAMES, Fail, Say, ScriptedModel
from wakeline._entry_text_and_media import text_of
from wakeline.history.v1.entry_pb2 import ENTRY_KIND_ASSISTANT, ENTRY_KIND_THINKING, ENTRY_KIND_TOOL_CALL
from wakeline.history.v1.service_pb2 import RenderContextRequest
from wakeline.trajectory.v1.observation_pb2 import FailureKind
from wakeline_runtime.config.agents_schema import Provider
from wakeline_runtime.models.call_types import RequestOptions
from wakeline_runtime.models.incremental_json import encode_body
from wakeline_runtime.models.model_failure import Cause, ModelFailure
from wakeline_runtime.models.provider_client import connect
from wakeline_runtime.models.request_bodies import CONTEXT_FORMATS, request_body
from wakeline_runtime.tools.interface import ToolSpec
from wakeline_session_history.domain.rendering.budget import render_to_fit
from wakeline_session_history.domain.rendering.transcript_window import Window

TOOLS = [ToolSpec("lookup", "Looks up.", {"type": "object", "properties": {"z": {"type": "string"}}})]

each_api = pytest.mark.parametrize("api", API_NAMES)


class Agent:
    """Keeps a transcript as session history would, and renders it with session history's code."""

    def __init__(self, server, api, *, key="made-up", headers=None, **provider):
        self.api, self.entries, self.streamed = api, [], []
        self.model = connect(Provider(**{"api": api, "base_url": server.base_url(api), **provider}), key, headers or {})
        self.append(entry("system", "Be brief. " * 500), user("Go"))

    async def aclose(self):
        await self.model.close()

    def append(self, *entries):
        for each in entries:
            each.position = len(self.entries) + 1
            self.entries.append(each)

    def answer_calls(self, reply):
        for call in (each for each in reply.entries if each.kind == ENTRY_KIND_TOOL_CALL):
            self.append(answer := result(call.tool_call.call_id, "found"))
            answer.tool_call.call_position = call.position

    async def ask(self, *, audience="", model="m", **options):
        request = RenderContextRequest(format=CONTEXT_FORMATS[self.api], provider=audience)
        rendering = render_to_fit(Window([], None, self.entries), request)
        self.notes = {note.reason for note in rendering.notes}
        context = json.loads(rendering.json)
        untouched = copy.deepcopy(context)
        self.body = request_body(context, RequestOptions(self.api, model, **{"tools": TOOLS, **options}))
        assert context == untouched
        reply = await self.model.reply(self.api, encode_body(self.body), lambda *piece: self.streamed.append(piece))
        for each in reply.entries:
            each.provenance.provider = "ours"
        self.append(*reply.entries)
        return reply

    async def failure(self, **options):
        with pytest.raises(ModelFailure) as caught:
            await self.ask(**options)
        return caught.value


@pytest.fixture(scope="module")
def shared_server():
    with ScriptedModel() as server:
        yield server


@pytest.fixture
def server(shared_server):
    shared_server.answer = lambda request: Say("Done.")
    shared_server.rejected.clear()
    yield shared_server
    assert not shared_server.rejected


@pytest.fixture
async def agent(server, api):
    async with aclosing(Agent(server, api)) as agent:
        yield agent


@each_api
async def test_replies_go_back_with_their_seals_and_the_server_gets_exactly_the_body(server, agent, api):
    calls = [("lookup", '{"z": "é🙂", "a": 1}'), ("lookup", {})]
    server.answer = lambda request: Say("Looking.", "Hm, let me see.", calls)
    for _ in range(3):
        agent.streamed.clear()
        reply = await agent.ask(effort="high", max_output_tokens=100)
        assert server.requests[-1].body == agent.body
        agent.answer_calls(reply)

    assert [(each.kind, text_of(each)) for each in reply.entries] == [
        (ENTRY_KIND_THINKING, "Hm, let me see."),
        (ENTRY_KIND_ASSISTANT, "Looking."),
        (ENTRY_KIND_TOOL_CALL, calls[0][1]),
        (ENTRY_KIND_TOOL_CALL, "{}"),
    ]
    assert "".join(piece for piece, is_thinking in agent.streamed if is_thinking) == "Hm, let me see."
    assert "".join(piece for piece, is_thinking in agent.streamed if not is_thinking) == "Looking."
    assert server.requests[-1].tool_results == ["found"] * 4
    assert agent.notes == set()
    assert reply.entries[1].provenance.phase == ("commentary" if api == "responses" else "")
    assert 1024 < reply.usage.cached.value < reply.usage.input.value
    assert 0 < reply.usage.reasoning.value < reply.usage.output.value
    assert not reply.is_cut_off


@pytest.mark.parametrize(("api", "change"), [("anthropic_messages", {"tools": ()}), ("responses", {"model": "other"})])
async def test_a_refused_seal_is_named_and_the_session_goes_on_without_its_thinking(server, agent, change):
    server.answer = lambda request: Say("", "Hm.", [("lookup", {})])
    agent.answer_calls(await agent.ask())

    failure = await agent.failure(**change)
    server.rejected.pop()
    await agent.ask(audience="another", **change)

    assert (failure.cause, failure.is_transient) == (Cause.REASONING_REFUSED, False)
    assert "THINKING_FOREIGN" in agent.notes


@each_api
async def test_a_closing_question_keeps_the_tools_and_forbids_calling_them(server, agent):
    server.answer = lambda request: Say("", "Hm.", [("lookup", {})])
    agent.answer_calls(await agent.ask())

    await agent.ask(closing_question="Sum up.")

    sent = server.requests[-1]
    assert (sent.user_texts[-1], sent.tool_names, sent.may_call_tools) == ("Sum up.", ["lookup"], False)


@each_api
async def test_a_request_without_tools_has_no_tool_fields(agent):
    await agent.ask(tools=(), closing_question="Sum up.")

    assert not {"tools", "tool_choice"} & set(agent.body)


@each_api
async def test_a_call_that_is_cut_in_mid_string_is_kept_and_the_next_request_is_valid(server, agent):
    server.answer = lambda request: Say("", "Hm.", [("lookup", '{"z": "cu')], cut_off=True, usage=(70, 40))

    reply = await agent.ask()
    agent.answer_calls(reply)
    await agent.ask()

    assert (reply.is_cut_off, text_of(reply.entries[-1])) == (True, '{"z": "cu')
    assert (reply.usage.input.value, reply.usage.output.value, reply.usage.output.complete) == (70, 40, True)


@each_api
@pytest.mark.parametrize("thinking", ["", "Hm."])
async def test_a_reply_that_says_nothing_still_ends_in_an_answer(server, agent, thinking):
    server.answer = lambda request: Say(thinking=thinking)

    reply = await agent.ask()
    agent.append(user("Well?"))
    await agent.ask()

    assert (reply.entries[-1].kind, text_of(reply.entries[-1])) == (ENTRY_KIND_ASSISTANT, "")


@each_api
async def test_each_failure_is_classified(server, agent):
    for said, kind, is_transient, may_be_billed, hint in [
        (Fail(429, retry_after=1.5), "RATE_LIMITED", True, False, ""),
        (Fail(429, "insufficient_quota"), "REJECTED", False, False, "quota"),
        (Fail(400, "context_length_exceeded"), "REJECTED", False, False, "context"),
        (Fail(413), "REJECTED", False, False, "context"),
        (Fail(400), "REJECTED", False, False, ""),
        (Fail(401), "UNAUTHORIZED", False, False, ""),
        (Fail(529), "PROVIDER_ERROR", True, False, ""),
        (Say("Half of this arrives.", break_off=True), "BROKEN_RESPONSE", True, True, ""),
    ]:
        server.answer = lambda request, said=said: said
        before = len(server.requests)

        failure = await agent.failure()

        assert FailureKind.Name(failure.kind) == f"FAILURE_KIND_{kind}"
        assert (failure.is_transient, failure.may_be_billed) == (is_transient, may_be_billed)
        assert (hint in failure.hint, failure.cause is Cause.REQUEST_TOO_LARGE) == (True, hint == "context")
        assert failure.retry_after == (1.5 if kind == "RATE_LIMITED" else 0)
        assert len(server.requests) == before + 1


@pytest.mark.parametrize("api", ["responses", "anthropic_messages"])
async def test_an_unreachable_server_is_distinguished_from_a_timeout(server, api):
    release = threading.Event()
    server.answer = lambda request: release.wait(30) and Say("Too late.")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        async with (
            aclosing(Agent(server, api, base_url=f"http://127.0.0.1:{closed.getsockname()[1]}")) as down,
            aclosing(Agent(server, api, timeout_seconds=0.05)) as silent,
        ):
            kinds = [FailureKind.Name((await each.failure()).kind) for each in (down, silent)]
    release.set()

    assert kinds == ["FAILURE_KIND_UNREACHABLE", "FAILURE_KIND_TIMEOUT"]


@each_api
@pytest.mark.parametrize("key", ["ours", None])
async def test_only_the_configuration_decides_the_address_and_the_headers(server, api, key, monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "AUTH_TOKEN", "ORG_ID", "PROJECT_ID", "CUSTOM_HEADERS"):
        for vendor in ("OPENAI", "ANTHROPIC"):
            value = "authorization: marker\nX-Own: marker\nAccept: marker" if name == "CUSTOM_HEADERS" else "marker"
            monkeypatch.setenv(f"{vendor}_{name}", value)
    base_url = f"{server.base_url('responses')}/?api-version=2025-01-01&a=b%2Fc"

    async with aclosing(Agent(server, api, key=key, headers={"Api-Key": "azure"}, base_url=base_url)) as agent:
        await agent.ask()

    sent = server.requests[-1]
    assert sent.path.endswith("?api-version=2025-01-01&a=b%2Fc")
    assert (sent.headers.get("authorization"), sent.headers["api-key"]) == (key and "Bearer ours", "azure")
    assert ("anthropic-version" in sent.headers) == (api == "anthropic_messages")
    assert "marker" not in str(sent.headers)


@pytest.mark.parametrize("api", ["chat_completions"])
async def test_200_calls_are_under_way_at_once(server, agent, api):
    everyone = threading.Barrier(200, timeout=60)
    server.answer = lambda request: Say(str(everyone.wait()))
    body = request_body({"messages": [{"role": "user", "content": "Go"}]}, RequestOptions(api, "m"))

    replies = await asyncio.gather(
        *(agent.model.reply(api, encode_body(body), lambda *piece: None) for _ in range(200))
    )

    assert {text_of(reply.entries[0]) for reply in replies} == set(map(str, range(200)))
