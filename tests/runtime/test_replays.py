"""A replay runs exact past inputs within its limits, and belongs to whoever asked for it."""

import json

import pytest

import wakeline
from tests.support.launch_executions import Agents, Held, in_order
from tests.support.replays import Replays, status
from tests.support.scripted_model import Fail, Say
from tests.support.sql import sql
from tests.support.tenant import Tenant
from tests.support.waiting import eventually
from wakeline.history.v1 import service_pb2 as history
from wakeline.runtime.v1 import replay_pb2 as pb
from wakeline.runtime.v1.service_pb2 import ListExecutionsRequest, ResumeRequest
from wakeline.trajectory.v1.service_pb2 import ListRunsRequest, RecordRunsRequest

# At the test model's prices, such a call costs $0.11.
DEAR = (100_000, 1000)


@pytest.fixture
def replays(agents):
    return Replays(agents.client)


def ended_runs(agents, count):
    return [agents.run(each.run_id).run_id for each in [agents.launch(f"Question {n}.") for n in range(count)]]


def test_a_run_gets_the_session_as_it_stood_and_its_prompt_under_the_new_instructions(agents, replays, model):
    model.answer = lambda request: Say(json.dumps({"answer": len(request.user_texts)}))
    first = agents.launch("One.", "generous")
    second = agents.runtime.Resume(
        ResumeRequest(
            execution_id=first.execution_id,
            input_id="2",
            prompt="Two.",
            attachments=[{"media_type": "image/png", "data": b"picture"}],
            result_schema='{"type": "object"}',
        )
    ).run_id
    for run_id in (first.run_id, second, agents.resume(first, "Three.")):
        agents.run(run_id)
    agents.client.history.RewindSession(
        history.RewindSessionRequest(session_id=first.session_id, request_id="back", position=1)
    )
    past = [request.body["messages"] for request in model.requests]

    for profile, instructions in (("strict", "Refund up to 20."), ("clerk", "Refund up to 50.")):
        model.requests.clear()
        runs = replays.replay(first.run_id, second, profile=profile, concurrency=1)
        system = {**past[0][0], "content": instructions}
        assert [request.body["messages"] for request in model.requests] == [[system, *sent[1:]] for sent in past[:2]]
    recorded = agents.run(runs[1].run_id)
    assert (recorded.agent_id, recorded.source_run_id, bool(recorded.replay_id)) == ("clerk", second, True)


def test_the_estimate_prices_the_sources_tokens_and_says_what_it_does_not_know(agents, replays, model):
    model.answer = lambda request: Say("Done.", usage=DEAR)
    sources = ended_runs(agents, 2)
    ended = {"termination": "TERMINATION_COMPLETED", "end_time": {"seconds": 2}, "start_time": {"seconds": 1}}
    agents.client.trajectory.RecordRuns(RecordRunsRequest(runs=[{"run_id": "open"}, {"run_id": "silent", **ended}]))

    known = replays.estimate(*sources, sources[0], "open")
    partial = replays.estimate(*sources, "silent")
    unpriced = replays.estimate(*sources, profile="talker")

    assert (known.run_count, known.cost.amount, known.cost.complete, known.priced) == (2, "0.22", True, True)
    assert [(run.source_run_id, run.error.reason) for run in known.skipped] == [("open", "SOURCE_NOT_ENDED")]
    assert (partial.cost.amount, partial.cost.complete, partial.runs_without_usage) == ("0.22", False, 1)
    assert (unpriced.cost.known, unpriced.priced) == (False, False)
    with pytest.raises(wakeline.FailedPrecondition, match="No price is known"):
        replays.create(*sources, profile="talker", max_cost="1")
    assert not replays.ended(replays.create(sources[0], profile="talker")).cost.known


def test_the_cost_limit_is_passed_by_one_call_at_most_however_many_runs_may_go_at_once(agents, replays, model):
    model.answer = lambda request: Say("Done.", usage=DEAR)
    sources = ended_runs(agents, 6)

    replay = replays.ended(replays.create(*sources, max_cost="0.25", concurrency=6))

    assert (replay.status, replay.error.reason, replay.cost.amount) == (pb.REPLAY_STATUS_STOPPED, "COST_LIMIT", "0.33")
    outcomes = [(status(run), run.error.reason) for run in replays.runs(replay)]
    assert outcomes == [("completed", "")] * 3 + [("skipped", "COST_LIMIT")] * 3


@pytest.mark.slow
def test_the_cost_limit_stops_a_run_between_its_calls(agents, replays, model, desk):
    sources = ended_runs(agents, 1)
    model.answer = lambda request: Say(calls=[("desk__post", {})], usage=DEAR)

    replay = replays.ended(replays.create(*sources, max_cost="0.2"))

    (run,) = replays.runs(replay)
    assert (replay.error.reason, replay.cost.amount) == ("COST_LIMIT", "0.22")
    assert (status(run), run.error.reason, replay.progress.diverged) == ("failed", "COST_LIMIT", 1)


@pytest.mark.slow
def test_replays_leave_a_fifth_of_the_daily_budget_to_other_runs(rig, platform, shared_sandbox, model):
    model.answer = lambda request: Say("Done.", usage=(400_000, 0))
    with Tenant(platform, shared_sandbox, rig.sparing) as tenant, Agents(tenant.member()) as agents:
        sources, replays = ended_runs(agents, 1), Replays(agents.client)

        outcomes = [replays.replay(*sources)[0] for _ in range(2)]

        assert [(status(run), run.error.reason) for run in outcomes] == [("completed", ""), ("skipped", "BUDGET_SPENT")]
        assert agents.idle(agents.launch()).last_answer == "Done."


def test_replays_share_a_quarter_of_the_slots_and_cancelling_stops_one(rig, platform, shared_sandbox, model):
    with Tenant(platform, shared_sandbox, rig.shared) as tenant, Agents(tenant.member()) as agents:
        sources, replays, held = ended_runs(agents, 4), Replays(agents.client), Held()
        model.answer = lambda request: Say("Served.") if request.user_texts == ["Urgent."] else held(request)
        first = replays.create(*sources, concurrency=32)
        eventually(lambda: len(held.waiting) == 2)
        second = replays.create(sources[0])

        assert agents.idle(agents.launch("Urgent.")).last_answer == "Served."
        assert [replays.get(each).progress.running for each in (first, second)] == [2, 0]
        assert replays.cancel(first).error.reason == "CANCELLED"
        assert replays.ended(first).status == pb.REPLAY_STATUS_STOPPED
        outcomes = [(status(run), run.error.reason) for run in replays.runs(first)]
        assert outcomes == [("failed", "CANCELLED")] * 2 + [("skipped", "CANCELLED")] * 2
        held.release.set()
        assert replays.ended(second).progress == pb.ReplayProgress(total=1, completed=1)


@pytest.mark.slow
def test_replays_together_leave_room_at_a_provider_that_takes_few_calls(agents, replays, model):
    sources, model.answer = ended_runs(agents, 2), (held := Held())
    replay = replays.create(*sources, profile="narrow")
    eventually(lambda: held.waiting)
    assert replays.get(replay).progress == pb.ReplayProgress(total=2, running=1, pending=1)
    same_provider, other_provider = replays.create(sources[0], profile="narrow"), replays.create(sources[0])
    eventually(lambda: len(held.waiting) == 2)
    assert [replays.get(each).progress.running for each in (same_provider, other_provider)] == [0, 1]
    held.release.set()
    assert [replays.ended(each).progress.completed for each in (replay, same_provider)] == [2, 1]


@pytest.mark.slow
def test_a_failed_run_says_why_and_the_others_go_on_and_a_replay_is_no_source(agents, replays, model):
    sources = ended_runs(agents, 2)
    model.answer = lambda request: Fail(401) if request.user_texts == ["Question 0."] else Say("Done.")

    replay = replays.ended(replays.create(*sources))

    failed, completed = replays.runs(replay)
    assert (replay.status, failed.error.reason) == (pb.REPLAY_STATUS_COMPLETED, "MODEL_UNAUTHORIZED")
    assert replay.progress == pb.ReplayProgress(total=2, completed=1, failed=1)
    assert replays.replay(agents.run(completed.run_id).run_id)[0].error.reason == "SOURCE_IS_REPLAY"


def test_an_operators_replay_is_hidden_from_the_sources_owner_and_from_lists_and_search(agents, tenant, model):
    (source,) = ended_runs(agents, 1)
    model.answer = lambda request: Say("Xylophone.")
    operator = tenant.operator
    replay = Replays(operator).ended(Replays(operator).create(source))
    (run,) = Replays(operator).runs(replay)
    Agents(operator).run(run.run_id)
    later = agents.launch("Another.")
    agents.run(later.run_id)

    for read in (Replays(agents.client).get, Replays(agents.client).runs):
        with pytest.raises(wakeline.NotFound):
            read(replay)
    for read in (agents.get, agents.entries):
        with pytest.raises(wakeline.NotFound):
            read(run)
    assert len(operator.runtime.ListExecutions(ListExecutionsRequest()).executions) == 2
    assert len(list(operator.sessions())) == 2
    labelled = history.ListSessionsRequest(labels={"wakeline.replay": replay.replay_id})
    assert [(each.session_id, each.owner) for each in operator.sessions(labelled)] == [(run.session_id, replay.owner)]
    for only in ("sessions", "runs"):
        found = eventually(lambda only=only: list(operator.search("xylophone", only=only)))
        assert {each.session_id for each in found} == {later.session_id}


def test_nobody_gets_a_replay_of_runs_that_they_may_not_see(agents, tenant):
    (source,) = ended_runs(agents, 1)
    with pytest.raises(wakeline.NotFound, match=source):
        Replays(tenant.member("colleague")).create(source)
    with pytest.raises(wakeline.NotFound, match=source):
        Replays(tenant.operator).create(source, owner="colleague")


def test_runs_are_listed_by_their_ids_within_the_callers_scope(agents, tenant):
    for client, ids in ((agents.client, ("a1", "a2", "b1", "b2")), (tenant.member("colleague"), ("a3",))):
        client.trajectory.RecordRuns(RecordRunsRequest(runs=[{"run_id": each} for each in ids]))

    def listed(**filters):
        request = ListRunsRequest(run_ids=["a1", "a1", "a3", "b1", "none"], **filters)
        return sorted(run.run_id for run in agents.client.trajectory.ListRuns(request).runs)

    assert (listed(), listed(id_prefix="a")) == (["a1", "b1"], ["a1"])


def test_a_user_cannot_hide_a_session_as_a_replays(agents):
    service, labels = agents.client.history, {"wakeline.replay": "mine"}
    service.CreateSession(history.CreateSessionRequest(session_id="plain"))
    update = {"session_id": "plain", "request_id": "1", "update_mask": {"paths": ["labels"]}}
    for call, request in (
        (service.CreateSession, history.CreateSessionRequest(session_id="new", labels=labels)),
        (service.ForkSession, history.ForkSessionRequest(session_id="new", source_session_id="plain", labels=labels)),
        (service.UpdateSession, history.UpdateSessionRequest(**update, labels=labels)),
    ):
        with pytest.raises(wakeline.InvalidArgument, match="only for the sessions of replays"):
            call(request)


def test_deleting_a_running_replay_stops_it_and_erases_its_text(agents, replays, tenant, model, desk, platform):
    sources, held = ended_runs(agents, 2), Held()
    diverging = in_order(Say(calls=[("desk__post", {"text": "private"})]))
    model.answer = lambda request: held(request) if request.tool_results else diverging(request)
    replay = replays.create(*sources, concurrency=1)
    eventually(lambda: held.waiting)
    run, _ = replays.runs(replay)

    replays.delete(replay)

    with pytest.raises(wakeline.NotFound):
        replays.get(replay)
    with pytest.raises(wakeline.AlreadyExists, match="deleted"):
        replays.create(*sources, concurrency=1, replay_id=replay.replay_id)
    url = platform.status().postgres.url
    eventually(lambda: not sql(url, "SELECT FROM runtime.replay_runs WHERE tenant_id = $1", tenant.name))
    assert sql(url, "SELECT FROM runtime.replay_calls WHERE tenant_id = $1", tenant.name) == []
    with pytest.raises(wakeline.NotFound):
        agents.entries(run)
    eventually(lambda: agents.run(run.run_id).erased)
    assert len(held.waiting) == 1
    held.release.set()
