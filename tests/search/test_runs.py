"""Searching trajectory: recorded steps, traces that arrive in pieces, and text that is also in a transcript."""

import itertools
import json
import socket

import pytest

import wakeline
from tests.support.entry_builders import user
from tests.support.trace_builders import Trace, step_id
from tests.support.waiting import eventually
from tests.trajectory.run_builders import at, step
from tests.trajectory.test_captured_traces import NAMES, expected_of, exports_of
from wakeline import _sans_io, _search
from wakeline.search.v1.service_pb2 import SearchRequest
from wakeline_trajectory.usecases.search_steps import MAX_SEPARATE_MESSAGES


@pytest.fixture
def author(runs_of):
    return runs_of("author")


@pytest.fixture
def operator(runs_of):
    return runs_of("admin", "operator")


def steps(results):
    return [each.step_id for each in results]


def sent(*texts):
    messages = [{"role": "user", "parts": [{"type": "text", "content": text}]} for text in texts]
    return {"gen_ai.input.messages": json.dumps(messages)}


def test_a_step_is_found_by_its_input_output_messages_or_tool(author, find):
    tool = {"step_id": "tool", "kind": "STEP_KIND_TOOL_CALL", "name": "refund_order", "start_time": at(1)}
    messages = {"text": json.dumps([{"role": "user", "content": "Où est mon colis"}])}
    thought = {"step_id": "model", "kind": "STEP_KIND_MODEL_CALL", "start_time": at(2), "messages": messages}
    long = {"text": "filler " * 100_000 + "T-1042"}
    author.record({"agent_id": "clerk", "name": "Night shift", "steps": [tool | {"output": long}, thought]})
    (found,) = find("T-1042")
    assert (found.run_id, found.step_id, found.description) == ("r", "tool", "tool call output")
    assert (found.agent_id, found.owner, found.title) == ("clerk", "author", "Night shift")
    assert (steps(find("refund_order", agent="clerk")), steps(find("ou colis"))) == (["tool"], ["model"])
    assert find("colis", agent="another") == find("role") == []


def test_a_message_that_each_call_repeats_is_found_once_even_if_its_span_is_sent_again(author, find):
    trace = Trace()
    spans = [trace.agent(1), trace.chat(2, 1, sent("first quince")), trace.chat(3, 1, sent("first quince", "a quince"))]
    author.export(*spans)
    assert steps(find("quince")) == [step_id(3), step_id(2)]
    author.export(*spans)
    assert steps(find("quince")) == [step_id(3), step_id(2)]


def test_a_call_with_very_many_messages_is_a_bounded_number_of_texts(author, find, index):
    messages = {"text": json.dumps(["again"] * MAX_SEPARATE_MESSAGES + ["one", "two", "three"])}
    author.record(
        {"steps": [{"step_id": "m", "kind": "STEP_KIND_MODEL_CALL", "start_time": at(), "messages": messages}]}
    )
    assert (steps(find("three")), len(index.rows("documents"))) == (["m"], 2)


def test_text_in_log_records_is_found_whichever_arrives_first(author, find, index):
    for word, is_log_first in (("early", True), ("late", False)):
        trace = Trace()
        parts = [
            lambda trace=trace: author.export(trace.chat(1)),
            lambda trace=trace, word=word: author.try_export_logs(
                trace.log(1, "gen_ai.user.message", {"content": word})
            ),
        ]
        for send in parts[:: -1 if is_log_first else 1]:
            send()
            index.settle()
        assert [each.run_id for each in find(word)] == [trace.id]


@pytest.mark.parametrize("name", [name for name in NAMES if name.startswith("frameworks/")])
def test_the_answer_in_a_real_instrumentations_trace_is_found(author, history, name):
    for signal, form, body in exports_of(name):
        author.post(body, form.value, signal.path).raise_for_status()
    found = eventually(lambda: list(history.client.search(f'"{expected_of(name)["said"]}"')))
    assert all(each.step_id and each.highlights for each in found)


def test_a_late_root_span_moves_a_traces_text_to_its_owner_and_agent(tenant, operator, find, index):
    trace = Trace()
    operator.export(trace.tool(2, 1, "damson"))
    assert (find("damson"), len(find("damson", tenant.operator, agent="shop"))) == ([], 1)
    operator.export(trace.agent(1, 0, {"user.id": "author", "gen_ai.agent.name": "clerk"}))
    assert steps(find("damson", agent="clerk")) == [step_id(2)]
    assert index.terms().isdisjoint({"@o:admin", "@a:shop"})


def test_a_withheld_span_is_found_only_once_it_is_shown_to_be_the_members(tenant, operator, find):
    trace = Trace()
    operator.export(trace.agent(2, 1, {"user.id": "author"}), trace.tool(3, 2, "near fig"), trace.tool(5, 4, "far fig"))
    assert (steps(find("fig")), len(find("fig", tenant.operator))) == ([step_id(3)], 2)
    operator.export(trace.span(4, 2))
    assert steps(find("fig")) == [step_id(5), step_id(3)]


def test_at_no_moment_does_a_member_find_anothers_span(tenant, operator, find):
    traces = {order: Trace() for order in itertools.permutations(range(3))}
    for turn in range(3):
        for order, trace in traces.items():
            mine, theirs = trace.agent(2, 1, {"user.id": "author"}), trace.agent(3, 2, {"user.id": "colleague"})
            operator.export([mine, theirs, trace.tool(4, 3, "medlar")][order[turn]])
        assert find("medlar") == []
    assert len(find("medlar", tenant.operator)) == len(traces)


def test_deleting_a_run_or_its_session_removes_its_words(author, history, find, index):
    author.record({"steps": [step("a", "common loquat")]}, run_id="deleted")
    author.record({"session_id": "s", "steps": [step("a", "common guava")]}, run_id="erased")
    author.record({"steps": [step("a", "common lychee")]}, run_id="kept")
    assert len(find("common")) == 3
    author.delete("deleted")
    assert list(history.client.search("loquat")) == []
    history.delete()
    eventually(lambda: index.terms().isdisjoint({"loquat", "guava"}))
    author.record({"steps": [step("late", "papaya")]}, run_id="erased")
    assert ([each.run_id for each in find("common")], "papaya" in index.terms()) == (["kept"], False)


def test_text_in_both_a_run_and_its_transcript_is_listed_once(author, history, find):
    history.append(user("Ask about mango", entry_id="asked"))
    copied = step("prompt") | {"input": {"text": "Ask about mango", "entry_id": "asked"}}
    author.record({"session_id": "s", "agent_id": "clerk", "steps": [copied, step("note", "mango note")]})
    for agent in ("", "clerk"):
        assert [(each.entry_id, each.step_id) for each in find("mango", agent=agent)] == [("asked", ""), ("", "note")]
    assert sorted(steps(find("mango", only="runs"))) == ["note", "prompt"]


def test_an_agents_text_is_found_past_the_start_that_its_run_copies(author, history, find):
    history.create("other")
    history.append(
        user("Start, and then a mango", entry_id="long", turn_id="turn"), user("mango", entry_id="theirs", run_id="r")
    )
    for _ in range(2):
        history.append(*(user("mango") for _ in range(550)), to="other")
    copied = step("prompt") | {"input": {"text": "Start", "truncated": True, "entry_id": "long"}}
    author.record({"session_id": "s", "agent_id": "clerk", "steps": [copied]}, run_id="turn")
    author.record({"session_id": "s", "agent_id": "auditor"})
    (found,) = find("mango", agent="clerk")
    assert (found.entry_id, found.run_id, found.agent_id) == ("long", "turn", "clerk")
    assert [each.entry_id for each in find("mango", agent="auditor", only="sessions")] == ["theirs"]
    assert find("mango", agent="nobody") == []


def test_an_agents_entries_are_paged_without_a_gap_or_a_repeat(author, history, find):
    history.append(*(user(f"plum {number}", turn_id="ab"[number % 2]) for number in range(260)))
    for name in "ab":
        author.record({"session_id": "s", "agent_id": name}, run_id=name)
    assert [each.snippet for each in find("plum", agent="b")] == [f"plum {number}" for number in range(259, 0, -2)]


def test_the_two_services_results_are_merged_by_time_across_pages(author, history, find):
    history.append(
        *(user(f"plum {number}", create_time=at(number)) for number in range(90) if number % 3 or number > 70)
    )
    author.record({"steps": [step(str(n), f"plum {n}", n) for n in range(0, 70, 3)]})
    assert [each.snippet for each in find("plum")] == [f"plum {number}" for number in reversed(range(90))]


async def test_the_console_can_search_one_service_while_the_other_is_down(tenant, history, index):
    history.append(user("apricot"))
    index.settle()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        addresses = {
            "session-history": tenant.platform.status().services["session-history"].grpc,
            "trajectory": f"127.0.0.1:{closed.getsockname()[1]}",
        }
        async with wakeline.AsyncClient(token=tenant.token("author"), addresses=addresses, timeout=5) as client:
            unavailable = {}
            plan = _search.page(SearchRequest(query="apricot"), None, unavailable)
            page = await _sans_io.result_async(_search.Searchers(client), plan)
            assert list(page.results) == [each async for each in client.search("apricot", only="sessions")] != []
    assert list(unavailable) == ["runs"]
