"""Deletion, retention and erasure."""

import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

import wakeline
from tests.support.trace_builders import Trace, step_id
from tests.support.waiting import eventually
from tests.trajectory.run_builders import ENDED, at, call, step
from wakeline.history.v1.events_pb2 import SessionDeleted
from wakeline.publisher.v1.events_pb2 import PublicationSettled
from wakeline.runtime.v1.events_pb2 import RunRecorded
from wakeline.tenants.v1.service_pb2 import UpdateTenantSettingsRequest
from wakeline.trajectory.v1.service_pb2 import DeleteRunRequest

SECRET = "the launch code"
WHOLE = {
    "start_time": at(),
    "labels": {"k": "v"},
    "steps": [step("s", SECRET)],
    "calls": [call("c", input=5, output=1)],
    **ENDED,
}


def settled(run_id):
    return PublicationSettled(task_id="t", run_id=run_id, owner="author", receipt={"publication_id": "p"})


def test_a_deleted_run_is_unreadable_at_once_and_stays_so(author, operator, endpoints_for, state, trace):
    author.export(trace.tool(1, 9, SECRET), trace.chat(2, 9, input=5))
    with pytest.raises(wakeline.NotFound):
        endpoints_for("colleague").delete(trace.id)
    author.delete(trace.id)
    for _ in range(2):
        for read in (
            operator.run,
            author.steps,
            author.calls,
            lambda run_id: author.read(run_id, step_id(1), "OUTPUT"),
        ):
            with pytest.raises(wakeline.NotFound):
                read(trace.id)
        assert (operator.run_ids(), operator.summary().model_calls) == ([], 0)
        assert author.try_export(trace.tool(9, 0, SECRET)).rejected_spans == 1
    author.delete(trace.id)
    with pytest.raises(wakeline.NotFound):
        endpoints_for("colleague").delete(trace.id)
    state.wait_for_rows({"run_ids": 1})


def test_late_parts_and_events_of_a_deleted_run_leave_nothing(author, state):
    author.record(*({"steps": [step(f"{k}-{n}", f"text {k} {n}") for n in range(1000)]} for k in range(6)))
    author.delete("r")
    with pytest.raises(wakeline.NotFound):
        author.record(WHOLE)
    state.deliver(RunRecorded(run={"run_id": "r", "owner": "author", **WHOLE}))
    state.deliver(settled("r"))
    state.wait_for_rows({"run_ids": 1})
    assert not state.holds(SECRET)


def test_retention_leaves_no_row(author, operator, endpoints_for, state, trace):
    author.record(WHOLE)
    state.deliver(settled("r"))
    state.deliver(settled("never recorded"))
    author.export(trace.chat(1, input=5))
    author.record(WHOLE, run_id="recent")
    assert len(author.run("r").receipts) == 1
    for run_id in ("r", trace.id):
        state.age(run_id, timedelta(days=31))

    settings = operator.client.tenant_settings("trajectory")
    settings.UpdateTenantSettings(UpdateTenantSettingsRequest(retention=timedelta(days=30)))
    eventually(lambda: author.run_ids() == ["recent"])
    assert author.summary() == author.summary(run_id="recent")
    settings.UpdateTenantSettings(UpdateTenantSettingsRequest(retention=timedelta(seconds=1)))
    state.wait_for_rows({})


def test_a_deleted_session_takes_its_owners_text_and_leaves_the_usage(author, endpoints_for, state, trace):
    colleague = endpoints_for("colleague")
    before = author.record(WHOLE | {"session_id": "chat"})
    author.export(trace.chat(1, 0, {"session.id": "chat", "gen_ai.input.messages": SECRET}, input=7))
    author.record({"session_id": "other", "steps": [step("s", "kept")]}, run_id="elsewhere")
    colleague.record({"session_id": "chat", "steps": [step("s", "kept")]}, run_id="his")
    assert state.holds(SECRET)

    state.deliver(SessionDeleted(session_id="chat", owner="author"))
    before.erased = True
    assert (author.run("r"), author.steps("r")[0].input.text, author.summary().usage.input.value) == (before, "", 12)
    for run_id, step_name, part in (("r", "s", "INPUT"), (trace.id, step_id(1), "SPAN")):
        with pytest.raises(wakeline.FailedPrecondition, match="erased"):
            author.read(run_id, step_name, part)
    assert author.steps("elsewhere")[0].input.text == colleague.steps("his")[0].input.text == "kept"
    eventually(lambda: not state.holds(SECRET))


def test_nothing_late_brings_erased_text_back(author, state, trace):
    author.record(WHOLE | {"session_id": "chat"})
    author.export(trace.tool(2, 1, SECRET))
    state.deliver(SessionDeleted(session_id="chat", owner="author"))

    author.record(WHOLE, {"steps": [step("late", SECRET)]})
    state.deliver(RunRecorded(run={"run_id": "new", "owner": "author", "session_id": "chat", **WHOLE}))
    # Only its root says which session this trace belongs to.
    author.export(trace.span(1, 0, {"session.id": "chat", "input.value": SECRET}))
    for run_id, count in (("r", 2), ("new", 1), (trace.id, 2)):
        assert [each.input.text + each.output.text for each in author.steps(run_id)] == [""] * count
    assert author.run("new").usage.input.value == 5
    eventually(lambda: not state.holds(SECRET))


def test_runs_that_race_with_an_erasure_are_all_erased(author, state):
    def write(_):
        """Keeps recording runs until one is seen to be erased."""
        while not author.export(Trace().span(1, 0, {"session.id": "chat", "input.value": SECRET})).erased:
            pass

    with ThreadPoolExecutor(4) as pool:
        writers = pool.map(write, range(4))
        eventually(author.run_ids)
        state.deliver(SessionDeleted(session_id="chat", owner="author"))
        list(writers)
    assert all(author.run(run_id).erased for run_id in author.run_ids())
    eventually(lambda: not state.holds(SECRET))


def replayed(run_id="again", **fields):
    identity = {"run_id": run_id, "owner": "admin", "execution_id": run_id, "replay_id": "replay"}
    source = {"source_run_id": "r"} if run_id == "again" else {"root_run_id": "again"}
    return RunRecorded(run={**identity, **source, "steps": [step("s", SECRET)], **fields})


@pytest.mark.parametrize("arrives", ["before", "after"])
def test_a_replays_run_goes_with_its_source_whenever_its_parts_arrive(author, operator, state, arrives):
    author.record(WHOLE)
    state.deliver(replayed("again.early"))
    if arrives == "before":
        state.deliver(replayed())
        assert operator.run_ids(source_run_id="r") == ["again"]
    state.deliver(replayed("again.late"))
    author.rpc.DeleteRun(DeleteRunRequest(run_id="r"))
    for event in (replayed(), replayed("again.last")):
        state.deliver(event)
    assert operator.run_ids(id_prefix="again") == []
    eventually(lambda: not state.holds(SECRET))


def test_what_began_before_its_users_erasure_is_not_stored_after_it(operator, state, erase_user, trace):
    named, late = {"user.id": "author", "gen_ai.input.messages": SECRET}, Trace()
    operator.export(trace.chat(2, 1, {"gen_ai.input.messages": SECRET}))
    erase_user("author")

    refused = operator.try_export(trace.agent(1, 0, named), late.chat(1, 0, named), Trace().chat(1))
    assert (refused.rejected_spans, "erased" in refused.error_message) == (2, True)
    assert operator.try_export(trace.tool(3, 1, result=SECRET), late.tool(2, 1, result=SECRET)).rejected_spans == 2
    with pytest.raises(wakeline.FailedPrecondition, match="erased"):
        operator.record({"owner": "author", "steps": [step("s", SECRET)]})
    eventually(lambda: not (state.holds(SECRET) or state.holds("author")))

    returned = Trace().chat(1, 0, named)
    returned.start_time_unix_nano = returned.end_time_unix_nano = time.time_ns()
    assert operator.export(returned).owner == "author"
