"""Deletion, retention and erasure."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

import wakeline
from tests.support.waiting import eventually
from tests.trajectory.parts import ENDED, at, call, step
from tests.trajectory.traces import Trace, step_id
from wakeline.history.v1.events_pb2 import SessionDeleted
from wakeline.publisher.v1.events_pb2 import PublicationSettled
from wakeline.runtime.v1.events_pb2 import RunRecorded
from wakeline.tenants.v1.service_pb2 import UpdateTenantSettingsRequest

SECRET = "the launch code"
WHOLE = {
    "start_time": at(),
    "labels": {"k": "v"},
    "steps": [step("s", SECRET)],
    "calls": [call("c", input=5, output=1)],
    **ENDED,
}


def settled(run_id):
    return PublicationSettled(task_id="t", run_id=run_id, owner="ada", receipt={"publication_id": "p"})


def test_t18_a_deleted_run_is_unreadable_at_once_and_stays_so(ada, operator, doors, backstage, trace):
    ada.export(trace.tool(1, 9, SECRET), trace.chat(2, 9, input=5))
    with pytest.raises(wakeline.NotFound):
        doors("bob").delete(trace.id)
    ada.delete(trace.id)
    for _ in range(2):
        for read in (operator.run, ada.steps, ada.calls, lambda run_id: ada.read(run_id, step_id(1), "OUTPUT")):
            with pytest.raises(wakeline.NotFound):
                read(trace.id)
        assert (operator.run_ids(), operator.summary().model_calls) == ([], 0)
        assert ada.offer(trace.tool(9, 0, SECRET)).rejected_spans == 1
    ada.delete(trace.id)
    with pytest.raises(wakeline.NotFound):
        doors("bob").delete(trace.id)
    backstage.comes_to({"run_ids": 1})


def test_late_parts_and_events_of_a_deleted_run_leave_nothing(ada, backstage):
    ada.record(*({"steps": [step(f"{k}-{n}", f"text {k} {n}") for n in range(1000)]} for k in range(6)))
    ada.delete("r")
    with pytest.raises(wakeline.NotFound):
        ada.record(WHOLE)
    backstage.deliver(RunRecorded(run={"run_id": "r", "owner": "ada", **WHOLE}))
    backstage.deliver(settled("r"))
    backstage.comes_to({"run_ids": 1})
    assert not backstage.holds(SECRET)


def test_t19_retention_leaves_no_row(ada, operator, doors, backstage, trace):
    ada.record(WHOLE)
    backstage.deliver(settled("r"))
    backstage.deliver(settled("never recorded"))
    ada.export(trace.chat(1, input=5))
    ada.record(WHOLE, run_id="recent")
    assert len(ada.run("r").receipts) == 1
    for run_id in ("r", trace.id):
        backstage.age(run_id, timedelta(days=31))

    settings = operator.client.tenant_settings("trajectory")
    settings.UpdateTenantSettings(UpdateTenantSettingsRequest(retention=timedelta(days=30)))
    eventually(lambda: ada.run_ids() == ["recent"])
    assert ada.summary() == ada.summary(run_id="recent")
    settings.UpdateTenantSettings(UpdateTenantSettingsRequest(retention=timedelta(seconds=1)))
    backstage.comes_to({})


def test_a_deleted_session_takes_its_owners_text_and_leaves_the_usage(ada, doors, backstage, trace):
    bob = doors("bob")
    before = ada.record(WHOLE | {"session_id": "chat"})
    ada.export(trace.chat(1, 0, {"session.id": "chat", "gen_ai.input.messages": SECRET}, input=7))
    ada.record({"session_id": "other", "steps": [step("s", "kept")]}, run_id="elsewhere")
    bob.record({"session_id": "chat", "steps": [step("s", "kept")]}, run_id="his")
    assert backstage.holds(SECRET)

    backstage.deliver(SessionDeleted(session_id="chat", owner="ada"))
    before.erased = True
    assert (ada.run("r"), ada.steps("r")[0].input.text, ada.summary().usage.input.value) == (before, "", 12)
    for run_id, step_name, part in (("r", "s", "INPUT"), (trace.id, step_id(1), "SPAN")):
        with pytest.raises(wakeline.FailedPrecondition, match="erased"):
            ada.read(run_id, step_name, part)
    assert ada.steps("elsewhere")[0].input.text == bob.steps("his")[0].input.text == "kept"
    eventually(lambda: not backstage.holds(SECRET))


def test_nothing_late_brings_erased_text_back(ada, backstage, trace):
    ada.record(WHOLE | {"session_id": "chat"})
    ada.export(trace.tool(2, 1, SECRET))
    backstage.deliver(SessionDeleted(session_id="chat", owner="ada"))

    ada.record(WHOLE, {"steps": [step("late", SECRET)]})
    backstage.deliver(RunRecorded(run={"run_id": "new", "owner": "ada", "session_id": "chat", **WHOLE}))
    # Only its root says which session this trace belongs to.
    ada.export(trace.span(1, 0, {"session.id": "chat", "input.value": SECRET}))
    for run_id, count in (("r", 2), ("new", 1), (trace.id, 2)):
        assert [each.input.text + each.output.text for each in ada.steps(run_id)] == [""] * count
    assert ada.run("new").usage.input.value == 5
    eventually(lambda: not backstage.holds(SECRET))


def test_runs_that_race_with_an_erasure_are_all_erased(ada, backstage):
    def write(_):
        """Until it has seen the erasure."""
        while not ada.export(Trace().span(1, 0, {"session.id": "chat", "input.value": SECRET})).erased:
            pass

    with ThreadPoolExecutor(4) as pool:
        writers = pool.map(write, range(4))
        eventually(ada.run_ids)
        backstage.deliver(SessionDeleted(session_id="chat", owner="ada"))
        list(writers)
    assert all(ada.run(run_id).erased for run_id in ada.run_ids())
    eventually(lambda: not backstage.holds(SECRET))
