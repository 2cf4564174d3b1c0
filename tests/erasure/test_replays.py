"""A replay belongs to whoever asked for it, and every copy that it holds is erased with its source."""

import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta

import pytest

import wakeline
from tests.erasure.create_and_find_user_data import export, found, rows, settled
from tests.erasure.test_retention_holds import query, saved, survivors
from tests.support.cli_runner import Shell
from tests.support.entry_builders import History, user
from tests.support.launch_executions import Agents
from tests.support.replays import Replays, status
from tests.support.trace_builders import Trace, request
from tests.support.waiting import eventually
from wakeline.erasure.v1.service_pb2 import STAGE_CLOSED, STAGE_EMPTY, EraseRequest
from wakeline.runtime.v1.replay_pb2 import ListReplaysRequest
from wakeline.tenants.v1.service_pb2 import UpdateTenantSettingsRequest
from wakeline.trajectory.v1.service_pb2 import DeleteRunRequest
from wakeline_chassis.services import SERVICES
from wakeline_sandbox.client import Effect, Fault

PROFILE = "reviewer"


@pytest.fixture
def marker():
    """A word that is the source's owner, its session's id and its text."""
    return f"marker{uuid.uuid4().hex[:8]}"


@pytest.fixture
def replays(tenant):
    return Replays(tenant.operator)


@pytest.fixture
def erase(tenant, tmp_path):
    return lambda name: Shell.of(tenant)("erase user", name, "--yes", "--record", tmp_path / "erasures.jsonl")


def turn(tenant, name):
    """Returns the id of a user's run, whose session has an earlier entry that a replay's fork inherits."""
    client = tenant.member(name)
    History(client).create(name)
    History(client).append(user(f"Earlier, {name}."), to=name)
    agents = Agents(client)
    return agents.run(agents.launch(f"Now, {name}.", PROFILE, session_id=name).run_id).run_id


def traced(tenant, name, *others):
    """Returns the id of a trace that names the user, and whose replay has a copy of its messages."""
    trace, messages = Trace(), f'[{{"role": "user", "parts": [{{"type": "text", "content": "Traced, {name}."}}]}}]'
    spans = [trace.chat(1, 0, {"user.id": name, "gen_ai.input.messages": messages})]
    spans += [trace.span(2, 1, {"user.id": other}) for other in others]
    export(tenant, "traces", request(*spans), tenant.token("admin", "operator"))
    return trace.id


def recorded(tenant, replays, *run_ids):
    runs = replays.replay(*run_ids, profile=PROFILE)
    assert [status(run) for run in runs] == ["completed"] * len(run_ids), runs
    for run in runs:
        Agents(tenant.operator).run(run.run_id)
    return runs


def listed(replays):
    return [each.progress.total for each in replays.service.ListReplays(ListReplaysRequest()).replays]


def test_erasing_the_sources_owner_is_confirmed_only_once_no_copy_is_left(tenant, replays, marker, erase):
    sources = [turn(tenant, marker), traced(tenant, marker), traced(tenant, marker, "friend")]
    *copies, kept = recorded(tenant, replays, *sources, turn(tenant, "colleague"))
    (again,) = replays.replay(copies[0].run_id, profile=PROFILE)
    assert again.error.reason == "SOURCE_IS_REPLAY"
    settled(tenant)
    tenant.sandbox.inject(Fault("POST", "/chat/completions", Effect.HOLD))
    replays.create(*sources, profile=PROFILE, concurrency=1)
    tenant.sandbox.wait_until_held()

    erase(marker)

    assert found(tenant, marker, *sources) == set()
    tenant.sandbox.release()
    eventually(lambda: listed(replays) == [1])
    settled(tenant)
    assert found(tenant, marker, *sources, *(each.execution_id for each in copies)) == set()
    assert History(tenant.operator).texts(kept.session_id)[0] == "Earlier, colleague."


@pytest.mark.slow
@pytest.mark.parametrize(
    ("service", "others", "stalled"),
    [
        ("runtime", [], "'replay', replay_id FROM runtime.replays"),
        ("runtime", ["friend"], "'replay', replay_id FROM runtime.replays"),
        ("session-history", [], "'purge', replace(tree_id::text, '-', '') FROM session_history.sessions"),
    ],
    ids=["own trace", "shared trace", "entries"],
)
def test_an_erasure_waits_for_a_stalled_worker(tenant, replays, marker, erase, service, others, stalled):
    def advance(name):
        answer = tenant.operator.erasure(name).Erase(EraseRequest(erasure_id="e", user=marker, goal=STAGE_EMPTY))
        return (answer.stage == STAGE_EMPTY or answer.waiting_for) and answer

    recorded(tenant, replays, traced(tenant, marker, *others))
    work = f"{SERVICES[service].schema}.work"
    columns = "tenant_id, failures, traceparent, lease_id, lease_end_time, kind, subject"
    leased = "$1, 0, '', gen_random_uuid(), now() + interval '1 hour'"
    eventually(lambda: not query(tenant, f"SELECT FROM {work} WHERE tenant_id = $1"))
    query(tenant, f"INSERT INTO {work} ({columns}) SELECT {leased}, {stalled} WHERE tenant_id = $1")
    for name in ("trajectory", "runtime")[: 1 + (service != "runtime")]:
        eventually(lambda name=name: (answer := advance(name)) and answer.stage == STAGE_EMPTY)

    assert eventually(lambda: advance(service)).stage == STAGE_CLOSED
    assert "session_history.entries" in found(tenant, marker)
    query(tenant, f"UPDATE {work} SET lease_end_time = now() WHERE tenant_id = $1 AND lease_id IS NOT NULL")
    erase(marker)
    assert found(tenant, marker) == set()


def test_an_erasure_purges_the_users_replays_and_leaves_the_rest_of_the_queue(tenant, replays, marker):
    (copy,) = recorded(tenant, replays, traced(tenant, marker))
    columns = "tenant_id, failures, traceparent, lease_id, lease_end_time, kind, subject"
    stalled = "$1, 0, '', gen_random_uuid(), now() + interval '1 hour', 'purge', 'tenant'"
    query(tenant, f"INSERT INTO trajectory.work ({columns}) SELECT {stalled}")
    query(tenant, "INSERT INTO trajectory.purges VALUES ($1, 'expired', 3)")
    request = EraseRequest(erasure_id="e", user=marker, goal=STAGE_EMPTY)
    eventually(lambda: tenant.operator.erasure("trajectory").Erase(request).stage == STAGE_EMPTY)
    assert {place for place in found(tenant, copy.run_id) if place.startswith("trajectory.")} == {"trajectory.run_ids"}
    assert [each for (each,) in query(tenant, "SELECT run_id FROM trajectory.purges WHERE tenant_id = $1")] == [
        "expired"
    ]


def test_a_replay_that_has_lost_a_source_passes_no_threshold(tenant, replays, marker):
    kept, deleted = traced(tenant, marker), traced(tenant, marker)
    replay_id = replays.ended(replays.create(kept, deleted, profile=PROFILE)).replay_id
    assert tenant.operator.compare_replay(replay_id).failures("diverged") == []
    tenant.operator.trajectory.DeleteRun(DeleteRunRequest(run_id=deleted))
    eventually(lambda: listed(replays) == [1])
    comparison = tenant.operator.compare_replay(replay_id)
    assert comparison.failures("diverged") == ["uncompared: 1 of 2 runs were not compared."]
    assert comparison.failures("diverged", "uncompared>50%") == []
    assert "1 deleted" in Shell.of(tenant)("replays show", replay_id)


@pytest.mark.parametrize("how", ["deleted", pytest.param("expired", marks=pytest.mark.slow), "session deleted"])
def test_a_replay_goes_with_its_source(tenant, replays, marker, how):
    source = turn(tenant, marker)
    (copy,) = recorded(tenant, replays, source)
    if how == "deleted":
        tenant.operator.trajectory.DeleteRun(DeleteRunRequest(run_id=source))
    elif how == "expired":
        aged = "create_time = '2020-01-01', update_time = '2020-01-01'"
        query(tenant, f"UPDATE trajectory.runs SET {aged} WHERE tenant_id = $1 AND run_id = '{source}'")
        retention = UpdateTenantSettingsRequest(retention=timedelta(days=30))
        tenant.operator.tenant_settings("trajectory").UpdateTenantSettings(retention)
    else:
        History(tenant.operator).delete(marker)
        eventually(lambda: not found(tenant, f"Earlier, {marker}", f"Now, {marker}"))
    # The ids stay only so that nothing can use them again.
    eventually(lambda: found(tenant, copy.run_id, copy.execution_id) <= {"trajectory.run_ids"})
    assert listed(replays) == []
    with pytest.raises(wakeline.NotFound):
        History(tenant.operator).get(copy.session_id)


@pytest.mark.slow
@pytest.mark.parametrize("how", ["erased", "deleted"])
def test_a_saved_review_outlasts_retention_and_its_replay_goes_with_it(tenant, replays, marker, erase, how):
    account = tenant.sandbox.account(marker)
    tenant.connect().link(account, marker)
    tenant.sandbox.set_permission(tenant.installation_id, account.login, "write")
    source = tenant.run(tenant.completed(tenant.open(author=account)))
    saved(tenant.operator, "reviews", source.run_id)
    assert survivors(tenant) == ({source.session_id}, {source.run_id})
    (copy,) = recorded(tenant, replays, source.run_id)
    assert tenant.operator.explain.run(copy.run_id).review.assessment.findings
    finding = tenant.operator.explain.run(source.run_id).review.assessment.findings[0].body[:40]
    assert "github_publisher.replays" in found(tenant, finding)
    if how == "erased":
        erase(marker)
        assert found(tenant, marker, finding, source.run_id) == set()
    else:
        tenant.operator.trajectory.DeleteRun(DeleteRunRequest(run_id=source.run_id))
        eventually(lambda: "github_publisher.replays" not in found(tenant, finding) and listed(replays) == [])


@pytest.mark.slow
def test_a_saved_run_can_be_replayed_after_retention_has_taken_its_earlier_replay(tenant, replays, marker):
    source = turn(tenant, marker)
    saved(tenant.operator, "saved", source)
    recorded(tenant, replays, source)
    assert survivors(tenant) == ({marker}, {source})
    eventually(lambda: listed(replays) == [])
    (copy,) = recorded(tenant, replays, source)
    assert {f"Earlier, {marker}.", f"Now, {marker}."} <= set(History(tenant.operator).texts(copy.session_id))


def test_a_replays_session_cannot_be_made_to_outlive_its_source(tenant, replays, marker):
    (copy,), history = recorded(tenant, replays, traced(tenant, marker)), History(tenant.operator)
    with pytest.raises(wakeline.FailedPrecondition, match="Fork the source"):
        history.fork("copy", copy.session_id)
    with pytest.raises(wakeline.InvalidArgument, match="must keep"):
        history.update("labels", session_id=copy.session_id)


@pytest.mark.slow
def test_erasing_the_asker_removes_their_replays_and_sets_and_not_the_source(tenant, marker, erase):
    asker, source = tenant.client(tenant.token(marker, "operator")), turn(tenant, "colleague")
    saved(asker, "saved", source)
    (copy,) = recorded(tenant, Replays(asker), source)
    erase(marker)
    assert found(tenant, marker, copy.run_id, copy.execution_id) == set()
    assert History(tenant.operator).texts("colleague")[0] == "Earlier, colleague."


@pytest.mark.slow
def test_replays_that_are_created_during_an_erasure_leave_no_copy(tenant, replays, marker, erase):
    sources = [turn(tenant, marker), traced(tenant, marker)]

    def create_until_refused():
        with suppress(wakeline.NotFound):
            while True:
                with suppress(wakeline.ResourceExhausted):
                    replays.create(*sources, profile=PROFILE)

    with ThreadPoolExecutor(2) as threads:
        creating = [threads.submit(create_until_refused) for _ in range(2)]
        eventually(lambda: len(rows(tenant)["runtime.executions"]) > 1)
        erase(marker)
        assert found(tenant, f"Earlier, {marker}", f"Now, {marker}", f"Traced, {marker}") == set()
        for each in creating:
            each.result()
    eventually(lambda: listed(replays) == [])
    settled(tenant)
    assert found(tenant, marker, *sources) == set()
