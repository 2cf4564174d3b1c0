"""Erasing the runs of a conversation whose id other conversations have too, as agent frameworks allow."""

import time

import pytest

from tests.support.cli_runner import Shell
from tests.support.trace_builders import Trace
from tests.support.waiting import eventually
from wakeline._suffixed_ids import conversation_id_of, with_suffix
from wakeline.history.v1.service_pb2 import CreateSessionRequest, DeleteSessionRequest

SECRET = "the launch code"


def create(tenant, user, session_id):
    tenant.client(tenant.token(user)).history.CreateSession(
        CreateSessionRequest(session_id=session_id, alias="shop/chat")
    )
    return session_id


def delete(tenant, user, session_id):
    tenant.client(tenant.token(user)).history.DeleteSession(DeleteSessionRequest(session_id=session_id))


def turn():
    """Returns a span of a new trace, which starts now."""
    span = Trace().span(1, 0, {"session.id": "chat", "input.value": SECRET})
    span.start_time_unix_nano = span.end_time_unix_nano = time.time_ns()
    return span


def test_a_deletion_erases_its_owners_runs_of_a_shared_id_and_no_others(tenant, author, endpoints_for, operator):
    colleague = endpoints_for("colleague")
    create(tenant, "colleague", "chat")
    session_id = create(tenant, "author", with_suffix("chat"))
    own, his, nobodys = (each.export(turn()).run_id for each in (author, colleague, operator))
    late = turn()

    delete(tenant, "author", session_id)
    eventually(lambda: author.run(own).erased)
    assert author.export(late).erased
    assert not colleague.run(his).erased
    assert not operator.run(nobodys).erased


def test_each_conversation_with_a_reused_id_keeps_its_runs_until_its_own_deletion(tenant, author, operator, state):
    for session_id in ("chat", with_suffix("chat")):
        create(tenant, "author", session_id)
        runs = [each.export(turn()) for each in (author, operator)]
        assert not any(run.erased for run in runs)
        delete(tenant, "author", session_id)
        eventually(lambda runs=runs: all(operator.run(run.run_id).erased for run in runs))
    eventually(lambda: not state.holds(SECRET))


def test_erasing_a_user_erases_runs_that_name_only_the_id(tenant, operator, tmp_path):
    create(tenant, "colleague", "chat")
    create(tenant, "author", with_suffix("chat"))
    run_id = operator.export(turn()).run_id
    Shell.of(tenant).json("erase user author --yes --record", tmp_path / "erasures")
    eventually(lambda: operator.run(run_id).erased)


@pytest.mark.parametrize("name", ["s", "a/b", "注" * 83, "x" * 243, "x" * 250, "chat~0123456789ab"])
@pytest.mark.parametrize("scope", ["", "shop/"])
def test_a_conversations_id_is_found_again_from_its_session(name, scope):
    assert conversation_id_of(name, scope + name) == conversation_id_of(with_suffix(name), scope + name) == name
    assert conversation_id_of(name, "") == conversation_id_of(with_suffix(name), "other") == ""
