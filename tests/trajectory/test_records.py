import itertools

import pytest

import wakeline
from wakeline.trajectory.v1 import service_pb2 as pb


def call(call_id, model="gpt-4o", **counts):
    usage = {name: {"value": value, "known": True, "complete": True} for name, value in counts.items()}
    finished = {"sequence": 2, "kind": "CALL_EVENT_KIND_CALL_FINISHED", "time": {"seconds": 1_750_000_000}}
    return {"call_id": call_id, "events": [finished | {"model": model, "dispatched": True, "usage": usage}]}


def step(step_id, text="nul\0"):
    return {"step_id": step_id, "kind": "STEP_KIND_PROMPT", "start_time": {"seconds": 1}, "input": {"text": text}}


@pytest.fixture
def record(tenant):
    trajectory = tenant.member().trajectory

    def record(*parts, run_id="r"):
        for part in parts:
            trajectory.RecordRuns(pb.RecordRunsRequest(runs=[{"run_id": run_id, **part}]))
        return trajectory.GetRun(pb.GetRunRequest(run_id=run_id)).run

    return record


def test_order_and_repetition_do_not_change_a_run(record):
    started = {"sequence": 1, "kind": "CALL_EVENT_KIND_ATTEMPT_STARTED", "time": {"seconds": 1}, "dispatched": True}
    parts = [
        {"start_time": {"seconds": 1}, "steps": [step("s")], "calls": [{"call_id": "c", "events": [started]}]},
        {"calls": [call("c", input=1000, cached=900, output=10)]},
        {"termination": "TERMINATION_COMPLETED", "step_total": 1},
    ]
    runs = [record(*order, order[0], run_id=str(n)) for n, order in enumerate(itertools.permutations(parts))]
    for run in runs:
        run.ClearField("run_id")
    assert all(run == runs[0] for run in runs)
    assert (runs[0].model_calls, runs[0].step_count, runs[0].usage.total.value) == (1, 1, 1010)
    # 100 plain tokens at $2.50 a million, 900 cached at $1.25, and 10 out at $10.
    assert (runs[0].cost.amount, runs[0].cost.complete) == ("0.001475", True)


def test_what_is_unknown_is_never_zero(record):
    run = record({"calls": [call("silent")]})
    assert (run.usage.input.known, run.cost.known) == (False, False)
    run = record({"calls": [call("unpriced", model="home-made", input=5, output=0)]})
    assert (run.usage.input.value, run.usage.input.known, run.usage.input.complete) == (5, True, False)
    assert not run.cost.known


def test_an_end_that_overtakes_a_step_leaves_the_sums_incomplete(record):
    run = record({"termination": "TERMINATION_COMPLETED", "step_total": 1, "calls": [call("c", input=1, output=1)]})
    assert (run.missing_steps, run.usage.total.complete) == (1, False)
    assert record({"steps": [step("late")]}).usage.total.complete


def test_a_part_that_disagrees_is_refused_whole(record):
    first = record({"model": "a", "steps": [step("s")], "calls": [call("c", input=1)]})
    for part in ({"model": "b"}, {"steps": [step("new"), step("s", "other")]}, {"calls": [call("c", input=2)]}):
        with pytest.raises(wakeline.AlreadyExists):
            record(part)
    assert record() == first


def test_a_member_cannot_name_anothers_run_as_a_parent_or_give_a_run_away(record, tenant):
    tenant.member("colleague").trajectory.RecordRuns(pb.RecordRunsRequest(runs=[{"run_id": "theirs"}]))
    with pytest.raises(wakeline.NotFound):
        record({"parent_run_id": "theirs"})
    with pytest.raises(wakeline.InvalidArgument, match="owner"):
        record({"owner": "colleague"})
