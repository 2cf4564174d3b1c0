"""`WakelineConversationStore`, tested beside Pydantic AI's `InMemoryConversationStore` and with real agents."""

import asyncio
import dataclasses
import os
import random
import types
import typing

import pytest
from opentelemetry.sdk.trace import TracerProvider
from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults, InstrumentationSettings, UserError
from pydantic_ai import messages as m
from pydantic_ai.capabilities import Instrumentation
from pydantic_ai.conversation import Conversation
from pydantic_ai.conversation_store import ConversationConflict, InMemoryConversationStore
from pydantic_ai.models.function import FunctionModel

from wakeline.adapters.pydantic_ai import WakelineConversationStore
from wakeline.history.v1.service_pb2 import AppendEntriesRequest


@dataclasses.dataclass(kw_only=True)
class ProgressPart(m.DataCapabilityPart[str], namespace="tests", tag="progress"):
    pass


IMAGE = m.BinaryImage(b"\x89PNG\xfb\xff", media_type="image/png")
CONTENT = [
    "nul\0 and 日本語",
    "x" * 400_000,
    m.TextContent("With metadata", metadata={"a": 1}),
    m.StructuredContent({"a": [1]}),
    m.ImageUrl("https://example.com/a.png"),
    m.AudioUrl("https://example.com/a.mp3"),
    m.DocumentUrl("gs://bucket/a.pdf"),
    m.VideoUrl("https://example.com/a.mp4", vendor_metadata={"fps": 1}),
    m.BinaryContent(b"%PDF", media_type="application/pdf"),
    m.UploadedFile("file-1", "openai"),
    m.CachePoint(),
]
ERRORS = [{"type": "missing", "loc": ("city",), "msg": "Field required", "input": {}}]
REQUEST_PARTS = [
    m.SystemPromptPart("Be brief."),
    m.UserPromptPart(""),
    m.UserPromptPart(CONTENT),
    m.SpeechPart(speaker="user", transcript="Hello", audio=m.BinaryContent(b"RIFF", media_type="audio/wav")),
    m.ToolReturnPart("f", {"rows": [1, None]}, "c1", metadata={"took": 1.5}),
    m.ToolReturnPart("f", ["See", IMAGE], "c2"),
    m.ToolReturnPart("f", None, "c3", outcome="denied"),
    m.ToolSearchReturnPart(content={"discovered_tools": []}, tool_call_id="c4"),
    m.LoadCapabilityReturnPart(content={}, tool_call_id="c5"),
    m.RetryFeedbackPart(ERRORS, retry=m.RetryInfo(cause="validation_error")),
    m.ToolAvailabilityDeltaPart(tools_added=["f"]),
    m.CapabilityLoadDeltaPart(loaded=["search"]),
    m.ModelSettingsDeltaPart(settings={}),
    m.InstructionDeltaPart(id=m.InstructionId(m.AgentInstructionSource()), content="Be kind."),
    m.InstructionBaselinePart(instructions=[m.InstructionPart("Be brief.")]),
    ProgressPart(content="Half done.", source=m.OperatorSource()),
    m.CompactionPart("So far, a greeting."),
]
RESPONSE_PARTS = [
    m.ThinkingPart("Hm", signature="signed", provider_name="anthropic"),
    m.TextPart("Done.", id="msg_1", provider_name="openai"),
    m.ToolCallPart("f", '{"z": 1, "a', "c1"),
    m.ToolCallPart("f", {"z": 1}, "c2"),
    m.ToolCallPart("f", None, "c3"),
    m.ToolSearchCallPart(args={"queries": ["a"]}, tool_call_id="c4"),
    m.LoadCapabilityCallPart(args={"id": "search"}, tool_call_id="c5"),
    m.NativeToolCallPart("web_search", {"query": "a"}, "n1"),
    m.NativeToolReturnPart("web_search", [{"title": "A"}], "n1"),
    m.NativeToolSearchCallPart(args={"queries": ["a"]}, tool_call_id="n2"),
    m.NativeToolSearchReturnPart(content={"discovered_tools": []}, tool_call_id="n2"),
    m.FilePart(IMAGE),
    m.SpeechPart(speaker="assistant", transcript="Goodbye"),
    m.CompactionPart(encrypted_content="sealed", provider_name="openai"),
]


def classes_in(union):
    if (origin := typing.get_origin(union)) in (typing.Annotated, typing.Union, types.UnionType):
        members = typing.get_args(union)
        return {each for member in members[: 1 if origin is typing.Annotated else None] for each in classes_in(member)}
    return {origin or union}


def exchange(text):
    return [m.ModelRequest([m.UserPromptPart(text)]), m.ModelResponse([m.TextPart(f"re: {text}")])]


def texts(conversation):
    return [part.content for message in conversation.messages for part in message.parts]


def shop(**tool):
    def answer(messages, _):
        if isinstance(last := messages[-1].parts[-1], m.UserPromptPart):
            return m.ModelResponse([m.ToolCallPart("add", {"item": last.content})])
        return m.ModelResponse([m.TextPart(f"{last.content}, after {len(messages)} messages.")])

    tracing = Instrumentation(InstrumentationSettings(tracer_provider=TracerProvider()))
    agent = Agent(FunctionModel(answer), output_type=[str, DeferredToolRequests], capabilities=[tracing])
    agent.tool_plain(name="add", **tool)(lambda item: f"Added {item}")
    return agent


async def turn(store, name, text):
    result = await shop().run(text, conversation=await store.load(name) or Conversation(conversation_id=name))
    await store.save(result)
    return result


async def test_every_part_type_comes_back_equal(async_client, other_process, observer, name):
    assert set(map(type, CONTENT)) == classes_in(m.UserContent)
    covered = {base for part in (*REQUEST_PARTS, *RESPONSE_PARTS) for base in type(part).__mro__}
    assert (classes_in(m.ModelRequestPart) | classes_in(m.ModelResponsePart)) - covered == {m.RetryPromptPart}
    messages = [
        m.ModelResponse(RESPONSE_PARTS, model_name="a-model", provider_name="a-provider", finish_reason="stop"),
        m.ModelRequest(REQUEST_PARTS, instructions="Be brief.", metadata={"a": 1}),
        m.ModelRequest([]),
    ]
    await WakelineConversationStore(async_client).save(Conversation(conversation_id=name, messages=messages))
    assert (await WakelineConversationStore(other_process).load(name)).messages == messages
    stored = b"".join(entry.SerializeToString() for entry in observer.client.entries(name))
    assert (len(stored) < 420_000, stored.count(b"Done."), stored.count(IMAGE.data)) == (True, 1, 1)


@pytest.mark.filterwarnings("ignore:`RetryPromptPart` is deprecated")
async def test_a_deprecated_retry_prompt_comes_back_as_pydantic_ai_upgrades_it(async_client, observer, name):
    messages = [m.ModelRequest([m.RetryPromptPart("No.", tool_name="f"), m.RetryPromptPart("Try again.")])]
    store, adapter = WakelineConversationStore(async_client), m.ModelMessagesTypeAdapter
    await store.save(Conversation(conversation_id=name, messages=messages))
    assert (await store.load(name)).messages == adapter.validate_json(adapter.dump_json(messages))
    assert observer.transcript(name) == [("tool_result", "No."), ("user", "Try again.")]


async def test_an_agent_continues_in_another_process_and_in_a_fork(client, calls, other_process, ann, name):
    store = WakelineConversationStore(client, user="ann")
    await turn(WakelineConversationStore(other_process, user="ann"), name, "tea")
    result = await turn(store, name, "jam")
    assert result.output == "Added jam, after 7 messages."
    assert calls == {"LoadSession": 2, "AppendEntries": 1}
    loaded = await WakelineConversationStore(ann.client).load(name)
    assert (loaded.messages, loaded.usage.requests) == (result.all_messages(), 4)
    assert ann.transcript(name)[:3] == [("user", "tea"), ("tool_call", '{"item":"tea"}'), ("tool_result", "Added tea")]
    assert [each["role"] for each in ann.rendered(name)][:4] == ["user", "assistant", "tool", "assistant"]
    assert [len(run_id) for run_id in ann.runs(name)] == [32, 32]
    assert await WakelineConversationStore(client, user="bob").load(name) is None

    assert (await turn(store, ann.fork(name, 4), "pie")).output == "Added pie, after 7 messages."
    assert (await turn(store, fork := ann.fork(name, 6), "pie")).output.startswith("Added pie")
    assert "not executed after branch checkpoint" in ann.texts(fork)


async def test_a_run_that_waits_for_approval_resumes_in_a_fork(async_client, observer, name):
    store, agent = WakelineConversationStore(async_client), shop(requires_approval=True)
    await store.save(await agent.run("tea", conversation=Conversation(conversation_id=name)))
    await store.fork(name, new_conversation_id=f"{name}-fork")
    fork = await store.load(f"{name}-fork")
    approvals = {call.tool_call_id: True for call in fork.deferred_tool_requests.approvals}
    await store.save(await agent.run(conversation=fork, deferred_tool_results=DeferredToolResults(approvals=approvals)))
    assert observer.texts(f"{name}-fork") == ["tea", '{"item":"tea"}', "Added tea", "Added tea, after 3 messages."]
    assert observer.session(f"{name}-fork").source_session_id == name


async def test_of_concurrent_writers_one_wins_and_the_others_can_reload(async_client, other_process, observer, name):
    stores, conflicts = [WakelineConversationStore(each) for each in (async_client, other_process)] * 2, set()

    async def save(store, text, conversation):
        try:
            conversation.messages += exchange(text)
            await store.save(conversation)
        except ConversationConflict:
            conflicts.add(text)
            await save(store, text, await store.load(name))

    await asyncio.gather(
        *(save(*each, Conversation(conversation_id=name)) for each in zip(stores, "abcd", strict=True))
    )
    assert (sorted(observer.texts(name)[::2]), len(conflicts)) == (list("abcd"), 3)

    loaded = await stores[0].load(name)
    observer.rename(name)
    await save(stores[0], "e", loaded)
    entry = {"entry_id": "note", "kind": "ENTRY_KIND_USER", "parts": [{"text": "An operator's note"}]}
    observer.client.history.AppendEntries(AppendEntriesRequest(session_id=name, entries=[entry]))
    await save(stores[0], "f", loaded)
    assert texts(await stores[1].load(name))[8:] == ["e", "re: e", "An operator's note", "f", "re: f"]
    assert conflicts & {"e", "f"} == {"f"}


async def random_call(store, chance, held):
    name, other = chance.sample(["one", "two", "three"], 2)
    scope, at, slot = chance.choice([None, None, "team\n1"]), chance.randrange(4), chance.randrange(2)
    match chance.choice(["save"] * 4 + ["load", "stale", "rewrite", "branch", "return", "fork", "update", "delete"]):
        case "save" | "rewrite" as operation:
            held[slot] = conversation = await store.load(name) or Conversation(conversation_id=name)
            if operation == "rewrite":
                held[slot] = conversation = dataclasses.replace(
                    conversation, messages=conversation.messages[:at], new_message_index=None
                )
            conversation.messages += exchange(str(chance.random()))
            return len(await store.save(conversation, scope=scope))
        case "stale" if slot in held:
            return len(await store.save(held[slot]))
        case "load":
            return (loaded := await store.load(name, limit=at, scope=scope)) and texts(loaded)
        case "branch" | "return" as operation if record := await store.read_record(name):
            to = {"from_entry": record.branches[0]} if operation == "return" and record.branches else {"at": at}
            return texts(await store.branch(name, **to, expected_revision=record.revision))
        case "fork":
            return texts(await store.fork(name, at=at, new_conversation_id=other))
        case "update":
            return (await store.update(name, title=str(at), metadata={"at": at}, expected_title=None)).title
        case "delete":
            return await store.delete(name, scope=scope)


async def outcomes(stores, seed):
    chance, held, seen = random.Random(seed), {}, []
    for number in range(80):
        store = stores[number % 3 % len(stores)]
        try:
            seen.append(await random_call(store, chance, held))
        except UserError as error:
            seen.append(type(error))
        for record in await store.list_conversations(scope="team\n1" if number % 2 else None):
            name, facts = record.conversation_id, (record.title, record.metadata, record.scope, record.forked_from)
            seen.append((name, *facts, len(record.branches), texts(await store.load(name))))
    return seen


@pytest.mark.parametrize("seed", [1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 8))])
async def test_a_seeded_sequence_gives_the_same_results_as_the_in_memory_store(seed, async_client, other_process, name):
    seed = f"{os.environ.get('FUZZ_SEED', '')}{seed}"
    ours = await outcomes([WakelineConversationStore(each, user=name) for each in (async_client, other_process)], seed)
    assert ours == await outcomes([InMemoryConversationStore()], seed)
    assert ConversationConflict in ours


def test_the_guides_example_runs(run_guide):
    run_guide("pydantic-ai.md")
