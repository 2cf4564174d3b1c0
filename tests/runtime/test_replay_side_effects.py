"""A replay has no side effects, whatever its model calls and whatever is done with it afterwards."""

import asyncio
from collections import defaultdict

import aio_pika
import pytest

import wakeline
from tests.support.executors import bubblewrap_or_skip
from tests.support.launch_executions import Held, in_order, restart_runtime
from tests.support.postgres_and_rabbitmq import run_apart
from tests.support.replays import Replays, divergences, status
from tests.support.scripted_model import Say
from tests.support.waiting import eventually
from wakeline.history.v1.events_pb2 import SessionForked
from wakeline.history.v1.service_pb2 import UpdateSessionRequest
from wakeline.runtime.v1 import service_pb2 as runtime
from wakeline.runtime.v1.events_pb2 import RunEnded, RunRecorded
from wakeline.trajectory.v1.events_pb2 import RunCompleted
from wakeline_chassis.events import broker
from wakeline_chassis.events.envelope import Envelope
from wakeline_runtime.prompts import NOT_RUN_IN_REPLAY


@pytest.fixture
def replays(agents):
    return Replays(agents.client)


@pytest.fixture
def shop(desk):
    """The desk, with a refund tool whose every result is different."""
    answer = desk.answer

    def counting(method, parameters):
        result = answer(method, parameters)
        if method == "tools/call" and parameters["name"] == "refund":
            result["content"][0]["text"] = f"refund {desk.calls.count('refund')}"
        return result

    desk.schemas = {name: {"type": "object"} for name in ("refund", "audit")}
    desk.answer, desk.looks_are_reads = counting, True
    yield desk
    del desk.answer


def calling(*calls):
    return in_order(*(Say(calls=[call]) for call in calls))


def source_run(agents, model, script, **launch):
    model.answer = script
    launched = agents.launch(**launch)
    agents.run(launched.run_id)
    return launched


@pytest.mark.parametrize("times", [2, pytest.param(15, marks=pytest.mark.slow)])
def test_replays_of_a_refund_refund_nothing(agents, replays, model, shop, times):
    source = source_run(agents, model, calling(("desk__refund", {"order": 7, "amount": 20})))
    model.answer = calling(("desk__refund", '{"amount": 20.0, "order": 7}'))

    started = [replays.create(source.run_id) for _ in range(times)]

    for (run,) in (replays.runs(replays.ended(replay)) for replay in started):
        assert (status(run), run.recorded_calls, run.matched_calls, run.divergence_count) == ("completed", 1, 1, 0)
        assert agents.results(run) == ["refund 1"]
    assert shop.calls == ["refund"]


def test_each_recorded_result_is_used_once_and_any_other_call_runs_only_if_it_reads(agents, replays, model, shop):
    refund = ("desk__refund", {"order": 7})
    source = source_run(agents, model, calling(refund, refund, ("desk__look", {"text": "a"})))
    others = [("desk__refund", {"order": 8}), ("desk__refund", {"order": True}), ("desk__look", {"text": "b"})]
    model.answer = in_order(Say(calls=[("desk__look", {"text": "a"}), refund, *others, refund, refund]))
    shop.calls.clear()

    (run,) = replays.replay(source.run_id)

    refused = NOT_RUN_IN_REPLAY
    assert agents.results(run) == ["look a", "refund 1", refused, refused, "look b", "refund 2", refused]
    assert (shop.calls, run.recorded_calls, run.matched_calls) == (["look"], 3, 3)
    assert divergences(run) == [
        ("refused", "desk__refund", '{"order": 8}'),
        ("refused", "desk__refund", '{"order": true}'),
        ("live", "desk__look", '{"text": "b"}'),
        ("refused", "desk__refund", '{"order": 7}'),
    ]
    calls = [
        entry.entry_id for entry in agents.entries(run) if entry.tool_call.name and not entry.tool_call.call_position
    ]
    assert [each.entry_id for each in run.divergences] == [calls[index] for index in (2, 3, 4, 6)]
    assert shop.metas[-1]["wakeline/replay-id"] == agents.run(run.run_id).replay_id


def test_idempotent_is_not_read_only_and_the_agents_file_overrules_a_server(agents, replays, model, shop):
    source = source_run(agents, model, calling())
    model.answer = calling(("doubted__look", {}), ("doubted__audit", {}))
    (doubting,) = replays.replay(source.run_id, profile="auditor")
    shop.looks_are_reads, model.answer = False, calling(("desk__look", {}))
    (trusting,) = replays.replay(source.run_id)

    assert [kind for kind, *_ in divergences(doubting) + divergences(trusting)] == ["refused", "live", "refused"]
    assert shop.calls == ["audit"]


def test_a_live_read_is_made_for_the_sources_owner_and_names_the_replay(agents, tenant, model, shop):
    source = source_run(agents, model, calling())
    model.answer = calling(("desk__look", {}))

    (run,) = Replays(tenant.operator).replay(source.run_id, replay_id="again")

    told = [shop.metas[-1][f"wakeline/{key}"] for key in ("owner", "replay-id", "run-id")]
    assert told == [agents.run(source.run_id).owner, "again", run.run_id]


def test_a_replay_reads_its_sources_folder_and_neither_writes_nor_runs_anything(agents, replays, tenant, model):
    bubblewrap_or_skip()
    write = ("write_file", {"path": "note", "content": "first"})
    source = source_run(agents, model, calling(write), profile="coder", workspace={"path": "kept"})
    source_run(
        agents,
        model,
        calling(("write_file", {"path": "note", "content": "second"})),
        profile="coder",
        workspace={"path": "kept"},
    )
    model.answer = calling(
        write,
        ("write_file", {"path": "note", "content": "third"}),
        ("run_command", {"command": "echo fourth > note"}),
        ("view_file", {"path": "note"}),
    )

    (run,) = Replays(tenant.operator).replay(source.run_id, profile="coder")

    assert (run.matched_calls, [kind for kind, *_ in divergences(run)]) == (1, ["refused", "refused", "live"])
    assert "second" in model.requests[-1].tool_results[-1]


def test_an_outside_agent_is_refused(agents, replays, model):
    source = source_run(agents, model, calling())
    for ask in (replays.estimate, replays.create):
        with pytest.raises(wakeline.FailedPrecondition, match="own tools could have side effects") as refused:
            ask(source.run_id, profile="outsider")
        assert refused.value.reason == "PROFILE_NOT_REPLAYABLE"


def test_nobody_can_steer_a_replays_execution_or_continue_its_session(agents, replays, tenant, model):
    source = source_run(agents, model, calling())
    model.answer = held = Held()
    replay = replays.create(source.run_id)
    eventually(lambda: held.waiting)
    (run,) = replays.runs(replay)
    unlabelled = UpdateSessionRequest(session_id=run.session_id, request_id="1", update_mask={"paths": ["labels"]})
    with pytest.raises(wakeline.InvalidArgument, match="must keep"):
        agents.client.history.UpdateSession(unlabelled)

    for service in (agents.runtime, tenant.operator.runtime):
        for call, request in (
            (service.Resume, runtime.ResumeRequest(execution_id=run.execution_id, input_id="2", prompt="Do it.")),
            (service.SetMcpMode, runtime.SetMcpModeRequest(execution_id=run.execution_id, mcp_mode="looking")),
            (service.Launch, runtime.LaunchRequest(execution_id="next", profile="clerk", session_id=run.session_id)),
        ):
            with pytest.raises(wakeline.FailedPrecondition) as refused:
                call(request)
            assert refused.value.reason == "BELONGS_TO_REPLAY"
    held.release.set()
    assert replays.ended(replay).progress.completed == 1


@pytest.mark.slow
def test_subscribers_get_no_run_ended_of_a_replay_and_its_other_events_name_it(
    agents, replays, tenant, model, platform
):
    source = source_run(agents, model, calling())
    types = {each.DESCRIPTOR.full_name: each for each in (RunEnded, RunRecorded, RunCompleted, SessionForked)}

    async def events_of_a_replay():
        async with await aio_pika.connect(platform.status().rabbitmq.url) as connection:
            channel = await connection.channel()
            queue = await channel.declare_queue(exclusive=True)
            for name in types:
                await queue.bind(await broker.declare_exchange(channel), name)
            (run,) = await asyncio.to_thread(replays.replay, source.run_id, replay_id="again")
            later, heard = await asyncio.to_thread(agents.launch), defaultdict(list)
            last = {(RunEnded, later.run_id), (RunCompleted, run.run_id), (SessionForked, run.session_id)}
            async with asyncio.timeout(60), queue.iterator(no_ack=True) as messages:
                async for message in messages:
                    if (envelope := Envelope.from_amqp(message)).tenant == tenant.name:
                        kind = types[message.routing_key]
                        event = kind.FromString(envelope.payload)
                        about = event.run if kind is RunRecorded else event
                        heard[kind, about.session_id if kind is SessionForked else about.run_id].append(about)
                    if last <= heard.keys():
                        break
            return run, heard

    run, heard = run_apart(events_of_a_replay())
    assert heard[RunEnded, run.run_id] == []
    for events in (heard[RunRecorded, run.run_id], heard[RunCompleted, run.run_id]):
        assert {(each.replay_id, each.source_run_id) for each in events} == {("again", source.run_id)}
    assert {each.replay_id for each in heard[SessionForked, run.session_id]} == {"again"}


@pytest.mark.slow
def test_after_a_crash_no_run_starts_twice_and_no_recorded_result_is_given_twice(
    agents, replays, model, shop, platform
):
    refund = ("desk__refund", {"order": 7})
    sources = [source_run(agents, model, calling(refund, refund)).run_id for _ in range(3)]
    model.answer = calling(refund, ("desk__look_slowly", {}), refund, refund)
    model.requests.clear()
    replay = replays.create(*sources, concurrency=2)
    eventually(lambda: shop.calls.count("look_slowly") == 2)

    restart_runtime(platform)
    shop.release.set()

    ended, runs = replays.ended(replay), replays.runs(replay)
    assert [agents.results(run) for run in runs] == [
        [f"refund {first}", "look_slowly done", f"refund {first + 1}", NOT_RUN_IN_REPLAY] for first in (1, 3, 5)
    ]
    assert [(run.matched_calls, run.divergence_count) for run in runs] == [(2, 2)] * 3
    assert (shop.calls.count("refund"), len(model.requests)) == (6, 15)
    assert float(ended.cost.amount) == pytest.approx(sum(float(agents.run(run.run_id).cost.amount) for run in runs))
