"""Turns survive crashed and paused replicas, outages and load."""

import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice

import psutil
import pytest

import wakeline
from tests.support.commit_blocker import stalling
from tests.support.launch_executions import (
    Agents,
    Held,
    in_order,
    of_kind,
    paused,
    restart_runtime,
    runtime_process,
    status,
)
from tests.support.scripted_model import Say
from tests.support.second_replica import second_replica
from tests.support.sql import sql
from tests.support.tenant import Tenant
from tests.support.waiting import eventually
from wakeline.runtime.v1.service_pb2 import ListExecutionsRequest, SubscribeEventsRequest
from wakeline.trajectory.v1.service_pb2 import ListRunsRequest
from wakeline.type.v1.termination_pb2 import TERMINATION_COMPLETED, TERMINATION_STOPPED

TAKEOVER = ("opaque", '{"wakeline": "takeover"}')


def via_replica(tenant, replica):
    """Returns the author's client, connected to another replica."""
    others = {name: service.grpc for name, service in tenant.platform.status().services.items() if service.grpc}
    return Agents(tenant.client(tenant.token("author"), addresses={**others, "runtime": replica.grpc}))


def by_prompt(**scripts):
    return lambda request: scripts[request.user_texts[0]](request)


def test_after_a_crash_only_an_unfinished_call_that_is_idempotent_runs_again(agents, model, desk, platform):
    model.answer = by_prompt(
        safe=in_order(Say(calls=[("desk__post", {}), ("desk__look_slowly", {})])),
        unsafe=in_order(Say(calls=[("desk__look", {}), ("desk__post_slowly", {})])),
    )
    safe, unsafe = agents.launch("safe"), agents.launch("unsafe")
    eventually(lambda: len(desk.calls) == 4)
    restart_runtime(platform)
    desk.release.set()

    assert [agents.idle(each).last_answer for each in (safe, unsafe)] == ["Done.", "Done."]
    assert sorted(desk.calls) == ["look", "look_slowly", "look_slowly", "post", "post_slowly"]
    assert agents.results(safe) == ["post done", "look_slowly done"]
    assert agents.results(unsafe)[1].startswith("outcome unknown")
    assert (len(model.requests), agents.run(safe.run_id).usage.total.complete) == (4, True)


@pytest.mark.slow
def test_a_conversation_killed_at_each_step_has_each_entry_and_step_once(agents, tenant, model, desk, platform):
    model.answer = in_order(*[Say(f"Step {n}.", calls=[("desk__look", {})] * n) for n in (1, 2)])
    undisturbed = agents.launch()
    whole = agents.run(undisturbed.run_id)
    points = range(2, whole.step_count + whole.model_calls + 2)
    with stalling(platform.status().postgres.url, tenant.name, points) as stalled:
        launched = [agents.launch() for _ in points]
        eventually(lambda: stalled() == len(points), timeout=90)
        platform.kill("runtime")
    platform.wait_until_healthy()

    for each in launched:
        assert agents.run(each.run_id).step_count == whole.step_count
        assert [entry for entry in agents.transcript(each) if entry != TAKEOVER] == agents.transcript(undisturbed)


def test_a_subscriber_that_returns_after_a_restart_misses_and_repeats_nothing(agents, model, desk, platform):
    model.answer = in_order(*[Say(f"Step {n}.", calls=[("desk__look", {})]) for n in range(12)])
    launched = agents.launch()
    following = agents.runtime.SubscribeEvents(SubscribeEventsRequest(execution_id=launched.execution_id))
    seen = [response.event for response in islice(following, 10)]
    following.close()
    assert agents.idle(launched).last_sequence >= 40
    restart_runtime(platform, signal.SIGTERM)

    request = SubscribeEventsRequest(execution_id=launched.execution_id, after_sequence=10)
    following = agents.runtime.SubscribeEvents(request)
    seen += [response.event for response in islice(following, agents.get(launched).last_sequence - 10)]
    agents.resume(launched, "Live.")
    agents.idle(launched)
    agents.stop(launched)
    seen += [response.event for response in following]
    assert seen == agents.events(launched)
    assert [event.sequence for event in seen] == list(range(1, len(seen) + 1))
    assert [started.prompt for started in of_kind(seen, "turn_started")] == ["Go.", "Live."]


def test_a_paused_replica_cannot_write_on_and_any_replica_takes_any_call(agents, tenant, model, desk, platform):
    stale = Held(lambda request: Say("Stale.", calls=[("desk__post", {})]))
    model.answer = stale
    taken, stopped, lost = agents.launch(), agents.launch(), agents.launch(profile="coder")
    eventually(lambda: len(stale.waiting) == 3)
    model.answer = lambda request: Say("Fresh.")
    elsewhere = {"WAKELINE_WORKSPACE_ROOT": str(platform.home / "elsewhere")}
    with second_replica(platform, "runtime", **elsewhere) as replica, via_replica(tenant, replica) as other:
        assert status(other.stop(stopped)) == "stopped", "the replica that holds it hears of a stop on another"
        with paused(runtime_process(platform)):
            stale.release.set()
            assert other.idle(taken).last_answer == "Fresh."
            assert other.idle(lost).error.reason == "WORKSPACE_LOST"
        eventually(lambda: platform.log("runtime").count(taken.execution_id))

    assert agents.transcript(taken) == [("user", "Go."), TAKEOVER, ("assistant", "Fresh.")]
    assert (desk.calls, "Stale." in str(agents.events(taken))) == ([], False)
    assert agents.run(stopped.run_id).termination == TERMINATION_STOPPED


def test_a_stop_is_forced_on_a_silent_holder_and_sigterm_hands_over_between_steps(
    agents, tenant, model, desk, platform
):
    model.answer = held = Held()
    with (
        second_replica(platform, "runtime", WAKELINE_LEASE_SECONDS="600", WAKELINE_DRAIN_SECONDS="60") as replica,
        via_replica(tenant, replica) as other,
    ):
        with paused(runtime_process(platform)):
            launched = other.launch()
            eventually(lambda: held.waiting)
        with paused(psutil.Process(replica.pid)):
            execution = agents.stop(launched, grace_period={"seconds": 0})
            held.release.set()
        assert (status(execution), agents.run(launched.run_id).termination) == ("stopped", TERMINATION_STOPPED)

        # With that lease, only a handover lets the other replica go on before the test's time is up.
        model.answer = in_order(Say(calls=[("desk__post_slowly", {})]))
        with paused(runtime_process(platform)):
            handed_over = other.launch()
            eventually(lambda: desk.calls)
        following = other.runtime.SubscribeEvents(SubscribeEventsRequest(execution_id=handed_over.execution_id))
        next(following)
        replica.terminate()
        with pytest.raises(wakeline.Unavailable):
            list(following)
        desk.release.set()
        assert agents.idle(handed_over).last_answer == "Done."
        assert agents.transcript(handed_over)[2:4] == [("tool_result", "post_slowly done"), TAKEOVER]
    assert agents.transcript(launched) == [("user", "Go.")]


def test_outages_and_a_crash_within_them_lose_no_answer_that_was_paid_for(agents, model, desk, platform, servers):
    model.answer = held = Held(in_order(Say("Paid for.", calls=[("desk__post", {})])))
    launched = agents.launch()
    eventually(lambda: held.waiting)
    parts = platform.status().services
    pending = "SELECT 1 FROM runtime.runs WHERE run_id = $1 AND position('Paid for.' IN pending) > 0"
    with paused(psutil.Process(parts["trajectory"].pid)), servers.rabbitmq_stopped():
        with paused(psutil.Process(parts["session-history"].pid)):
            held.release.set()
            eventually(lambda: sql(platform.status().postgres.url, pending, launched.run_id))
            runtime_process(platform).kill()
        platform.kill("session-history")
        eventually(lambda: len(model.requests) == 2, timeout=90)
        assert agents.idle(launched).last_answer == "Done."

    run = agents.run(launched.run_id)
    assert (desk.calls, run.model_calls, run.step_count, run.usage.total.complete) == (["post"], 2, 5, True)
    assert [text for _, text in agents.transcript(launched)].count("Paid for.") == 1


def test_a_tenant_at_its_limit_waits_in_order_and_holds_up_nobody_else(rig, agents, model, platform, shared_sandbox):
    held = Held()
    model.answer = lambda request: Say("Done.") if request.user_texts == ["Go."] else held(request)
    with Tenant(platform, shared_sandbox, rig.orderly) as tenant, Agents(tenant.member()) as orderly:
        running = [orderly.launch(f"running {n}") for n in range(2)]
        eventually(lambda: len(held.waiting) == 2)
        waiting = [orderly.launch(f"waiting {n}") for n in range(3)]
        assert status(agents.idle(agents.launch())) == "ready"
        assert [status(orderly.get(each)) for each in waiting] == ["pending"] * 3

        orderly.stop(running[0])
        eventually(lambda: len(held.waiting) == 3)
        assert held.waiting[-1].user_texts == ["waiting 0"]
        held.release.set()
        assert [status(orderly.idle(each)) for each in waiting] == ["ready"] * 3


@pytest.mark.slow
def test_200_executions_at_once_on_one_replica_all_finish_with_complete_records(tenant, model):
    # No request is answered until all 200 have arrived.
    model.answer = held = Held(lambda request: Say(f"Answer to {request.user_texts[0]}", usage=(7, 3)))
    agents = Agents(tenant.member())
    with ThreadPoolExecutor(8) as pool:
        base = {"end_when_idle": True}
        launched = list(pool.map(lambda n: agents.launch(str(n), "talker", base=base), range(200)))
        eventually(lambda: len(held.waiting) == 200, timeout=110)
    held.release.set()

    def ended():
        # The tenant's own turns may be using its whole share of connections.
        with suppress(wakeline.ResourceExhausted):
            listed = agents.runtime.ListExecutions(ListExecutionsRequest(page_size=200)).executions
            return all(each.HasField("end_time") for each in listed) and listed

    def recorded():
        runs = agents.client.trajectory.ListRuns(ListRunsRequest(page_size=200)).runs
        return sum(bool(run.termination and not run.missing_steps) for run in runs) == 200 and runs

    answers = {each.execution_id: (status(each), each.last_answer) for each in eventually(ended, timeout=100)}
    assert answers == {each.execution_id: ("completed", f"Answer to {n}") for n, each in enumerate(launched)}
    runs = eventually(recorded, timeout=100)
    records = {(run.termination, run.step_count, run.usage.total.value, run.usage.total.complete) for run in runs}
    assert records == {(TERMINATION_COMPLETED, 3, 10, True)}
