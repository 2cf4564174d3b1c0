"""`wakeline erase`, against everything that a user can leave behind."""

import json
from datetime import UTC, datetime

import pytest

import wakeline
from tests.erasure.create_and_find_user_data import Person, folder, found, rows, send, settled, step
from tests.releases.dump_and_load_schemas import WITHOUT_SEARCH
from tests.support.cli_runner import Shell
from tests.support.sql import sql
from tests.support.tenant import Tenant
from tests.support.waiting import eventually
from wakeline.erasure.v1 import service_pb2 as pb
from wakeline.history.v1.service_pb2 import CreateSessionRequest, DeleteSessionRequest
from wakeline.publisher.v1.events_pb2 import TaskRequested
from wakeline.runtime.v1.events_pb2 import RunRecorded
from wakeline.runtime.v1.service_pb2 import LaunchRequest, ListExecutionsRequest, ResumeRequest
from wakeline.trajectory.v1.service_pb2 import ListRunsRequest
from wakeline_chassis.services import SERVICES
from wakeline_sandbox.client import Effect, Fault

# What is the tenant's, and changes with every user.
TOTALS = ("inbox", "erasures", "spending", "request_options", "search_buckets", "run_chunks", "daily_spend")
# Rows pass through these in a moment. The chassis's own tests fill an outbox.
FLEETING = ("outbox", "work", "purges", "search_queue", "changed_runs", "hold_requests", "retention_holds")
# Spending is counted only under a budget.
UNUSED = {"runtime.spending"} | set(WITHOUT_SEARCH)


@pytest.fixture
def record(tmp_path):
    return tmp_path / "erasures.jsonl"


@pytest.fixture
def erase(tenant, record):
    return lambda *what: Shell.of(tenant).json("erase", *what, "--yes", "--record", record)


def lasting(tables):
    return {
        name: held
        for name, held in tables.items()
        if not name.startswith("github_publisher.") and not name.endswith((*TOTALS, "work"))
    }


def objects(tenant, pull):
    published = tenant.sandbox.published(pull)
    return len(published.reviews), len(published.comments), [check.conclusion for check in published.checks]


def test_a_user_and_then_the_tenant_leave_nothing_behind(tenant, platform, shared_sandbox, erase):
    stranger = tenant.enter_context(Tenant(platform, shared_sandbox))
    leaver = Person(tenant, "leaver")
    # They also did an operator's work.
    tenant.client(tenant.token(leaver.name, "operator")).github_admin.CreateConnection(tenant.connection_request())
    stranger.member(leaver.name).history.CreateSession(CreateSessionRequest(session_id=leaver.name))
    Shell.of(tenant)("tenants set --calls-per-second 1999")
    colleague = Person(tenant, "colleague").plant()
    before, readable, strangers = settled(tenant), colleague.reads(), rows(stranger)

    leaver.plant()
    task = tenant.completed(leaver.pull)
    approval = "INSERT INTO github_publisher.approvals VALUES ($1, 'asked', $2, '', '', $3, '', now(), 2, '')"
    sql(platform.status().postgres.url, approval, tenant.name, task.task_id, leaver.name.encode())
    shared_sandbox.inject(Fault("POST", "/chat/completions", Effect.HOLD, times=2))
    for input_id in ("under way", "waiting"):
        leaver.client.runtime.Resume(ResumeRequest(execution_id=leaver.name, input_id=input_id, prompt=leaver.name))
    leaver.generated.append(eventually(lambda: leaver.request_review().run_id))
    shared_sandbox.wait_until_held(2)
    empty = {name for name, held in rows(tenant).items() if not held and not name.endswith((*FLEETING, "erasures"))}
    assert empty <= UNUSED, "plant something in a new table, so that this test can find it"
    assert sum(place.endswith("draft.txt") for place in found(tenant, leaver.name)) == 2

    erased = erase("user", leaver.name)
    assert (set(erased["rows"]), all(erased["rows"].values())) == (set(SERVICES), True)
    assert found(tenant, leaver.name, *leaver.generated) == set()
    shared_sandbox.release()
    # The review that was under way is closed, and the one that was published stands.
    eventually(lambda: len(objects(tenant, leaver.pull)[2]) == 2)
    assert objects(tenant, leaver.pull) == (1, 1, ["failure", "action_required"])
    assert lasting(settled(tenant)) == lasting(before)
    assert found(tenant, leaver.name, *leaver.generated) == set()
    assert (leaver.reads(), colleague.reads()) == ([], readable)
    assert sum(place.endswith("draft.txt") for place in found(tenant, colleague.name)) == 2

    # No webhook for that head brings the review back, or makes a second one.
    assert shared_sandbox.redeliver(leaver.pull.delivery_id) == 202
    tenant.link(leaver.account, "returned")
    shared_sandbox.close_issue(leaver.pull)
    assert list(tenant.delivery(shared_sandbox.reopen(leaver.pull)).task_ids) == [task.task_id]
    assert lasting(settled(tenant)) == lasting(before)

    erase("tenant", tenant.name)
    assert {name.partition(".")[2] for name, held in rows(tenant).items() if held} == {"erasures"}
    assert not folder(tenant).exists()
    assert shared_sandbox.redeliver(colleague.pull.delivery_id) == 401
    assert rows(stranger) == strangers

    # The tenant returns, with the same installation, and GitHub sends an old webhook again.
    tenant.connect().link(colleague.account, colleague.name)
    shared_sandbox.redeliver(colleague.pull.delivery_id)
    tenant.completed(colleague.pull)
    assert objects(tenant, colleague.pull) == (1, 1, ["failure"])


def test_a_tenant_is_not_erased_while_github_may_hide_its_write(tenant, erase):
    tenant.sandbox.inject(Fault("POST", "/reviews$", Effect.STORE_THEN_HOLD, hide_for=6))
    pull = tenant.connect().open()
    tenant.sandbox.wait_until_held()
    erase("tenant", tenant.name)
    tenant.sandbox.release()
    tenant.connect().sandbox.redeliver(pull.delivery_id)
    tenant.completed(pull)
    assert objects(tenant, pull) == (1, 1, ["failure"])


def test_a_waiting_webhook_and_a_reply_in_a_colleagues_review_are_erased(tenant, erase):
    leaver, sandbox = Person(tenant, "leaver"), tenant.sandbox
    pull = tenant.connect().open()
    tenant.run(tenant.completed(pull))
    tenant.link(leaver.account, leaver.name)
    sandbox.set_permission(tenant.installation_id, leaver.account.login, "write")
    sandbox.inject(Fault("POST", "/chat/completions", Effect.HOLD))
    finding = sandbox.published(pull).reviews[0].comments[0]
    for _ in ("answered", "waiting"):
        sandbox.reply(pull, finding.id, f"{leaver.name} disagrees.", leaver.account.login, deliver=True)
        sandbox.wait_until_held()
    assert {"github_publisher.tasks", "github_publisher.deliveries"} <= found(tenant, f"{leaver.name} disagrees.")
    erase("user", leaver.name)
    assert [place for place in found(tenant, leaver.name) if place.startswith("github_publisher.")] == []
    assert (tenant.task(pull).owner, tenant.task(pull).reason) == ("author", "erased")


def test_a_late_event_is_dropped_and_a_returning_user_is_served(tenant, record, erase):
    earlier, shell = datetime.now(UTC), Shell.of(tenant)
    erase("user", "author")
    send(tenant, RunRecorded(run={"run_id": "late", "owner": "author", "steps": [step("secret")]}), earlier)
    send(tenant, RunRecorded(run={"owner": "author", "steps": [step("secret")]}), earlier)
    send(tenant, TaskRequested(task_id="late", owner="author", agent_profile="reviewer", prompt="secret"), earlier)
    send(tenant, RunRecorded(run={"run_id": "colleagues", "owner": "colleague"}), earlier)
    send(tenant, RunRecorded(run={"run_id": "new", "owner": "author"}))
    send(tenant, TaskRequested(task_id="new", owner="author", agent_profile="reviewer", prompt="Again."))
    eventually(lambda: tenant.operator.runtime.ListExecutions(ListExecutionsRequest(task_id="new")).executions)

    def both_arrived():
        return {"colleagues", "new"} <= {
            run.run_id for run in tenant.operator.trajectory.ListRuns(ListRunsRequest()).runs
        }

    eventually(both_arrived)
    settled(tenant)
    assert found(tenant, "secret") == set()
    assert shell.json("erase again --record", record) == {"erasures": []}
    assert both_arrived()


def test_an_interrupted_erasure_keeps_the_user_out_until_it_is_run_again(tenant, erase):
    closing = pb.EraseRequest(erasure_id="interrupted", user="author", goal=pb.STAGE_CLOSED)
    tenant.operator.erasure("session-history").Erase(closing)
    with pytest.raises(wakeline.FailedPrecondition) as refusal:
        tenant.member().history.CreateSession(CreateSessionRequest(session_id="s"))
    assert refusal.value.reason == "ERASURE_UNDER_WAY"
    tenant.member("colleague").history.CreateSession(CreateSessionRequest(session_id="other"))
    erase("user", "author")
    tenant.member().history.CreateSession(CreateSessionRequest(session_id="s"))


def test_the_command_erases_nothing_by_mistake(tenant, record, tmp_path):
    tenant.member().history.CreateSession(CreateSessionRequest(session_id="kept"))
    shell, before = Shell.of(tenant), rows(tenant)
    assert "--yes" in shell.fails(2, "erase user author --record", record)
    assert "not other" in shell.fails(5, "erase user author --tenant other --yes --record", record)
    assert "not other" in shell.fails(5, "erase tenant other --yes --record", record)
    Shell.of(tenant, "author", "member").fails(5, "erase user author --yes --record", record)
    shell.fails(2, "erase user author --yes --record", tmp_path)
    shell.fails(2, "erase again --yes --record", record)
    here = tenant.operator.erasure("runtime").Erase(pb.EraseRequest(erasure_id="e", user="author")).platform
    line = {"platform": here, "tenant": tenant.name, "erasure_id": "e", "time": "2026-03-01"}
    record.write_text(f"\n{json.dumps(line)}\n")
    assert "line 2" in shell.fails(2, "erase again --yes --record", record)
    record.write_text(json.dumps(line | {"tenant": "other", "user": "author"}))
    assert "platform token" in shell.fails(5, "erase again --yes --record", record)
    record.write_text(staging := json.dumps(line | {"platform": "staging", "user": "author"}))
    for command in ("erase again", "erase user author"):
        assert f"the platform staging, and this is {here}" in shell.fails(2, f"{command} --yes --record", record)
    assert (rows(tenant), record.read_text()) == (before, staging)

    record.write_bytes(f"\ufeff\r\n{json.dumps(line | {'user': 'author'})}\r\n\r\n".encode())
    platform = Shell(tenant.platform, tenant.platform.token(role="platform"))
    assert "1 applied again" in platform("erase again --yes --record", record)
    assert found(tenant, "kept") == set()


def test_a_service_is_left_out_only_if_it_is_said_not_to_be_deployed(tenant, record):
    shell, services = Shell.of(tenant), tenant.platform.status().services
    three = {each.address_variable: services[name].grpc for name, each in SERVICES.items() if name != "runtime"}
    for command in ("erase user author", "erase tenant " + tenant.name, "erase again"):
        assert "WAKELINE_RUNTIME_ADDRESS" in shell.fails(2, f"{command} --yes --record", record, **three)
    command = "erase user author --yes --not-deployed runtime --record"
    assert "has an address" in shell.fails(2, command, record)
    assert "no default record" in shell.fails(2, command.removesuffix(" --record"), **three)
    assert not record.exists()
    erased = shell.json(command, record, **three)
    assert (set(erased["rows"]), erased["not_deployed"]) == (set(SERVICES) - {"runtime"}, ["runtime"])


def test_a_parked_event_loses_its_text_with_its_session(tenant):
    task = tenant.task(tenant.connect(agent_profile="").open())
    launched = tenant.operator.runtime.Launch(
        LaunchRequest(execution_id="e", profile="reviewer", task_id=task.task_id, base={"end_when_idle": True})
    )
    tenant.execution(task)

    def park(session_id, task_id, text):
        def count():
            return sum(len(held) for name, held in rows(tenant).items() if name.endswith("parked_events"))

        expected = count() + 2
        send(tenant, RunRecorded(run={"owner": "author", "session_id": session_id, "steps": [step(text)]}))
        send(tenant, TaskRequested(task_id=task_id, owner="author", agent_profile="not a name", prompt=text))
        eventually(lambda: count() == expected)

    park(launched.session_id, task.task_id, "parked before")
    park("another", "another", "of another session")
    assert len(found(tenant, "parked before")) == 2
    tenant.member().history.DeleteSession(DeleteSessionRequest(session_id=launched.session_id))
    eventually(lambda: not found(tenant, "parked before"))
    park(launched.session_id, task.task_id, "parked after")
    assert (len(found(tenant, "parked after")), len(found(tenant, "of another session"))) == (0, 2)
