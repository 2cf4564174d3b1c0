"""`WakelineSessionService`, tested beside ADK's `DatabaseSessionService` and with a real runner."""

import asyncio
import copy
import os
import random
from datetime import date

import pytest
from google.adk.agents import Agent
from google.adk.errors import StaleSessionError
from google.adk.errors.already_exists_error import AlreadyExistsError
from google.adk.errors.session_not_found_error import SessionNotFoundError
from google.adk.events import Event, EventActions
from google.adk.models import BaseLlm, LlmResponse
from google.adk.runners import Runner
from google.adk.sessions import DatabaseSessionService, Session
from google.adk.sessions.base_session_service import GetSessionConfig
from google.adk.tools import ToolContext
from google.genai import types
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider

import wakeline
from wakeline.adapters.adk import WakelineSessionService

PARTS = [
    {"text": "Hello, 日本語"},
    {"text": ""},
    {"text": "Hm", "thought": True, "thought_signature": b"\xff\xfe"},
    {"function_call": {"id": "c", "name": "f", "args": {"a": [1, None], "b": 1.5}}},
    {"function_call": {"name": "without_an_id"}},
    {"function_response": {"id": "c", "name": "f", "response": {"error": "No"}}},
    {"inline_data": {"mime_type": "audio/pcm;rate=16000", "data": b"\xfb\xff\x00"}},
    {"file_data": {"mime_type": "image/png", "file_uri": "https://example.com/a.png"}},
    {"file_data": {"mime_type": "image/png", "file_uri": "gs://bucket/a.png"}},
    {"executable_code": {"language": "PYTHON", "code": "print(1)"}},
]
KEYS = ["a", "b", "", "#a", "k" * 300, "line\nbreak", "user:a", "user:", "app:a", "app:b", "temp:a"]
VALUES = [1, "text", None, {"nested": [1, None]}, [], date(2026, 1, 2)]


def said(text, **state):
    content = types.Content(role="user", parts=[{"text": text}])
    return Event(author="user", content=content, actions=EventActions(state_delta=state))


def texts(session):
    return [event.content.parts[0].text for event in session.events]


class Caller:
    """Makes calls on one service, and keeps the sessions that it loaded, some of which go stale."""

    def __init__(self, service):
        self.service, self.held = service, {}

    async def call(self, operation, slot, arguments):
        try:
            if operation == "append_event":
                session = self.held.get(slot)
                return session and (await self.service.append_event(session, arguments), session.state, session.events)
            found = await getattr(self.service, operation)(**arguments)
        except (AlreadyExistsError, SessionNotFoundError, StaleSessionError) as error:
            return type(error)
        if isinstance(found, Session):
            self.held[slot] = found
            if found.events:
                assert found.last_update_time == pytest.approx(found.events[-1].timestamp, abs=1e-5, rel=0)
            return found.model_dump(exclude={"last_update_time"})
        if operation == "list_sessions":
            return [each.model_dump(exclude={"last_update_time"}) for each in found.sessions]
        return found


def random_call(chance, apps):
    def state():
        return {key: chance.choice(VALUES) for key in chance.sample(KEYS, chance.randrange(4))}

    user = {"app_name": chance.choice(apps), "user_id": chance.choice(["ann", "bob"])}
    session = user | {"session_id": chance.choice(["one", "two/2"])}
    recent = GetSessionConfig(num_recent_events=chance.choice([None, None, 0, 2]))
    parts = chance.sample(PARTS, chance.randrange(4))
    event = Event(
        author=chance.choice(["user", "agent"]),
        invocation_id=f"e-{chance.randrange(3)}",
        content=types.Content(role=chance.choice(["user", "model"]), parts=parts) if parts else None,
        actions=EventActions(state_delta=state()),
        partial=chance.random() < 0.1 or None,
        long_running_tool_ids=chance.choice([None, {"c"}]),
    )
    calls = {
        "create_session": (3, session | {"state": state()}),
        "get_session": (4, session | {"config": recent}),
        "append_event": (9, event),
        "list_sessions": (1, user | chance.choice([{}, {"user_id": None}])),
        "get_user_state": (1, user),
        "delete_session": (1, session),
    }
    (operation,) = chance.choices(list(calls), [weight for weight, _ in calls.values()])
    return operation, chance.randrange(3), calls[operation][1]


@pytest.mark.parametrize("seed", [1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 8))])
async def test_a_seeded_sequence_gives_the_same_results_as_adks_own_service(seed, async_client, other_process, name):
    chance, outcomes = random.Random(f"{os.environ.get('FUZZ_SEED', '')}{seed}"), []
    services = [WakelineSessionService(async_client), WakelineSessionService(other_process)]
    async with DatabaseSessionService(os.environ["POSTGRES_URL"].replace("://", "+asyncpg://", 1)) as database:
        ours, theirs = Caller(services[0]), Caller(database)
        for _ in range(250):
            call, ours.service = random_call(chance, [name, f"{name}/b"]), chance.choice(services)
            outcomes.append(await ours.call(*copy.deepcopy(call)))
            assert outcomes[-1] == await theirs.call(*copy.deepcopy(call)), call
    assert {each for each in outcomes if isinstance(each, type)} >= {AlreadyExistsError, StaleSessionError}


class ScriptedModel(BaseLlm):
    model: str = "scripted"

    async def generate_content_async(self, llm_request, stream=False):
        last = llm_request.contents[-1].parts[0]
        if last.function_response:
            part = {"text": f"Added, after {len(llm_request.contents)} messages."}
        else:
            part = {"function_call": {"name": "add", "args": {"item": last.text}}}
        yield LlmResponse(content=types.Content(role="model", parts=[part]))


def add(item: str, tool_context: ToolContext) -> dict:
    """Adds an item to the cart."""
    tool_context.state["cart"] = [*tool_context.state.get("cart", ()), item]
    tool_context.state["user:last"] = item
    return {"count": len(tool_context.state["cart"])}


async def turn(client, app, session_id, text):
    agent = Agent(name="shop", model=ScriptedModel(), tools=[add])
    runner = Runner(app_name=app, agent=agent, session_service=WakelineSessionService(client), auto_create_session=True)
    message = types.Content(role="user", parts=[{"text": text}])
    events = [each async for each in runner.run_async(user_id="ann", session_id=session_id, new_message=message)]
    return events[-1].content.parts[0].text


async def test_a_runner_continues_in_another_process_and_in_a_fork(async_client, other_process, ann, name):
    trace.set_tracer_provider(TracerProvider())
    await turn(async_client, name, name, "tea")
    assert await turn(other_process, name, name, "jam") == "Added, after 7 messages."
    assert ann.transcript(name)[:4] == [
        ("user", "tea"),
        ("tool_call", '{"item":"tea"}'),
        ("tool_result", '{"count":1}'),
        ("assistant", "Added, after 3 messages."),
    ]
    assert [each["role"] for each in ann.rendered(name)][:4] == ["user", "assistant", "tool", "assistant"]
    assert [len(run_id) for run_id in ann.runs(name)] == [32, 32]

    # The second fork ends at a call, which Wakeline answers with an entry of its own.
    for position, messages in ((4, 7), (6, 10)):
        fork = ann.fork(name, position)
        assert await turn(async_client, name, fork, "pie") == f"Added, after {messages} messages."
        session = await WakelineSessionService(ann.client).get_session(app_name=name, user_id="ann", session_id=fork)
        assert session.state == {"cart": ["tea", "pie"], "user:last": "pie"}


async def test_of_concurrent_writers_one_wins_and_the_others_can_reload(async_client, other_process, observer, name):
    services = [WakelineSessionService(each) for each in (async_client, other_process)] * 2
    key = {"app_name": name, "user_id": "ann", "session_id": name}
    created = await asyncio.gather(*(each.create_session(**key) for each in services), return_exceptions=True)
    assert sorted(type(each).__name__ for each in created) == ["AlreadyExistsError"] * 3 + ["Session"]
    stale = []

    async def append(service, session, text):
        try:
            await service.append_event(session, said(text, **{text: True}))
        except StaleSessionError:
            stale.append(text)
            await append(service, await service.get_session(**key), text)

    sessions = [await each.get_session(**key) for each in services]
    await asyncio.gather(*map(append, services, sessions, "abcd"))
    session = await services[0].get_session(**key)
    assert (sorted(texts(session)), sorted(session.state), len(set(stale))) == (list("abcd"), list("abcd"), 3)

    observer.rename(name)
    await asyncio.gather(*(services[0].append_event(session, said(text)) for text in "ef"))
    serialized = Session.model_validate_json(session.model_dump_json())
    await services[1].append_events(copy.deepcopy(serialized), [said("g"), said("h")])
    with pytest.raises(StaleSessionError):
        await services[1].append_event(serialized, said("stale"))
    assert observer.texts(name)[4:] == list("efgh")


async def test_a_load_and_an_append_take_one_call_each_and_share_nothing_with_the_cache(client, calls, name):
    service, key = WakelineSessionService(client), {"app_name": name, "user_id": "ann", "session_id": name}
    await service.append_event(await service.create_session(**key), first := said("nul\0", cart=["tea"]))
    calls.clear()
    session = await service.get_session(**key)
    await service.append_event(session, said("b", **{"user:a": 1, "app:a": 2}))
    assert calls == {"LoadSession": 1, "AppendEntries": 1}
    session.events[0].actions.state_delta["cart"].append("never saved")
    assert (await service.get_session(**key)).events[0] == first
    later = GetSessionConfig(after_timestamp=session.events[1].timestamp)
    assert texts(await service.get_session(**key, config=later)) == ["b"]


async def test_state_larger_than_a_page_comes_back(async_client, name):
    state = {f"{scope}{key}": key * 600_000 for scope in ("", "user:") for key in "ab"}
    service = WakelineSessionService(async_client)
    assert (await service.create_session(app_name=name, user_id="ann", state=state)).state == state


async def test_a_members_token_cannot_act_for_another_user(ann, name):
    with pytest.raises(wakeline.InvalidArgument, match="owner must be the calling member"):
        await WakelineSessionService(ann.client).create_session(app_name=name, user_id="bob")


def test_the_guides_example_runs(run_guide):
    run_guide("adk.md")
