"""A configured MCP server learns who is calling, and can recognize a repeated call."""

import json
import re

from tests.support.executors import bubblewrap_or_skip
from tests.support.launch_executions import Held, in_order, restart_runtime
from tests.support.scripted_model import Say
from tests.support.waiting import eventually
from wakeline.runtime.v1 import service_pb2 as pb


def traced(digit):
    return [("traceparent", f"00-{digit * 32}-{'b' * 16}-01")]


def identity(meta):
    return [meta[f"wakeline/{key}"] for key in ("tenant", "owner", "execution-id", "session-id", "run-id")]


def test_each_call_names_its_run_whatever_the_model_writes(tenant, model, desk):
    forged = {"_meta": {"wakeline/owner": "sam"}}
    model.answer = in_order(Say(calls=[("desk__post", forged), ("desk__post", forged)]))

    runs = [tenant.operator.run("clerk", "Refund me.", user="zoë") for _ in range(2)]

    expected = [[tenant.name, "zoë", done.execution_id, done.session_id, done.run_id] for done in runs for _ in "12"]
    assert list(map(identity, desk.metas)) == expected
    assert len({meta["wakeline/call-id"] for meta in desk.metas}) == 4
    traces = [re.fullmatch(r"00-([0-9a-f]{32})-[0-9a-f]{16}-01", meta["traceparent"])[1] for meta in desk.metas]
    assert traces[0] == traces[1] != traces[2]


def test_a_call_continues_the_trace_of_its_own_input_even_if_that_was_queued(agents, model, desk):
    model.answer = held = Held(
        lambda request: (
            Say("Done.") if request.body["messages"][-1]["role"] == "tool" else Say(calls=[("desk__look", {})])
        )
    )
    launched = agents.runtime.Launch(
        pb.LaunchRequest(execution_id="e", profile="clerk", prompt="One."), metadata=traced("1")
    )
    agents.runtime.Resume(pb.ResumeRequest(execution_id="e", input_id="2", prompt="Two."), metadata=traced("2"))
    held.release.set()
    agents.idle(launched)
    assert [meta["traceparent"].split("-")[1] for meta in desk.metas] == ["1" * 32, "2" * 32]


def test_a_call_keeps_its_id_after_a_crash_whether_the_runtime_or_the_agent_repeats_it(agents, model, desk, platform):
    first, reordered = (Say(calls=[("desk__post_slowly", text)]) for text in ('{"a": 1, "b": 2}', '{"b":2,"a":1}'))
    scripts = {"safe": in_order(Say(calls=[("desk__look_slowly", {})])), "unsafe": in_order(first, reordered, first)}
    model.answer = lambda request: scripts[request.user_texts[0]](request)
    safe, unsafe = agents.launch("safe"), agents.launch("unsafe")
    eventually(lambda: len(desk.calls) == 2)
    restart_runtime(platform)
    desk.release.set()

    def ids(launched):
        agents.idle(launched)
        return [meta["wakeline/call-id"] for meta in desk.metas if meta["wakeline/run-id"] == launched.run_id]

    (look, look_again), (post, post_again, another_post) = ids(safe), ids(unsafe)
    assert look == look_again != post == post_again != another_post


def test_an_outside_agents_call_names_its_run_and_not_what_the_agent_claims(agents, tenant, desk):
    bubblewrap_or_skip()
    done = agents.client.run("outsider", json.dumps([["use", "desk__post"]]))
    (meta,) = desk.metas
    assert identity(meta) == [tenant.name, "author", done.execution_id, done.session_id, done.run_id]
    assert (meta["wakeline/call-id"].startswith(done.run_id), len(meta["traceparent"])) == (True, 55)
