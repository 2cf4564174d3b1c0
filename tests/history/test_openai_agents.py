"""The `WakelineSession` adapter, tested with the real OpenAI Agents SDK."""

import asyncio
import copy
import json
import subprocess
import sys

import asyncpg
import openai
import pytest
from agents import Agent, OpenAIChatCompletionsModel, RunConfig, Runner, SessionSettings, function_tool
from agents.memory import Session
from opentelemetry.sdk.trace import TracerProvider

import wakeline
from tests.history.check_rendering import check
from tests.support.entry_builders import FORMATS, History, assistant, call, result, signed, user
from tests.support.sql import sql
from tests.support.waiting import eventually
from wakeline.adapters.openai_agents import WakelineSession
from wakeline.history.v1.entry_pb2 import EntryKind
from wakeline.history.v1.service_pb2 import AppendEntriesRequest
from wakeline.tenants.v1.service_pb2 import UpdateTenantSettingsRequest

ITEMS = [
    {"content": "nul\0 and half a pair \ud83d", "role": "user"},
    {"role": "developer", "content": "", "unknown": {"z": [1.0, 10**30, None], "a": True}},
    {
        "role": "user",
        "content": [
            {"type": "input_text", "text": "x" * 400_000},
            {"type": "input_image", "image_url": "data:image/png;base64,iVBORw==", "detail": "low"},
            {"type": "input_image", "image_url": "data:image/png;base64,iVBORx=="},
            {"type": "input_image", "image_url": "https://example.com/a.png"},
            {"type": "input_file", "file_id": "file-1"},
        ],
    },
    {"type": "reasoning", "id": "rs_1", "summary": [{"type": "summary_text", "text": "Hm"}], "encrypted_content": "e"},
    {"type": "function_call", "id": "fc_1", "call_id": "c", "name": "f", "arguments": '{"z": 1, "a'},
    {"type": "function_call_output", "call_id": "c", "output": [{"type": "input_text", "text": "ok"}]},
    {"type": "message", "role": "assistant", "phase": "final", "content": [{"type": "refusal", "refusal": "No"}]},
    {"type": "not_invented_yet", "payload": {"b": 1, "a": "\ud83d"}},
    {"type": "function_call", "call_id": "", "name": None},
]


@pytest.fixture
async def client(platform, tenant):
    async with wakeline.AsyncClient(home=platform.home, token=tenant.token("author")) as client:
        yield client


def kinds(history, session_id):
    return [EntryKind.Name(each.kind).removeprefix("ENTRY_KIND_").lower() for each in history.entries(session_id)]


def message(text):
    return {"role": "user", "content": text}


@pytest.mark.parametrize("blocking", [False, True])
async def test_items_come_back_exactly_and_are_proper_entries(client, history, blocking):
    session, items = WakelineSession("new", history.client if blocking else client), copy.deepcopy(ITEMS)
    assert isinstance(session, Session)
    assert (await session.get_items(), await session.pop_item(), await session.clear_session()) == ([], None, None)
    await session.add_items(items)
    assert json.dumps(await session.get_items()) == json.dumps(items) == json.dumps(ITEMS)
    assert kinds(history, "new") == [
        *("user", "system", "user", "thinking", "tool_call", "tool_result", "assistant", "opaque", "opaque")
    ]
    assert sum(each.ByteSize() for each in history.entries("new")) < 410_000
    for form in FORMATS:
        check(form, history.render(form, "new"))
    assert '"id":"rs_1"' in history.render(FORMATS[1], "new").json


async def test_items_can_be_limited_popped_and_cleared(client):
    session, items = WakelineSession("new", client), [message(str(number)) for number in range(1200)]
    await session.add_items([])
    await session.add_items(items)
    for limit, expected in ((0, []), (-1, []), (2, items[-2:]), (1100, items[100:]), (2_147_483_647, items)):
        assert await session.get_items(limit) == expected
    assert await WakelineSession("new", client, session_settings=SessionSettings(limit=1)).get_items() == items[-1:]
    popped = await asyncio.gather(*(session.pop_item() for _ in range(5)))
    assert sorted(popped, key=str) == items[-5:]
    assert await session.get_items() == items[:-5]
    await session.clear_session()
    await session.add_items([message("again")])
    assert await session.get_items() == [message("again")]


async def test_a_second_read_fetches_what_is_new_and_sees_what_another_writer_did(client, history, monkeypatch):
    reader, writer = WakelineSession("new", client), WakelineSession("new", client)
    items = [message(str(number)) for number in range(100)]
    await writer.add_items(items)
    (await reader.get_items())[0]["content"] = "changed by the caller"

    fetched, list_entries = [], client.history.ListEntries

    async def counted(request):
        page = await list_entries(request)
        fetched.extend(page.entries)
        return page

    await writer.pop_item()
    await writer.add_items([message("in its place")])
    monkeypatch.setattr(client.history, "ListEntries", counted)
    assert (await reader.get_items(), len(fetched)) == ([*items[:-1], message("in its place")], 20)
    await writer.clear_session()
    await writer.add_items(items[::-1])
    assert await reader.get_items() == items[::-1]
    history.delete("new")
    assert await reader.get_items() == []


async def test_a_second_read_after_a_restore_gives_what_is_stored(client, admin_url, tenant):
    session = WakelineSession("new", client)
    await session.add_items([message("kept"), message("lost")])
    await session.get_items()
    sql(admin_url, "DELETE FROM session_history.entries WHERE tenant_id = $1 AND position = 2", tenant.name)
    go_back = "UPDATE session_history.sessions SET checkpoint_id = left(checkpoint_id, -1) || '1' WHERE tenant_id = $1"
    sql(admin_url, f"{go_back} AND session_id = 'new'", tenant.name)
    await session.add_items([message("in its place")])
    assert await session.get_items() == [message("kept"), message("in its place")]


async def test_a_service_acts_for_its_end_user(tenant):
    ann, bob = (WakelineSession("chat", tenant.operator, user=name) for name in ("ann", "bob"))
    with TracerProvider().get_tracer("test").start_as_current_span("turn") as span:
        await ann.add_items([message("mine")])
    assert (await bob.get_items(), await bob.pop_item(), await bob.clear_session()) == ([], None, None)
    with pytest.raises(wakeline.NotFound):
        await bob.add_items([message("intruder")])
    (entry,) = tenant.member("ann").entries("chat")
    assert (entry.parts[0].text, entry.run_id) == ("mine", f"{span.get_span_context().trace_id:032x}")
    with pytest.raises(ValueError, match="A user must be"):
        WakelineSession("chat", tenant.operator, user="")


async def test_ten_first_writes_make_one_session(client, history):
    await asyncio.gather(*(WakelineSession("new", client).add_items([message(str(number))]) for number in range(10)))
    assert history.listed() == ["new", "s"]
    assert sorted(history.texts("new")) == list("0123456789")


@pytest.mark.parametrize("malformed", [[], [call("c", name="")]], ids=["refused", "malformed"])
async def test_appends_that_share_a_call_each_get_their_own_outcome(client, history, tenant, malformed):
    History(tenant.member("colleague")).create("theirs")
    requests = [
        AppendEntriesRequest(session_id="s", entries=[user("a")]),
        AppendEntriesRequest(session_id="s", entries=[user("stale")], expected_head_position=9),
        AppendEntriesRequest(session_id="theirs", entries=[user("intruder"), *malformed]),
        AppendEntriesRequest(session_id="s", entries=[user("b")]),
    ]
    tasks = [asyncio.create_task(client.append(request)) for request in requests]
    a, stale, intruder, b = await asyncio.gather(*tasks, return_exceptions=True)
    assert (stale.reason, intruder.reason) == ("HEAD_MOVED", "INVALID_ARGUMENT" if malformed else "SESSION_NOT_FOUND")
    texts = history.texts()
    assert (len(texts), texts[a.head_position - 1], texts[b.head_position - 1]) == (2, "a", "b")


async def test_closing_a_client_leaves_no_append_waiting(client, history, admin_url, tenant):
    requests = [AppendEntriesRequest(session_id="s", entries=[user("a")]) for _ in range(200)]
    blocker = await asyncpg.connect(admin_url)
    try:
        # The lock keeps the first batches in flight, and so the others in the client's queue.
        await blocker.execute("BEGIN")
        await blocker.execute("SELECT FROM session_history.sessions WHERE tenant_id = $1 FOR UPDATE", tenant.name)
        tasks = [asyncio.create_task(client.append(request)) for request in requests]
        blocked = "SELECT FROM pg_stat_activity WHERE $1 = ANY(pg_blocking_pids(pid))"
        await asyncio.to_thread(eventually, lambda: sql(admin_url, blocked, blocker.get_server_pid()))
        await client.close()
        outcomes = await asyncio.wait_for(asyncio.gather(*tasks, return_exceptions=True), 10)
    finally:
        await blocker.close()
    assert all(isinstance(outcome, Exception) for outcome in outcomes)


async def test_a_view_for_another_member_shares_no_call_with_the_first(platform, tenant, history):
    async with wakeline.AsyncClient(home=platform.home, token=platform.token(role="platform")) as service:
        author = service.acting_for(tenant.name, "author")
        await author.append(AppendEntriesRequest(session_id="s", entries=[user("a")]))
        with pytest.raises(wakeline.NotFound):
            await author.acting_for(tenant.name, "colleague").append(
                AppendEntriesRequest(session_id="s", entries=[user("b")])
            )


async def test_another_writers_entries_are_items_too(client, history):
    history.append(user("Go"), call("c"), result("c", "ok"), assistant("Done"), signed("Hm"))
    session = WakelineSession("s", client)
    assert await session.get_items(2) == [
        {"type": "function_call_output", "call_id": "c", "output": "ok"},
        {"role": "assistant", "content": "Done"},
    ]
    assert (await session.pop_item())["content"] == "Done"


async def test_a_write_to_a_deleted_session_fails(client, history):
    history.delete()
    with pytest.raises(wakeline.NotFound):
        await WakelineSession("s", client).add_items([message("lost?")])


async def test_a_rate_limit_slows_the_session_and_loses_nothing(client, tenant):
    limit = UpdateTenantSettingsRequest(calls_per_second=10)
    tenant.operator.tenant_settings("session-history").UpdateTenantSettings(limit)
    session = WakelineSession("new", client)
    for number in range(14):
        await session.add_items([message(str(number))])
    assert len(await session.get_items()) == 14


async def test_the_runner_remembers_its_tool_calls_and_goes_on_in_a_fork(client, history, platform):
    reads = []

    @function_tool
    def read_pull_request(section: str) -> str:
        reads.append(section)
        return "There is no such pull request."

    @function_tool
    def submit_review(head_sha: str) -> str:
        return head_sha

    base_url = f"http://{platform.status().sandbox.url.rpartition('@')[2]}/v1"
    async with openai.AsyncOpenAI(base_url=base_url, api_key="made-up", max_retries=0) as provider:
        model = OpenAIChatCompletionsModel("stand-in", provider)
        agent = Agent(name="Reviewer", model=model, tools=[read_pull_request, submit_review])

        async def run(session_id, text):
            session = WakelineSession(session_id, client)
            outcome = await Runner.run(agent, text, session=session, run_config=RunConfig(tracing_disabled=True))
            assert await session.get_items() == outcome.to_input_list()

        await run("new", "Review it.")
        await run("new", "Continue.")
        turn = ["user", "assistant", "tool_call", "tool_result", "assistant"]
        assert kinds(history, "new") == [*turn, "user", "assistant"]
        history.fork("fork", "new", checkpoint_id=history.entries("new")[2].checkpoint_id)
        await run("fork", "Continue.")
    assert reads == ["metadata"]
    assert history.texts("fork")[3] == "not executed after branch checkpoint"
    for form in FORMATS:
        check(form, history.render(form, "new"))


async def test_a_read_of_several_pages_gives_every_item_once_and_in_order(client):
    items = [{"role": "user", "content": f"{number} " + "x" * (number * 60)} for number in range(350)]
    await WakelineSession("long", client).add_items(items)
    reader = WakelineSession("long", client)
    assert [await reader.get_items(), await reader.get_items()] == [items, items]


def test_the_client_does_not_need_the_sdk():
    script = "import sys, wakeline; wakeline.Client; wakeline.AsyncClient; sys.exit('agents' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
