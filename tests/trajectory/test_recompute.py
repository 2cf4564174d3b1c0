"""`wakeline runs recompute` corrects runs whose stored spans hold more than an earlier release read from them."""

import json

import pytest

from tests.support.trace_builders import Trace, during, request
from tests.support.waiting import eventually
from tests.trajectory.run_builders import call
from tests.trajectory.service_client import flags
from wakeline.history.v1.events_pb2 import SessionDeleted
from wakeline_trajectory.otlp import spans_to_steps

SECRET = "the launch code"
# How many fields an outline has in what 0.1.0 stored.
OLD_OUTLINE = 10


@pytest.fixture
def store_outdated(state):
    def store_outdated(sender, understood, kept):
        """Stores a run whose figures come from the spans `understood`, and whose steps hold the spans `kept`."""
        run_id = sender.export(*understood).run_id
        where = "WHERE tenant_id = $1 AND run_id = $2 AND step_id = $3"
        for span in spans_to_steps.read(request(*kept))[0]:
            step, key = span.step, (run_id, span.outline.span_id)
            ((outline,),) = state.sql(f"SELECT outline FROM trajectory.steps {where}", *key)
            texts = {name: (step.texts[name].digest.hex(), *step.texts[name][1:]) for name in ("span", "origin")}
            changed = json.dumps(texts), step.digest, json.dumps(json.loads(outline)[:OLD_OUTLINE]).encode()
            state.sql(f"UPDATE trajectory.steps SET texts = $4, digest = $5, outline = $6 {where}", *key, *changed)
            for block in step.blocks.items():
                state.sql(
                    "INSERT INTO trajectory.blocks VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING", run_id, *block
                )
        return run_id

    return store_outdated


@pytest.fixture
def recompute(operator):
    return lambda: json.loads(operator.cli("runs", "recompute", "--json").stdout)


def test_a_recomputed_run_is_what_its_spans_would_give_today(author, state, store_outdated, recompute, trace):
    answer = {"gen_ai.output.messages": json.dumps([{"role": "assistant", "content": "4 °C"}])}
    kept = [
        during(trace.agent(1, input=30, output=3), 1, 9),
        *(trace.chat(n, 1, answer, response="chatcmpl-7", input=10, output=1) for n in (2, 3)),
        trace.chat(5, 4, input=10, output=1),
    ]
    store_outdated(
        author, [trace.span(1), trace.chat(2, 1, model="o3", input=99), trace.span(3, 1), trace.span(5, 1)], kept
    )
    fresh = author.export(*Trace().adopt(kept))
    times = "SELECT update_time FROM trajectory.runs WHERE tenant_id = $1 ORDER BY run_id"
    update_times = state.sql(times)

    assert (recompute()["changed"], recompute()["changed"], state.sql(times)) == (1, 0, update_times)
    assert author.everything(trace.id) == author.everything(fresh.run_id)
    assert (flags(author.summary().usage.input), list(author.groups("MODEL"))) == ((60, True, False), ["gpt-4o"])
    assert flags(author.export(*kept, trace.span(4, 1)).usage.input) == (30, True, True)


def test_a_stored_trace_of_two_users_is_hidden_from_both_and_erasable(
    author, operator, state, store_outdated, recompute, erase_user, trace
):
    root = trace.span(1, 0, {"user.id": "author"})
    store_outdated(
        operator, [root, trace.span(2, 1)], [trace.span(2, 1, {"user.id": "colleague", "input.value": SECRET})]
    )
    assert author.run_ids() == [trace.id]
    recompute()
    assert (author.run_ids(), operator.run_ids()) == ([], [trace.id])
    erase_user("colleague")
    assert state.rows() == {}


def test_earlier_erasures_reach_the_traces_that_they_missed(
    author, operator, state, store_outdated, recompute, erase_user
):
    one, other, own = Trace(), Trace(), Trace()
    for trace, names in ((one, {"user.id": "leaver"}), (other, {"session.id": "second"})):
        root = trace.span(1, 0, {"user.id": "author", "session.id": "first"})
        store_outdated(operator, [root, trace.span(2, 1)], [trace.span(2, 1, names | {"input.value": SECRET})])
    store_outdated(author, [own.span(1)], [own.span(1, 0, {"user.id": "leaver"})])
    erase_user("leaver")
    state.deliver(SessionDeleted(session_id="second", owner="author"))
    assert state.holds(SECRET)
    recompute()
    assert {each: author.run(each).erased for each in operator.run_ids()} == {other.id: True, own.id: False}
    eventually(lambda: not state.holds(SECRET))


def test_only_an_incomplete_cost_is_priced_again(author, state, recompute):
    author.record(
        {
            "calls": [
                call("priced", "o3", input=10, cached=0, output=1),
                call("not", "acme", input=10, cached=0, output=1),
            ]
        }
    )
    before = author.calls("r")
    # Both now name a model whose price differs from what they were stored with.
    for each in before:
        renamed = type(each)(**call(each.call_id, "gpt-4o", input=10, cached=0, output=1))
        query = "UPDATE trajectory.calls SET call = $3 WHERE tenant_id = $1 AND call_id = $2"
        state.sql(query, each.call_id, renamed.SerializeToString())
    assert (author.run("r").cost.complete, recompute()["changed"], author.run("r").cost.complete) == (False, 1, True)
    assert [each.summary.cost.amount for each in author.calls("r")] == ["0.000035", before[1].summary.cost.amount]


def test_every_run_is_examined_once_however_many_calls_it_takes(author, recompute):
    author.export(*(Trace().span(1) for _ in range(510)))
    assert recompute()["examined"] == 510
