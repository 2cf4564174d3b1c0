"""Who reads a run, and what erases it, when it names several users or sessions, or no user."""

import itertools
from datetime import timedelta

import pytest

import wakeline
from tests.erasure.create_and_find_user_data import send
from tests.support.trace_builders import Trace, step_id
from tests.support.waiting import eventually
from tests.trajectory.run_builders import step
from wakeline.history.v1.service_pb2 import CreateSessionRequest, DeleteSessionRequest
from wakeline.runtime.v1.events_pb2 import RunRecorded
from wakeline.tenants.v1.service_pb2 import UpdateTenantSettingsRequest

SECRET = "the launch code"


@pytest.fixture
def create_session(tenant):
    return lambda name, user="author": tenant.member(user).history.CreateSession(CreateSessionRequest(session_id=name))


@pytest.fixture
def delete_session(tenant, state):
    def delete_session(name, client=None):
        """Deletes a session, and waits until the trajectory service has handled the event."""
        (client or tenant.member()).history.DeleteSession(DeleteSessionRequest(session_id=name))
        query = "SELECT FROM trajectory.erased_sessions WHERE tenant_id = $1 AND session_id = $2"
        eventually(lambda: len(state.sql(query, name)))

    return delete_session


def readable(endpoints_for, run_id):
    if run_id not in endpoints_for.run_ids():
        return ""
    return str([(each, endpoints_for.read(run_id, each.step_id, "SPAN")) for each in endpoints_for.steps(run_id)])


def of_two_users(trace):
    """Returns a trace of two users, in which only the agent spans name their user."""
    return [
        trace.agent(2, 1, {"user.id": "author"}),
        trace.agent(3, 1, {"user.id": "colleague"}),
        trace.tool(4, 3, SECRET),
    ]


def test_at_no_moment_does_a_member_read_anothers_span(author, operator):
    for order in itertools.permutations(range(3)):
        trace = Trace()
        for index in order:
            run = operator.export(of_two_users(trace)[index])
            assert SECRET not in readable(author, trace.id)
        assert (run.owner, run.step_count, SECRET in readable(operator, trace.id)) == ("", 3, True)
    assert (author.run_ids(), list(operator.groups("USER"))) == ([], [""])


def test_a_withheld_span_is_readable_once_its_parent_shows_it_to_be_the_members(author, operator, trace):
    operator.export(trace.agent(2, 1, {"user.id": "author"}), trace.tool(3, 2, "near"), trace.tool(5, 4, "far"))
    assert [(each.output.text, each.withheld) for each in author.steps(trace.id)[1:]] == [("near", False), ("", True)]
    assert not author.steps(trace.id)[2].parent_step_id
    operator.export(trace.span(4, 2))
    assert author.read(trace.id, step_id(5), "OUTPUT") == b"far"


def test_a_member_who_began_a_trace_does_not_read_what_a_collector_adds_for_another(author, operator, trace):
    author.export(trace.span(1))
    for span in of_two_users(trace)[::-1]:
        operator.export(span)
        assert SECRET not in readable(author, trace.id)
    assert not author.try_export(trace.span(9, 1)).rejected_spans


def test_a_user_id_that_cannot_own_a_run_still_counts_as_another_user(author, operator, trace):
    operator.export(trace.span(1, 0, {"user.id": "author"}), trace.span(2, 1, {"user.id": "x" * 999}))
    assert author.run_ids() == []


@pytest.mark.parametrize("user", ["author", "colleague"])
def test_erasing_either_user_reaches_a_trace_of_both(operator, state, erase_user, trace, user):
    operator.export(*of_two_users(trace), trace.chat(5, 3, input=5))
    erase_user(user)
    assert state.rows() == {}


@pytest.mark.parametrize("deleted", ["first", "second", "third"])
@pytest.mark.parametrize("is_late", [False, True])
def test_deleting_any_session_of_a_trace_erases_its_text(
    author, state, create_session, delete_session, trace, deleted, is_late
):
    create_session(deleted)
    if is_late:
        delete_session(deleted)
    author.export(trace.tool(3, 1, SECRET), trace.span(2, 1, {"session.id": "second"}))
    author.export(trace.span(1, 0, {"gen_ai.conversation.id": "first", "session.id": "third"}))
    if not is_late:
        delete_session(deleted)
    assert author.export(trace.tool(4, 1, SECRET)).erased
    eventually(lambda: not state.holds(SECRET))


def test_either_users_session_erases_the_text_of_a_trace_of_both(
    operator, tenant, create_session, delete_session, trace
):
    for name, user in (("his", "colleague"), ("a guess", "stranger")):
        create_session(name, user)
    operator.export(
        *of_two_users(trace), *(trace.span(n, 3, {"session.id": s}) for n, s in ((5, "his"), (6, "a guess")))
    )
    delete_session("a guess", tenant.member("stranger"))
    assert not operator.run(trace.id).erased
    delete_session("his", tenant.member("colleague"))
    assert operator.run(trace.id).erased


@pytest.mark.parametrize("removal", ["session", "user"])
def test_runs_that_name_a_session_and_no_user_lose_their_text_with_it(
    operator, state, create_session, delete_session, erase_user, trace, removal
):
    create_session("chat")
    operator.export(trace.chat(1, 0, {"gen_ai.conversation.id": "chat", "gen_ai.input.messages": SECRET}, input=7))
    operator.record({"session_id": "chat", "steps": [step("s", SECRET)]})
    others = operator.export(Trace().span(1, 0, {"session.id": "chat", "user.id": "colleague"}))
    delete_session("chat") if removal == "session" else erase_user("author")
    eventually(lambda: not state.holds(SECRET))
    assert [operator.run(each).erased for each in (trace.id, "r", others.run_id)] == [True, True, False]
    assert operator.summary().usage.input.value == 7


def test_a_member_cannot_erase_an_earlier_run_by_creating_its_session(tenant, operator, create_session, delete_session):
    runs = [operator.export(Trace().span(1, 0, {"session.id": name})).run_id for name in ("guessed", "real")]
    create_session("guessed")
    delete_session("guessed")
    create_session("real")
    delete_session("real", tenant.operator)
    operator.cli("runs", "recompute")
    assert [operator.run(each).erased for each in runs] == [False, True]


@pytest.mark.parametrize("squat", ["record", "trace", "record and delete"])
def test_the_runtimes_record_replaces_what_was_written_under_its_id_first(author, endpoints_for, state, trace, squat):
    colleague = endpoints_for("colleague")
    if squat == "trace":
        colleague.export(trace.chat(1, 9, input=5))
    else:
        colleague.record({"agent_id": "forged", "steps": [step("s", "forged")]}, run_id=trace.id)
    if squat.endswith("delete"):
        colleague.delete(trace.id)
    true = {
        "run_id": trace.id,
        "owner": "author",
        "execution_id": "e",
        "agent_id": "true",
        "steps": [step("s", "true")],
    }
    state.deliver(RunRecorded(run=true))
    assert (author.run(trace.id).agent_id, [each.input.text for each in author.steps(trace.id)]) == ("true", ["true"])
    assert (colleague.summary().runs, state.holds("forged")) == (0, False)
    author.delete(trace.id)
    state.deliver(RunRecorded(run=true))
    with pytest.raises(wakeline.NotFound):
        author.run(trace.id)


@pytest.mark.parametrize("removal", ["run", "retention"])
def test_a_parked_event_goes_with_its_run(tenant, author, operator, state, removal):
    author.record({"agent_id": "one"})
    send(tenant, RunRecorded(run={"run_id": "r", "owner": "author", "agent_id": "other", "steps": [step("s", SECRET)]}))
    eventually(lambda: state.holds(SECRET))
    if removal == "run":
        author.delete("r")
    else:
        settings = operator.client.tenant_settings("trajectory")
        settings.UpdateTenantSettings(UpdateTenantSettingsRequest(retention=timedelta(seconds=1)))
    eventually(lambda: not state.holds(SECRET))


@pytest.mark.parametrize("where", ["attributes", "body"])
def test_a_members_log_does_not_unlock_a_withheld_span(author, operator, trace, where):
    operator.export(trace.agent(2, 1, {"user.id": "author"}), trace.tool(4, 3, SECRET))
    record = trace.log(4, "gen_ai.client.inference.operation.details", **{where: {"user.id": "author"}})
    assert not author.try_export_logs(record).rejected_log_records
    assert SECRET not in readable(author, trace.id)


def test_a_withheld_span_does_not_show_its_name(author, operator, trace):
    operator.export(trace.agent(2, 1, {"user.id": "author"}), trace.span(4, 3, name=SECRET))
    assert SECRET not in readable(author, trace.id)


def test_recomputing_does_not_unlock_a_withheld_span(author, operator, trace):
    author.export(trace.span(1))
    operator.export(trace.tool(4, 3, SECRET))
    operator.cli("runs", "recompute")
    assert SECRET not in readable(author, trace.id)


def test_a_user_in_the_body_of_a_log_is_one_of_the_traces_users(author, operator, trace):
    operator.export(trace.span(1, 0, {"user.id": "author"}), trace.chat(2, 1))
    body = {"user.id": "colleague", "gen_ai.input.messages": SECRET}
    operator.try_export_logs(trace.log(2, "gen_ai.client.inference.operation.details", body))
    assert author.run_ids() == []
