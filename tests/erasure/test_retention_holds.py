"""Retention leaves alone what the runs of an exempt regression set need. Deletion and erasure do not."""

import uuid
from contextlib import contextmanager
from datetime import timedelta

import pytest

from tests.erasure.create_and_find_user_data import export, found, step
from tests.support.cli_runner import Shell
from tests.support.entry_builders import History, user
from tests.support.local_platform import Platform
from tests.support.sql import sql
from tests.support.tenant import Tenant
from tests.support.trace_builders import Trace, request
from tests.support.waiting import eventually
from wakeline._suffixed_ids import with_suffix
from wakeline.history.v1.service_pb2 import DeleteSessionRequest
from wakeline.tenants.v1.service_pb2 import UpdateTenantSettingsRequest
from wakeline.trajectory.v1 import service_pb2 as pb
from wakeline_sandbox.client import SandboxClient


def query(tenant, text):
    return sql(tenant.platform.status().postgres.url, text, tenant.name)


def apply_retention(tenant):
    """Makes everything a year old, and starts a sweep in each service."""
    for name, table in (("trajectory", "trajectory.runs"), ("session-history", "session_history.sessions")):
        aged = "create_time = create_time - interval '1 year', update_time = update_time - interval '1 year'"
        query(tenant, f"UPDATE {table} SET {aged} WHERE tenant_id = $1")
        for retention in (timedelta(), timedelta(days=30)):
            tenant.operator.tenant_settings(name).UpdateTenantSettings(UpdateTenantSettingsRequest(retention=retention))


def survivors(tenant):
    """Applies retention to everything, and returns the ids of the sessions and runs that are left."""
    client, marker = tenant.operator, uuid.uuid4().hex
    History(client).create(marker)
    record(client, marker)
    apply_retention(tenant)

    def left():
        runs = {each for (each,) in query(tenant, "SELECT run_id FROM trajectory.runs WHERE tenant_id = $1")}
        sessions = set(History(tenant.operator).listed())
        return marker not in sessions | runs and (sessions, runs)

    return eventually(left)


@contextmanager
def losing_events(tenant, containing):
    """Makes the trajectory service lose those of the tenant's events that have this word."""
    url, tenant_id = tenant.platform.status().postgres.url, f"'{tenant.name}'"
    matches = f"NEW.tenant_id = {tenant_id} AND position('{containing}' IN NEW.payload) > 0"
    sql(url, "CREATE FUNCTION trajectory.lose() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END'")
    try:
        when = f"BEFORE INSERT ON trajectory.outbox FOR EACH ROW WHEN ({matches})"
        sql(url, f"CREATE TRIGGER lose {when} EXECUTE FUNCTION trajectory.lose()")
        yield
    finally:
        sql(url, "DROP FUNCTION trajectory.lose CASCADE")


def record(client, run_id, session_id="", **fields):
    run = {"run_id": run_id, "session_id": session_id, "steps": [step("Said")], **fields}
    client.trajectory.RecordRuns(pb.RecordRunsRequest(runs=[run]))


def saved(client, name, *run_ids):
    client.create_regression_set(name)
    client.add_to_regression_set(name, run_ids)


def test_a_run_is_kept_with_all_that_it_needs_until_its_last_set_lets_go(tenant):
    author, operator = tenant.member(), tenant.operator
    history = History(author)
    for session_id in ("grandparent", "of-the-part", "unrelated"):
        history.create(session_id)
    history.append(user("Inherited"), to="grandparent")
    for fork, source in (("parent", "grandparent"), ("own", "parent"), ("sibling", "parent")):
        history.fork(fork, source)
    record(author, "kept", "own")
    record(author, "unsaved", "unrelated")
    author.add_feedback("kept", "helpful", False, comment="Wrong")
    for name in ("first", "second"):
        saved(operator, name, "kept")
    record(author, "kept.late", "of-the-part", root_run_id="kept")
    operator.remove_from_regression_set("first", "kept")

    assert survivors(tenant) == ({"own", "parent", "grandparent", "of-the-part"}, {"kept", "kept.late"})
    assert (history.texts("own"), next(author.list_feedback("kept")).comment) == (["Inherited"], "Wrong")
    operator.delete_regression_set("second")
    assert survivors(tenant) == (set(), set())


def test_a_member_cannot_keep_anything_past_retention_until_an_operator_allows_it(tenant):
    author = tenant.member()
    for name in ("allowed", "not-allowed"):
        History(author).create(name)
        record(author, name, name)
        saved(author, name, name)
    tenant.operator.exempt_regression_set("author/allowed")
    History(tenant.member("colleague")).create("of-a-colleague")
    record(author, "naming", "of-a-colleague")
    author.add_to_regression_set("allowed", "naming")

    assert survivors(tenant) == ({"allowed"}, {"allowed", "naming"})
    assert [each.run_count for each in author.list_regression_sets()] == [2, 0]
    tenant.operator.exempt_regression_set("author/allowed", exempt=False)
    assert survivors(tenant) == (set(), set())


def test_a_trace_keeps_every_conversation_that_its_spans_name(tenant):
    trace, token, suffixed = Trace(), tenant.token("admin", "operator"), with_suffix("second")
    history = History(tenant.member())
    for session_id, alias in (("first", ""), (suffixed, "app/second"), (with_suffix("third"), "app/third")):
        history.create(session_id, alias=alias)
    export(tenant, "traces", request(trace.chat(1, 0, {"session.id": "first"})), token)
    saved(tenant.operator, "traces", trace.id)
    export(tenant, "traces", request(trace.chat(2, 1, {"session.id": "second"})), token)
    assert survivors(tenant) == ({"first", suffixed}, {trace.id})


@pytest.mark.slow
def test_nothing_expires_until_every_hold_has_arrived(tenant):
    def sweep_now():
        query(tenant, "UPDATE session_history.work SET due_time = now() WHERE tenant_id = $1")
        tenant.operator.history.DeleteSession(DeleteSessionRequest(session_id=wakers.pop()))

    wakers = ["first-waker", "second-waker"]
    with losing_events(tenant, "colleague"):
        for name in ("author", "colleague"):
            History(tenant.member(name)).create(name)
            record(tenant.member(name), name, name)
        for name in ("unsaved", *wakers):
            History(tenant.member()).create(name)
        saved(tenant.operator, "set", "author", "colleague")
        apply_retention(tenant)
        eventually(lambda: query(tenant, "SELECT FROM session_history.retention_holds WHERE tenant_id = $1"))
        sweep_now()
        eventually(
            lambda: not query(tenant, "SELECT FROM session_history.work WHERE tenant_id = $1 AND due_time < now()")
        )
        assert {"author", "colleague", "unsaved"} <= set(History(tenant.operator).listed())
    query(tenant, "UPDATE session_history.hold_requests SET request_time = '2020-01-01' WHERE tenant_id = $1")
    sweep_now()
    eventually(lambda: set(History(tenant.operator).listed()) == {"author", "colleague"})


@pytest.mark.slow
def test_without_a_trajectory_service_retention_waits_for_no_holds(tmp_path, existing_servers):
    with Platform(tmp_path / "home", **existing_servers, WAKELINE_TRAJECTORY_DEPLOYED="false") as platform:
        platform.cli("up", "--detach", "--sandbox", check=True)
        with (
            SandboxClient(platform.status().sandbox.url) as sandbox,
            Tenant(platform, sandbox) as tenant,
            losing_events(tenant, ""),
        ):
            assert survivors(tenant) == (set(), set())


def test_what_is_deleted_leaves_its_sets(tenant):
    author = tenant.member()
    for name in ("deleted-run", "deleted-session", "kept"):
        History(author).create(f"{name}-talk")
        record(author, name, f"{name}-talk")
    saved(tenant.operator, "set", "deleted-run", "deleted-session", "kept")
    author.trajectory.DeleteRun(pb.DeleteRunRequest(run_id="deleted-run"))
    History(author).delete("deleted-session-talk")
    eventually(lambda: tenant.operator.get_regression_set("set").lost_run_count == 2)
    assert [run.run_id for run in tenant.operator.regression_set_runs("set", allow_lost=True)] == ["kept"]
    assert "trajectory.regression_set_runs" not in found(tenant, "deleted-")
    assert "erased" in Shell.of(tenant).fails(1, "sets add set deleted-session")


@pytest.mark.parametrize("erased", ["author", "curator"])
def test_erasing_the_owner_of_the_run_or_of_the_set_releases_the_run(tenant, tmp_path, erased):
    author, curator = tenant.member(), tenant.client(tenant.token("curator", "operator"))
    History(author).create("authors-talk")
    record(author, "authors-run", "authors-talk")
    saved(curator, "curators-set", "authors-run")
    Shell.of(tenant)("erase user", erased, "--yes", "--record", tmp_path / "erasures.jsonl")
    assert found(tenant, erased) == set()
    counts = [(each.run_count, each.lost_run_count) for each in tenant.operator.list_regression_sets()]
    assert (counts, survivors(tenant)) == ([(0, 1)] * (erased == "author"), (set(), set()))
