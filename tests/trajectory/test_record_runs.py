"""Storing, listing and reading the runs that arrive through `RecordRuns`."""

import random
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

import wakeline
from tests.support.waiting import soon
from tests.trajectory.run_builders import ENDED, at, call, event, step
from tests.trajectory.service_client import flags
from wakeline.trajectory.v1 import service_pb2 as pb
from wakeline.type.v1.termination_pb2 import TERMINATION_ABANDONED, TERMINATION_UNSPECIFIED


def random_parts(rng):
    parts = [{"start_time": at(), "agent_id": "a"}, {"model": "gpt-4o", "labels": {"x": "1"}}, {"labels": {"y": "2"}}]
    parts += [{"dropped_records": n} for n in range(rng.choice([0, 3]))]
    parts += [{"steps": [step(f"s{n}", "text " * rng.randrange(3000), rng.randrange(3))]} for n in range(4)]
    for n in range(rng.randrange(1, 5)):
        counts = {name: rng.randrange(2000) for name in ("input", "output", "cached") if rng.random() < 0.8}
        started = event(1, "ATTEMPT_STARTED", dispatched=True, attempt=1)
        parts += [{"calls": [{"call_id": f"c{n}", "start_time": at(), "events": [started]}]}]
        parts += [{"calls": [call(f"c{n}", rng.choice(["gpt-4o", "home-made"]), **counts)]}] * (rng.random() < 0.8)
    return [*parts, ENDED | {"end_time": at(9), "step_total": rng.choice([4, 5])}]


@pytest.mark.parametrize("seed", range(4))
def test_order_batching_and_repetition_never_change_a_run(endpoints_for, seed):
    rng = random.Random(seed)
    parts, outcomes = random_parts(rng), []
    for user in "abcd":
        writer = endpoints_for(user)
        waiting = [{"run_id": user, **part} for part in parts + rng.choices(parts, k=4)]
        rng.shuffle(waiting)
        while waiting:
            size = rng.choice([1, 2, 5, 100])
            writer.rpc.RecordRuns(pb.RecordRunsRequest(runs=waiting[:size]))
            del waiting[:size]
        run, *rest = writer.everything(user)
        run.ClearField("owner")
        assert writer.summary() == writer.summary(run_id=user)
        outcomes.append((run, *rest, writer.groups("MODEL"), writer.groups("DAY")))
    assert (outcomes[0][0].step_count, dict(outcomes[0][0].labels)) == (4, {"x": "1", "y": "2"})
    assert outcomes[1:] == outcomes[:-1]


def test_batches_that_cross_each_other_are_all_stored(author):
    def write(number):
        parts = [{"run_id": f"r{n}", "calls": [call(f"c{number}", input=1, output=1)]} for n in range(10)]
        author.rpc.RecordRuns(pb.RecordRunsRequest(runs=parts[:: 1 if number % 2 else -1]))

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(write, range(12)))
    total = author.summary()
    assert (total.runs, total.model_calls, total.usage.total.value, author.run("r3").model_calls) == (10, 120, 240, 12)


def test_an_end_that_overtakes_a_step_leaves_the_sums_incomplete(author):
    run = author.record(ENDED | {"step_total": 1, "calls": [call("c", input=1, output=1)]})
    assert (run.missing_steps, run.usage.total.complete, author.summary().usage.total.complete) == (1, False, False)
    assert author.record({"steps": [step("late")]}).usage.total.complete
    assert author.summary().usage.total.complete


def test_a_part_that_disagrees_is_refused_whole(author, trace):
    first = author.record({"model": "a", "labels": {"k": "v"}, "steps": [step("s")], "calls": [call("c", input=1)]})
    for part in (
        {"model": "b"},
        {"labels": {"k": "w"}},
        {"steps": [step("new"), step("s", "other")]},
        {"calls": [call("c", input=2)]},
    ):
        with pytest.raises(wakeline.AlreadyExists):
            author.rpc.RecordRuns(pb.RecordRunsRequest(runs=[{"run_id": "good"}, {"run_id": "r", **part}]))
    assert (author.record(), author.run_ids()) == (first, ["r"])
    with pytest.raises(wakeline.AlreadyExists, match="trace"):
        author.record({}, run_id=author.export(trace.span(1)).run_id)


def test_a_member_cannot_extend_anothers_run_name_it_as_a_parent_or_give_a_run_away(author, endpoints_for):
    endpoints_for("colleague").record({}, run_id="theirs")
    for part in ({"parent_run_id": "theirs"}, {"run_id": "theirs"}):
        with pytest.raises(wakeline.NotFound):
            author.rpc.RecordRuns(pb.RecordRunsRequest(runs=[{"run_id": "r", **part}]))
    with pytest.raises(wakeline.InvalidArgument, match="owner"):
        author.record({"owner": "colleague"})


def test_limits_are_named(author):
    author.record({"labels": {str(n): "v" for n in range(64)}})
    with pytest.raises(wakeline.FailedPrecondition, match="64 labels"):
        author.record({"labels": {"one more": "v"}})
    with pytest.raises(wakeline.FailedPrecondition, match="256 models"):
        author.record({"calls": [call(f"c{n}", f"model-{n}") for n in range(257)]})
    with pytest.raises(wakeline.InvalidArgument, match="16,777,216"):
        author.record({"steps": [step("s", "x" * (2**24 + 1))]})
    with pytest.raises(wakeline.InvalidArgument, match="another run"):
        author.record({"parent_run_id": "r"})


def test_a_silent_run_is_abandoned_until_another_part_arrives(author, state):
    assert author.record({"steps": [step("s")]}).termination == TERMINATION_UNSPECIFIED
    state.age("r", timedelta(minutes=61))
    assert author.record({"steps": [step("s")]}).termination == TERMINATION_ABANDONED
    assert (author.run_ids(termination=TERMINATION_ABANDONED), author.run_ids(termination=0)) == (["r"], [])
    assert author.record({"steps": [step("t")]}).termination == TERMINATION_UNSPECIFIED
    assert (author.run_ids(termination=TERMINATION_ABANDONED), author.run_ids(termination=0)) == ([], ["r"])
    with pytest.raises(wakeline.InvalidArgument, match="ABANDONED"):
        author.record({"termination": TERMINATION_ABANDONED})


def test_the_sums_of_an_abandoned_run_are_incomplete_until_it_ends(author, operator, endpoints_for, state):
    def complete():
        sums = author.run("r"), author.summary(run_id="r"), author.summary(), operator.groups("MODEL")["gpt-4o"]
        return {figure.complete for each in sums for figure in (each.usage.total, each.cost)}

    counts = {"input": 10, "cached": 0, "output": 1}
    endpoints_for("colleague").record(ENDED | {"calls": [call("c", "o3", **counts)]}, run_id="other")
    author.record({"calls": [call("c", "gpt-4o", **counts)]})
    state.age("r", timedelta(minutes=61))
    assert complete() == {False}
    assert endpoints_for("colleague").summary().cost.complete
    assert operator.groups("MODEL")["o3"].cost.complete
    author.record(ENDED)
    assert complete() == {True}


def test_runs_can_be_listed_by_every_filter(operator, author):
    names = ("agent_id", "model", "owner", "session_id", "parent_run_id", "execution_id", "task_id", "pull_request")
    for number, name in enumerate(names):
        operator.record({**dict.fromkeys(names, "other"), name: "this", "start_time": at(number)}, run_id=name)
    operator.record(ENDED | {"labels": {"a": "1", "b": "2"}, "start_time": at(20)}, run_id="labelled")
    operator.record({"labels": {"a": "1", "b": "3"}, "start_time": at(21), "owner": "author"}, run_id="hers")

    assert {name: operator.run_ids(**{name: "this"}) for name in names} == {name: [name] for name in names}
    assert operator.run_ids(agent_id="this", model="this") == []
    assert operator.run_ids(labels={"a": "1"}, page_size=1) == ["hers", "labelled"]
    assert operator.run_ids(labels={"a": "1", "b": "2"}) == operator.run_ids(**ENDED) == ["labelled"]
    assert operator.run_ids(start_time=at(1), end_time=at(3)) == ["owner", "model"]
    assert operator.run_ids(page_size=3) == ["hers", "labelled", *reversed(names)]
    assert author.run_ids(labels={"a": "1"}) == author.run_ids() == ["hers"]
    assert author.run_ids(owner="this") == author.run_ids(parent_run_id="this") == []

    operator.record({"labels": {"a": "1"}}, run_id="early")
    operator.record({"start_time": at(19)}, run_id="early")
    assert operator.run_ids(labels={"a": "1"}, page_size=1, end_time=at(21)) == ["labelled", "early"]
    assert operator.run_ids(labels={"a": "1"}, session_id="this") == []


def test_large_text_is_listed_by_its_beginning_and_read_in_full(author):
    rng = random.Random(1)
    text = "x" + "".join(rng.choice(["é\0", "雪" * 400, '"}, {"', str(rng.random())]) for _ in range(20_000))
    author.record({"steps": [step("big", text), step("small", "hello")]})
    big, small = author.steps("r")
    assert (big.input.truncated, big.input.size_bytes, small.input.truncated) == (True, len(text.encode()), False)
    assert big.input.size_bytes > 5_000_000
    assert text.startswith(big.input.text)
    assert 16380 < len(big.input.text.encode()) <= 16384
    assert author.read("r", "big", "INPUT") == text.encode()
    assert author.read("r", "big", "INPUT", offset=4_000_001) == text.encode()[4_000_001:]
    assert author.read("r", "big", "OUTPUT") == b""
    with pytest.raises(wakeline.NotFound, match="step"):
        author.read("r", "missing", "INPUT")


def test_a_page_of_steps_fits_a_clients_default_limit(author):
    author.record({"steps": [step(f"{n:03}", f"{n} " * 5000) for n in range(300)]})
    assert author.rpc.ListSteps(pb.ListStepsRequest(run_id="r", page_size=1000)).ByteSize() <= 2**20
    assert [each.step_id for each in author.steps("r")] == [f"{n:03}" for n in range(300)]


@pytest.mark.slow
def test_a_run_of_100_000_steps_is_stored_and_listed(author):
    for first in range(0, 100_000, 10_000):
        parts = [
            {
                "run_id": "r",
                "steps": [{"step_id": f"{n:06}", "kind": 4, "start_time": at(n)} for n in range(k, k + 1000)],
            }
            for k in range(first, first + 10_000, 1000)
        ]
        author.rpc.RecordRuns(pb.RecordRunsRequest(runs=parts))
    assert author.run("r").step_count == 100_000
    assert [int(each.step_id) for each in author.steps("r")] == list(range(100_000))


async def test_run_completed_is_sent_at_the_end_and_again_if_figures_change(author, completions):
    late = {"calls": [call("late", input=5, output=0)]}
    first = {"calls": [call("c", input=1, output=0)], "session_id": "talk", "labels": {"team": "support"}}
    author.record(first | {"start_time": {"seconds": 1}}, ENDED, ENDED, {"steps": [step("s")]}, late)
    await soon(lambda: any(each.usage.input.value == 6 for each in completions))
    assert sorted((each.revision, flags(each.usage.input)) for each in completions) == [
        (1, (1, True, True)),
        (2, (6, True, True)),
    ]
    last = max(completions, key=lambda each: each.revision)
    assert (last.start_time.seconds, last.session_id, last.labels) == (1, "talk", {"team": "support"})


def test_a_run_goes_on_after_somebody_else_takes_its_parents_id(author, endpoints_for):
    child = {"parent_run_id": "parent", "calls": [call("c", input=5, output=1)]}
    author.record(child)
    colleague = endpoints_for("colleague")
    colleague.record({}, run_id="parent")
    assert author.record(child, child | ENDED).termination
    assert colleague.summary(run_id="parent", include_descendants=True).model_calls == 0


def test_lost_records_leave_the_sum_of_every_model_incomplete(author):
    calls = [call("a", "gpt-4o", input=5, output=1), call("b", "o3", input=7, output=1)]
    author.record({"model": "gpt-4o", "calls": calls, "step_total": 1})
    for scope in ({}, {"run_id": "r"}):
        assert flags(author.summary(model="o3", **scope).usage.input) == (7, True, False)
    author.record({"steps": [step("late")]})
    assert flags(author.summary(model="o3").usage.input) == (7, True, True)
