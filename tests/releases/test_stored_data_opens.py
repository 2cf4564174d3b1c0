"""What each release stored opens in this one. A release's tests share one platform, and run in order."""

import json
from types import SimpleNamespace

import aio_pika
import httpx
import pytest

from tests.releases import dump_and_load_schemas
from tests.releases.old_client import OldClient
from tests.releases.release_folder import INTERRUPTED, PROJECT, SETTLED, every_release, version_of
from tests.support.entry_builders import History, user
from tests.support.launch_executions import Agents, status
from tests.support.postgres_and_rabbitmq import run_apart
from tests.support.sql import sql
from tests.support.tenant import CONNECTION, Tenant
from tests.support.waiting import eventually
from tests.trajectory.run_builders import step
from wakeline.history.v1.service_pb2 import ListEarlierHeadsRequest
from wakeline.publisher.v1 import admin_pb2 as admin
from wakeline.publisher.v1.service_pb2 import ListTasksRequest
from wakeline.runtime.v1.service_pb2 import GetExecutionRequest, ListExecutionsRequest
from wakeline.trajectory.v1.service_pb2 import GetRunRequest, RecomputeRunsRequest, RecordRunsRequest
from wakeline.type.v1.termination_pb2 import TERMINATION_COMPLETED, TERMINATION_STOPPED
from wakeline_chassis.database.migrate import migrate
from wakeline_chassis.database.provision import provision
from wakeline_chassis.events.broker import queue_name
from wakeline_chassis.services import SERVICES
from wakeline_cli.local.credentials import Credentials
from wakeline_cli.local.home import Home
from wakeline_sandbox.client import SandboxClient

# docs/compatibility.md lets another release render a session otherwise.
RENDERED = {"RenderContext": ("json", "notes"), "ReadModelRequest": ("json", "exact")}


async def drop_queues(url):
    async with await aio_pika.connect(url) as connection:
        channel = await connection.channel()
        for name in SERVICES:
            await channel.queue_delete(queue_name(name))


def restore(release, platform, url, rabbitmq_url):
    """Steps 2 to 5 of docs/backup-and-erasure.md, with psql, because pg_restore reads no plain text."""
    credentials, dumps = Credentials(Home(platform.home)), release.dumps()
    owners = {
        f"WAKELINE_{service.schema.upper()}_OWNER_DATABASE_URL": run_apart(
            credentials.database_roles(url, service)
        ).owner
        for service in SERVICES.values()
    }
    replace = [f"DROP SCHEMA IF EXISTS {', '.join(dumps)} CASCADE;", *dumps.values(), "ANALYZE;"]
    dump_and_load_schemas.load(url, "\n".join([*replace, release.clock.read_text()]))
    run_apart(drop_queues(rabbitmq_url))
    platform.cli("migrate", env=owners, check=True)


@pytest.fixture(scope="module", params=every_release(), ids=str)
def past(request, servers, tmp_path_factory):
    release, broker = request.param, servers.spare_rabbitmq_url
    url = servers.create_database(release.database)
    with release.platform(tmp_path_factory.mktemp("release"), url, broker) as platform:
        restore(release, platform, url, broker)
        platform.cli("up", "--detach", "--sandbox", check=True)
        with (
            SandboxClient(platform.status().sandbox.url) as sandbox,
            Tenant(platform, sandbox, SETTLED) as settled,
            Tenant(platform, sandbox, INTERRUPTED) as interrupted,
            OldClient(platform, release.descriptors.read_bytes()) as client,
        ):
            yield SimpleNamespace(
                release=release, url=url, platform=platform, client=client, settled=settled, interrupted=interrupted
            )
    # The next platform on this vhost would take what is left in them.
    run_apart(drop_queues(broker))


def without(fields, answer):
    if not fields or "refusal" in answer:
        return answer
    return [{name: value for name, value in message.items() if name not in fields} for message in answer]


def assert_same_answers(past, name):
    calls = past.release.recorded(name)
    unpromised = {} if str(past.release) == version_of(PROJECT) else RENDERED
    assert calls
    for call in calls:
        now, then = (without(unpromised.get(call["rpc"]), each) for each in (past.client.answer(call), call["answer"]))
        assert now == then, f"{call['rpc']} {json.dumps(call['request'])}"


def test_every_recorded_answer_comes_back(past):
    assert_same_answers(past, "reads")


def test_the_recording_covers_every_read_and_the_dump_every_table(past):
    assert past.client.unasked(past.release.recorded("reads")) == set()
    assert dump_and_load_schemas.unexplained_empty_tables("".join(past.release.dumps().values())) == []


def test_a_repeated_write_gets_its_first_result_and_changes_nothing(past):
    assert_same_answers(past, "writes")
    assert_same_answers(past, "reads")


def test_recomputing_changes_no_figure_that_was_right(past):
    answer = past.settled.operator.trajectory.RecomputeRuns(RecomputeRunsRequest())
    assert (answer.examined > 0, answer.changed, answer.last_run_id) == (True, 0, "")
    assert_same_answers(past, "reads")


def test_the_migrated_schemas_are_those_of_a_new_platform(past, servers):
    advice = "A migration was edited. Before its release, run `make dump`. After it, add another migration instead."
    old, new = past.release.database, f"new_{past.release.database}"
    url = servers.create_database(new)
    for service in SERVICES.values():
        run_apart(migrate(run_apart(provision(url, service.schema, str)).owner, service))
        migrated = dump_and_load_schemas.dump(past.url, service.schema, "--schema-only")
        fresh = dump_and_load_schemas.dump(url, service.schema, "--schema-only").replace(new, old)
        assert migrated.splitlines() == fresh.splitlines(), advice


def test_unsent_events_and_undone_work_are_acted_on(past):
    rpc = past.interrupted.operator

    def execution(execution_id):
        return rpc.runtime.GetExecution(GetExecutionRequest(execution_id=execution_id)).execution

    def task(name):
        (found,) = [
            each for each in rpc.publisher.ListTasks(ListTasksRequest()).tasks if each.repository.endswith(name)
        ]
        return found

    eventually(lambda: rpc.trajectory.GetRun(GetRunRequest(run_id="of-the-doomed")).run.erased)
    assert Agents(rpc).run(execution("stopped").run_ids[0]).termination == TERMINATION_STOPPED
    assert Agents(rpc).run(execution("waiting").run_ids[1]).termination == TERMINATION_COMPLETED
    eventually(lambda: status(execution("forgotten")) == "completed")
    eventually(lambda: task("abandoned").reason == "attachment_expired")
    of_task = ListExecutionsRequest(task_id=task("requested").task_id)
    (launched,) = eventually(lambda: rpc.runtime.ListExecutions(of_task).executions)
    # Its GitHub is gone, so it would only retry, and hold up the platform's stop.
    Agents(rpc).stop(launched, grace_period={})
    # No call can see these.
    work = "(SELECT * FROM session_history.work WHERE (kind, subject) <> ('titles', 'second')) AS work"
    for table in (work, "trajectory.purges", "trajectory.outbox"):
        eventually(lambda table=table: not sql(past.url, f"SELECT FROM {table} WHERE tenant_id = $1", INTERRUPTED))


def test_publications_stored_before_redaction_are_redacted_now_and_once_more_later(past):
    scheduled = "SELECT subject FROM github_publisher.work WHERE kind = 'redaction' AND tenant_id = $1"
    later = ["second:"] if str(past.release) == "0.1.0" else []
    eventually(lambda: [row["subject"] for row in sql(past.url, scheduled, SETTLED)] == later)


def test_stored_text_is_indexed_in_the_background(past):
    member, text = past.settled.member(), History(past.settled.member()).texts("rewound")[0]
    queued = "SELECT FROM session_history.search_queue UNION ALL SELECT FROM trajectory.search_queue"
    eventually(lambda: not sql(past.url, queued))
    assert "rewound" in {result.session_id for result in member.search(text, only="sessions")}
    assert any(result.step_id for result in past.settled.operator.search("the", only="runs"))


def test_stored_sessions_get_a_title_and_are_found_by_name_and_activity(past):
    history = History(past.settled.member())
    eventually(
        lambda: not sql(past.url, "SELECT FROM session_history.work WHERE (kind, subject) = ('titles', 'first')")
    )
    assert sorted(history.listed(order="SESSION_ORDER_LAST_ACTIVE")) == sorted(history.listed())
    assert history.listed(query="rewound") == ["rewound"]
    unnamed = [each for each in history.client.sessions() if each.preview.text and not each.name]
    assert any(each.title != each.automatic_name for each in unnamed)


def test_sealed_credentials_still_open(past):
    endpoint = f"{past.platform.status().services['github-publisher'].http}/webhooks/github"
    (webhook,) = past.release.recorded("webhooks")
    altered = webhook | {"content": webhook["content"] + " "}
    assert [httpx.post(endpoint, **each, trust_env=False).status_code for each in (altered, webhook)] == [401, 202]
    assert past.settled.operator.github_admin.ResealCredentials(admin.ResealCredentialsRequest()).connections == 1


def test_old_sessions_can_be_appended_to_and_forked(past):
    history = History(past.settled.member())
    before = history.texts("rewound")
    history.fork("later", "rewound")
    for session_id in ("rewound", "later"):
        history.append(user(f"To {session_id}."), to=session_id)
    for session_id in ("rewound", "later"):
        assert history.texts(session_id) == [*before, f"To {session_id}."]


def test_an_old_rewind_can_be_found_and_undone(past):
    history = History(past.settled.member())
    (earlier,) = history.stub.ListEarlierHeads(ListEarlierHeadsRequest(session_id="rewound")).heads
    history.rewind("rewound", checkpoint_id=earlier.checkpoint_id)
    assert len(history.texts("rewound")) == earlier.head_position


def test_an_old_run_takes_another_step(past):
    rpc, request = past.settled.member().trajectory, GetRunRequest(run_id="unfinished")
    before = rpc.GetRun(request).run.step_count
    rpc.RecordRuns(RecordRunsRequest(runs=[{"run_id": request.run_id, "steps": [step("later")]}]))
    assert rpc.GetRun(request).run.step_count == before + 1


def test_an_idle_execution_resumes(past):
    agents = Agents(past.settled.member())
    idle = agents.get(SimpleNamespace(execution_id="idle"))
    before = agents.transcript(idle)
    assert agents.client.answer("idle") == idle.last_answer == before[-1][1]
    assert agents.run(agents.resume(idle, "And now?")).termination == TERMINATION_COMPLETED
    *kept, (last_kind, _) = agents.transcript(idle)
    assert (kept, last_kind) == ([*before, ("user", "And now?")], "assistant")


def test_an_old_connection_can_be_moved_to_todays_github(past):
    rpc, today = past.settled.operator.github_admin, past.settled.connection_request()
    old = rpc.GetConnection(admin.GetConnectionRequest(connection_id=CONNECTION)).connection
    assert old.settings.api_url != today.settings.api_url
    moved = admin.UpdateConnectionRequest(
        connection_id=CONNECTION, etag=old.etag, settings=today.settings, credentials=today.credentials
    )
    rpc.UpdateConnection(moved)
    created = past.settled.sandbox.create_repository("later", installation_id=today.settings.installation_id)
    listed = rpc.ListRepositories(admin.ListRepositoriesRequest(connection_id=CONNECTION)).repositories
    assert [each.repository_id for each in listed] == [created]
