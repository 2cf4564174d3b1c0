"""`WakelineSaver`, tested with LangGraph's conformance suite, and with real graphs beside `PostgresSaver`."""

import asyncio
import operator
import os
import threading
import uuid
import zlib
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    ChatMessage,
    HumanMessage,
    RemoveMessage,
    SystemMessage,
    ToolMessage,
)
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.base import TranscriptConflictError, create_checkpoint
from langgraph.checkpoint.conformance import checkpointer_test, validate
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.func import entrypoint, task
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.graph.message import REMOVE_ALL_MESSAGES, add_messages
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command, Interrupt, Overwrite, Send, interrupt
from opentelemetry.sdk.trace import TracerProvider

from wakeline.adapters._langgraph_layout import _COMMON_TEXT
from wakeline.adapters.langgraph import WakelineSaver
from wakeline.history.v1.service_pb2 import ListStateRequest


def on(thread_id):
    return {"configurable": {"thread_id": thread_id}}


def say(text):
    return {"messages": [{"role": "user", "content": text}]}


def echo(state):
    return {"messages": [AIMessage(f"re: {state['messages'][-1].content}")]}


def chain(saver, *nodes, state=MessagesState, **options):
    names = [f"node{index}" for index in range(len(nodes))]
    graph = StateGraph(state).add_sequence(list(zip(names, nodes, strict=True)))
    return graph.add_edge(START, names[0]).compile(checkpointer=saver, **options)


def contents(graph, config):
    return [message.content for message in graph.get_state(config).values.get("messages", ())]


def state_bytes(client, thread_id):
    """Returns all of a thread's state, with its checkpoints decompressed."""
    state = client.history.ListState(ListStateRequest(session_ids=[thread_id])).state
    return b"".join(
        zlib.decompressobj(zdict=_COMMON_TEXT).decompress(each.value) if each.key.endswith(" ") else each.value
        for each in state
    )


def weather(city: str) -> str:
    """Returns the weather in a city."""
    return f"Rain in {city}"


def tool_agent(saver, **options):
    def model(state):
        if isinstance(last := state["messages"][-1], ToolMessage):
            return {"messages": [AIMessage(f"I hear: {last.content}")]}
        call = {"id": f"call-{len(state['messages'])}", "name": "weather", "args": {"city": last.content}}
        return {"messages": [AIMessage("Looking.", tool_calls=[call])]}

    graph = StateGraph(MessagesState).add_node("model", model).add_node("tools", ToolNode([weather]))
    graph.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
    return graph.compile(checkpointer=saver, **options)


# Each scenario drives a graph, and yields what a user of it would see.


def tools_with_an_edited_call(saver, config, **run):
    graph = tool_agent(saver, interrupt_before=["tools"])
    yield graph.invoke(say("Oslo"), config, **run)
    asked = graph.get_state(config).values["messages"][-1]
    asked.tool_calls[0]["args"]["city"] = "Bergen"
    graph.update_state(config, {"messages": [asked]})
    yield graph.invoke(None, config, **run)
    yield from graph.get_state_history(config)


def time_travel(saver, config, **run):
    graph = chain(saver, echo)
    for text in "abc":
        graph.invoke(say(text), config, **run)
    history = list(graph.get_state_history(config))
    first_turn = next(each for each in history if len(each.values["messages"]) == 2 and not each.next)
    yield graph.invoke(say("instead"), first_turn.config, **run)
    yield graph.invoke(None, history[1].config, **run)
    yield graph.invoke(None, graph.update_state(history[1].config, say("added")), **run)
    graph.update_state(history[0].config, None, as_node="__copy__")
    yield graph.invoke(say("last"), config, **run)
    yield from graph.get_state_history(config)
    yield from graph.get_state_history(config, before=history[0].config, limit=2, filter={"source": "loop"})


def removing_and_trimming(saver, config, **run):
    def trim(state):
        return {"messages": [RemoveMessage(id=each.id) for each in state["messages"][1:-3]]}

    graph = chain(saver, echo, trim)
    for text in "abcd":
        yield graph.invoke(say(text), config, **run)
    last = graph.get_state(config).values["messages"][-1]
    graph.update_state(config, {"messages": [RemoveMessage(id=last.id), AIMessage("again")]})
    graph.update_state(config, {"messages": [RemoveMessage(id=REMOVE_ALL_MESSAGES), SystemMessage("summary"), last]})
    graph.update_state(config, {"messages": Overwrite([last])})
    yield graph.invoke(say("e"), config, **run)
    yield from graph.get_state_history(config)


def subgraphs_with_interrupts(saver, config, **run):
    def ask(state):
        return {"messages": [HumanMessage(interrupt("First?") + interrupt("Second?"))]}

    graph = chain(saver, echo, chain(None, echo, chain(None, ask)), echo)
    yield graph.invoke(say("a"), config, **run)
    yield graph.get_state(config, subgraphs=True)
    yield graph.invoke(Command(resume="x"), config, **run)
    yield graph.invoke(Command(resume="y"), config, **run)
    yield from (history := list(graph.get_state_history(config)))
    yield graph.invoke(None, next(each for each in history if each.next == ("node1",)).config, **run)
    yield sorted(each.metadata["step"] for each in saver.list(config))


class Jobs(TypedDict):
    done: Annotated[list, operator.add]
    document: str
    messages: Annotated[list, add_messages]


def a_failed_task_among_parallel_ones(saver, config, **run):
    ran, others_ran = [], threading.Barrier(3)

    def work(job):
        ran.append(job["number"])
        if len(ran) <= 3:
            others_ran.wait(30)
        return {"done": [job["number"]], "messages": [AIMessage(f"{job['number']} of {len(job['messages'])}")]}

    def check(state):
        if ran.append("check") or ran.count("check") == 1:
            raise RuntimeError("The first try fails.")

    graph = StateGraph(Jobs).add_node("work", work).add_node("check", check).add_edge("work", "check")
    graph.add_conditional_edges(START, lambda state: [Send("work", {**state, "number": n}) for n in range(3)])
    graph = graph.compile(checkpointer=saver)
    with pytest.raises(RuntimeError, match="first try"):
        graph.invoke(say("go") | {"document": "long " * 1000}, config, **run)
    yield graph.get_state(config)
    yield graph.invoke(None, config, **run)
    yield len(ran)
    yield from graph.get_state_history(config)


def fold(messages, batches):
    for batch in batches:
        messages = add_messages(messages, batch)
    return messages


class Deltas(TypedDict):
    messages: Annotated[list, DeltaChannel(fold, snapshot_frequency=5)]


def a_delta_channel(saver, config, **run):
    graph = chain(saver, echo, state=Deltas)
    for text in "abcd":
        yield graph.invoke({"messages": [HumanMessage(text)]}, config, **run)
    yield from graph.get_state_history(config)


class WithoutIds(TypedDict):
    messages: Annotated[list, operator.add]


def messages_without_ids(saver, config, **run):
    graph = chain(saver, echo, state=WithoutIds)
    for _ in range(2):
        yield graph.invoke({"messages": [HumanMessage("yes")]}, config, **run)
    yield from graph.get_state_history(config)


def the_functional_api(saver, config, **run):
    ran = []

    @task
    def double(number):
        return ran.append(number) or 2 * number

    @entrypoint(checkpointer=saver)
    def workflow(number, *, previous=None):
        return double(number).result() + interrupt("More?") + (previous or 0)

    for number in (1, 2):
        yield workflow.invoke(number, config, **run)
        yield workflow.invoke(Command(resume=10), config, **run)
    yield ran


SCENARIOS = [
    *(tools_with_an_edited_call, time_travel, removing_and_trimming, subgraphs_with_interrupts),
    *(a_failed_task_among_parallel_ones, a_delta_channel, messages_without_ids, the_functional_api),
]


def comparable(seen):
    """Removes the ids and times, which differ from run to run."""
    if isinstance(seen, BaseMessage):
        return seen.model_dump(exclude={"id"}) | {"has_id": bool(seen.id)}
    if isinstance(seen, Interrupt | Overwrite):
        return comparable(seen.value)
    if hasattr(seen, "tasks"):
        tasks = [
            (each.name, each.result, each.interrupts, str(each.error), hasattr(each.state, "tasks") and each.state)
            for each in seen.tasks
        ]
        return comparable(
            [
                seen.values,
                seen.next,
                seen.metadata.get("source"),
                seen.metadata["step"],
                bool(seen.parent_config),
                tasks,
            ]
        )
    if isinstance(seen, dict):
        return {key: comparable(value) for key, value in seen.items() if key != "id"}
    return [comparable(each) for each in seen] if isinstance(seen, list | tuple) else seen


@pytest.fixture(scope="module")
def postgres_saver():
    with PostgresSaver.from_conn_string(os.environ["POSTGRES_URL"]) as saver:
        saver.setup()
        yield saver


@pytest.mark.parametrize(
    "durability", ["async", *(pytest.param(each, marks=pytest.mark.slow) for each in ("sync", "exit"))]
)
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_a_graph_behaves_as_on_postgres_saver(scenario, durability, client, other_process, postgres_saver, name):
    ours, theirs = (
        [comparable(each) for each in scenario(saver, on(name), durability=durability)]
        for saver in (WakelineSaver(client), postgres_saver)
    )
    for our_step, their_step in zip(ours, theirs, strict=True):
        assert our_step == their_step
    assert list(WakelineSaver(other_process).list(on(name))) == list(WakelineSaver(client).list(on(name)))


@pytest.mark.parametrize("kind", ["async_client", pytest.param("client", marks=pytest.mark.slow)])
async def test_the_conformance_suite_passes(kind, client, async_client):
    @checkpointer_test(name="WakelineSaver")
    async def saver():
        yield WakelineSaver(client if kind == "client" else async_client, user=uuid.uuid4().hex)

    report = await validate(saver)
    assert [failure for result in report.results.values() for failure in result.failures] == []
    assert report.passed_all_base()
    assert report.results["prune"].passed
    assert report.results["copy_thread"].passed


def test_each_message_is_stored_once_as_ordinary_entries(client, observer, name):
    with TracerProvider().get_tracer("test").start_as_current_span("turn") as span:
        tool_agent(WakelineSaver(client)).invoke(say("Oslo"), on(name))
    assert observer.transcript(name) == [
        ("user", "Oslo"),
        ("assistant", "Looking."),
        ("tool_call", '{"city":"Oslo"}'),
        ("tool_result", "Rain in Oslo"),
        ("assistant", "I hear: Rain in Oslo"),
    ]
    assert b"Oslo" not in state_bytes(client, name)
    assert [each["role"] for each in observer.rendered(name)][:4] == ["user", "assistant", "tool", "assistant"]
    assert observer.runs(name) == {f"{span.get_span_context().trace_id:032x}"}


def test_the_transcript_follows_edits_and_time_travel_and_keeps_what_was_trimmed(client, observer, name):
    graph = chain(WakelineSaver(client), chain(None, echo))
    graph.invoke(say("a"), on(name))
    first_turn = graph.get_state(on(name))
    a, re_a, b, re_b = graph.invoke(say("b"), on(name))["messages"]
    graph.update_state(on(name), {"messages": [RemoveMessage(id=a.id), RemoveMessage(id=re_a.id)]})
    assert observer.texts(name) == ["a", "re: a", "b", "re: b"]
    graph.update_state(on(name), {"messages": [HumanMessage("edited", id=b.id)]})
    assert observer.texts(name) == ["a", "re: a", "edited", "re: b"]
    graph.update_state(on(name), {"messages": [RemoveMessage(id=re_b.id), AIMessage("better")]})
    assert observer.texts(name) == ["a", "re: a", "edited", "better"]
    graph.invoke(say("c"), first_turn.config)
    assert observer.texts(name) == contents(graph, on(name)) == ["a", "re: a", "c", "re: c"]


def test_a_message_that_a_node_changes_in_place_is_saved_as_changed(client, other_process, name):
    def shout(state):
        state["messages"][0].content += "!"
        return echo(state)

    graph = chain(WakelineSaver(client), shout)
    graph.invoke(say("a"), on(name), durability="sync")
    graph.get_state(on(name)).values["messages"][1].additional_kwargs["never"] = "saved"
    assert not graph.get_state(on(name)).values["messages"][1].additional_kwargs
    assert contents(chain(WakelineSaver(other_process), shout), on(name)) == ["a!", "re: a!"]


class Note(HumanMessage):
    pinned: bool = False


def test_every_kind_of_message_comes_back_equal(client, other_process, observer, name):
    blocks = [
        "plain",
        {"type": "text", "text": "x" * 400_000, "cache_control": {"type": "ephemeral"}},
        {"type": "image", "base64": "iVBORw==", "mime_type": "image/png"},
        {"type": "image", "base64": "not base64", "mime_type": "image/png"},
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,iVBORw=="}},
        {"type": "not_invented_yet", "value": [1.5, None]},
    ]
    thinking = {"type": "thinking", "thinking": "Hm", "signature": "signed"}
    usage = {"input_tokens": 1, "output_tokens": 2, "total_tokens": 3}
    messages = [
        SystemMessage("nul\0 and 日本語", name="rules"),
        HumanMessage(blocks, extra_field=1),
        HumanMessage(""),
        AIMessage([thinking], tool_calls=[{"id": "c", "name": "f", "args": {"a": [1]}}], usage_metadata=usage),
        AIMessage("", invalid_tool_calls=[{"id": None, "name": None, "args": "{", "error": "cut"}]),
        ToolMessage("failed", tool_call_id="c", status="error", artifact={"at": datetime.now(UTC), "raw": b"\xff"}),
        ChatMessage("Objection", role="judge"),
        Note("Remember", pinned=True),
    ]
    graph = chain(WakelineSaver(client), lambda state: None)
    expected = graph.invoke({"messages": messages}, on(name))["messages"]
    stored = observer.session(name)
    graph.invoke({"messages": []}, on(name))
    assert observer.session(name).checkpoint_id == stored.checkpoint_id
    assert chain(WakelineSaver(other_process), echo).get_state(on(name)).values["messages"] == expected == messages


def test_a_turn_takes_one_call_for_each_checkpoint_and_one_read(client, calls, name):
    graph = chain(WakelineSaver(client), echo)
    graph.invoke(say("a"), on(name))
    calls.clear()
    chain(WakelineSaver(client), echo).invoke(say("b"), on(name))
    assert calls.keys() == {"LoadSession", "AppendEntries"}
    # The node's writes take a call of their own if their checkpoint is already on its way.
    assert (calls["LoadSession"], calls["AppendEntries"] in (3, 4)) == (1, True)


@pytest.mark.parametrize("rival", ["client", "other_process"])
@pytest.mark.parametrize("earlier", [[], ["first", "re: first"]], ids=["new", "continued"])
def test_a_run_that_was_overtaken_gets_a_conflict_and_overwrites_nothing(
    rival, earlier, request, client, observer, name
):
    fast = chain(WakelineSaver(request.getfixturevalue(rival)), echo)

    class Overtaken(WakelineSaver):
        def get_tuple(self, config):
            found = super().get_tuple(config)
            fast.invoke(say("fast"), on(name))
            return found

    if earlier:
        fast.invoke(say("first"), on(name))
    with pytest.raises(TranscriptConflictError):
        chain(Overtaken(client), echo).invoke(say("stale"), on(name))
    assert observer.texts(name) == contents(fast, on(name)) == [*earlier, "fast", "re: fast"]
    assert chain(WakelineSaver(client), echo).invoke(say("again"), on(name))["messages"][-1].content == "re: again"


def test_a_run_conflicts_with_a_turn_in_its_midst_but_not_with_a_rename(client, other_process, observer, name):
    def meanwhile(action):
        return chain(WakelineSaver(client), lambda state: None, lambda state: (action(), echo(state))[1])

    meanwhile(lambda: observer.rename(name)).invoke(say("a"), on(name), durability="sync")
    fast = chain(WakelineSaver(other_process), echo)
    with pytest.raises(TranscriptConflictError):
        meanwhile(lambda: fast.invoke(say("fast"), on(name))).invoke(say("slow"), on(name), durability="sync")
    assert observer.texts(name) == contents(fast, on(name)) == ["a", "re: a", "slow", "fast", "re: fast"]


def test_a_fork_or_a_rewind_of_the_session_continues_with_the_state_of_that_point(client, observer, name):
    graph = chain(WakelineSaver(client), lambda state: echo(state) | {"done": [len(state["done"])]}, state=Jobs)
    graph.invoke(say("a") | {"document": "long " * 1000}, on(name))
    graph.invoke(say("b"), on(name))
    fork = observer.fork(name, 2)
    observer.rewind(name, 2)
    for thread_id in (fork, name):
        state = graph.invoke(say("c"), on(thread_id))
        assert (state["done"], len(state["document"])) == ([0, 1], 5000)
        assert observer.texts(thread_id) == contents(graph, on(thread_id)) == ["a", "re: a", "c", "re: c"]


def test_users_have_threads_of_their_own_and_a_deleted_id_can_be_used_again(client, ann, name):
    user = ContextVar("user")
    saver = WakelineSaver(client, user=user.get)
    graph = chain(saver, chain(None, echo))
    for each in ("ann", name):
        user.set(each)
        assert len(graph.invoke(say(each), on(name))["messages"]) == 2
    assert {each.config["configurable"]["thread_id"] for each in saver.list(None)} == {name}
    saver.delete_thread(name)
    assert contents(graph, on(name)) == []
    graph.invoke(say("anew"), on(name))
    assert contents(graph, on(name)) == ["anew", "re: anew"]
    assert ann.texts(name) == contents(chain(WakelineSaver(ann.client), echo), on(name)) == ["ann", "re: ann"]


@pytest.mark.parametrize("user", [42, uuid.uuid4()], ids=["integer", "UUID"])
def test_a_user_and_a_thread_may_be_integers_or_uuids(user, client, observer):
    chain(WakelineSaver(client, user=user), echo).invoke(say("a"), on(user))
    assert observer.session(str(user)).owner == str(user)


@pytest.mark.parametrize("state", [MessagesState, Deltas])
def test_a_pruned_thread_and_its_copy_go_on_with_every_message(state, client, other_process, name):
    saver = WakelineSaver(client)
    graph, elsewhere = chain(saver, echo, state=state), chain(WakelineSaver(other_process), echo, state=state)
    for text in "abcd":
        graph.invoke({"messages": [HumanMessage(text)]}, on(name))
    said = contents(graph, on(name))
    saver.prune([name])
    assert len(list(saver.list(on(name)))) in ([1] if state is MessagesState else range(2, 12))
    saver.copy_thread(name, f"{name}-copy")
    with pytest.raises(ValueError, match="exists already"):
        saver.copy_thread(name, f"{name}-copy")
    for each, thread_id in ((graph, name), (elsewhere, f"{name}-copy")):
        each.invoke({"messages": [HumanMessage("e")]}, on(thread_id))
        assert contents(elsewhere, on(thread_id)) == [*said, "e", "re: e"]
        saver.prune([thread_id], strategy="delete")
        assert contents(elsewhere, on(thread_id)) == []


def test_a_copy_of_an_interrupted_thread_resumes_and_runs_its_tool(client, observer, name):
    saver = WakelineSaver(client)
    graph = tool_agent(saver, interrupt_before=["tools"])
    graph.invoke(say("Oslo"), on(name))
    saver.copy_thread(name, copy := f"{name}-copy")
    assert graph.invoke(None, on(copy))["messages"][-1].content == "I hear: Rain in Oslo"
    graph.invoke(None, on(name))
    assert observer.transcript(copy) == observer.transcript(name)


def test_an_encrypting_serializer_leaves_no_plain_text(client, observer, name):
    class Shifting:
        def encrypt(self, plain):
            return "shifted", bytes((byte + 1) % 256 for byte in plain)

        def decrypt(self, _, encrypted):
            return bytes((byte - 1) % 256 for byte in encrypted)

    graph = chain(WakelineSaver(client, serde=EncryptedSerializer(Shifting())), echo)
    graph.invoke(say("secret"), on(name))
    assert contents(graph, on(name)) == ["secret", "re: secret"]
    assert (observer.transcript(name), b"secret" in state_bytes(client, name)) == ([], False)


def test_a_value_that_cannot_be_saved_fails_its_run_and_no_later_one(client, name):
    graph = chain(WakelineSaver(client), echo, state=Jobs)
    graph.invoke(say("a"), on(name))
    with pytest.raises(TypeError, match="not msgpack serializable"):
        graph.invoke(say("b") | {"document": threading.Lock()}, on(name))
    assert [each.content for each in graph.invoke(say("c"), on(name))["messages"]] == ["a", "re: a", "c", "re: c"]


async def test_many_threads_run_at_once_on_an_async_client(async_client, observer, name):
    graph = tool_agent(WakelineSaver(async_client))
    await asyncio.gather(*(graph.ainvoke(say(f"City {n}"), on(f"{name}-{n}")) for n in range(8)))
    assert [observer.texts(f"{name}-{n}")[-1] for n in range(8)] == [f"I hear: Rain in City {n}" for n in range(8)]
    with pytest.raises(TypeError, match=r"needs a wakeline\.Client"):
        graph.get_state(on(name))


async def test_a_cancelled_put_does_not_get_in_the_way_of_the_next_run(async_client, name):
    saver = WakelineSaver(async_client)
    graph = chain(saver, echo)
    await graph.ainvoke(say("a"), on(name))
    saved = await saver.aget_tuple(on(name))
    child = create_checkpoint(saved.checkpoint, None, 9) | {"channel_values": saved.checkpoint["channel_values"]}
    put = asyncio.create_task(saver.aput(saved.config, child, saved.metadata, {}))
    await asyncio.sleep(0)
    put.cancel()
    assert len((await graph.ainvoke(say("b"), on(name)))["messages"]) == 4


@pytest.mark.slow
def test_a_checkpoint_larger_than_one_request_is_saved(client, other_process, name):
    messages = [HumanMessage(f"{number} " * 500) for number in range(2500)]
    chain(WakelineSaver(client), echo, state=Jobs).invoke({"messages": messages, "document": "x" * 10**7}, on(name))
    values = chain(WakelineSaver(other_process), echo, state=Jobs).get_state(on(name)).values
    assert (values["messages"][:-1] == messages, len(values["document"])) == (True, 10**7)


def test_the_guides_example_runs(run_guide):
    run_guide("langgraph.md")
