"""The commands of docs/backup-and-erasure.md, on a platform of its own. The tests run in order."""

import os
import re
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from tests.erasure.create_and_find_user_data import Person, found, open_pull, rows, settled
from tests.support.cli_runner import Shell
from tests.support.launch_executions import Agents, paused, runtime_process, status
from tests.support.local_platform import Platform
from tests.support.sql import sql
from tests.support.tenant import Tenant
from tests.support.waiting import eventually
from wakeline.history.v1.service_pb2 import CreateSessionRequest
from wakeline.publisher.v1 import task_pb2
from wakeline.runtime.v1.service_pb2 import ListExecutionsRequest
from wakeline_chassis.services import SERVICES
from wakeline_cli.host.processes import Process
from wakeline_sandbox.client import Effect, Fault, SandboxClient

pytestmark = pytest.mark.slow

PAGE = (Path(__file__).parents[2] / "docs" / "backup-and-erasure.md").read_text()
VARIABLES, BACK_UP, RESTORE, *_ = re.findall(r"^```sh\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)
MODEL = ("POST", "/chat/completions", Effect.HOLD)

STUCK = """
    SELECT task_id FROM github_publisher.tasks WHERE status IN (1, 2, 3)
    UNION ALL SELECT publication_id FROM github_publisher.publications WHERE status = 1 AND next_attempt_time <= now()
    UNION ALL SELECT delivery_id FROM github_publisher.deliveries WHERE status = 1
    UNION ALL SELECT execution_id FROM runtime.executions WHERE status IN (1, 2, 3)
    UNION ALL SELECT event_id FROM github_publisher.outbox UNION ALL SELECT event_id FROM runtime.outbox
    UNION ALL SELECT subject FROM github_publisher.work WHERE failures > 0 OR lease_id IS NOT NULL
    UNION ALL SELECT subject FROM runtime.work WHERE failures > 0 OR lease_id IS NOT NULL
"""


class Operator:
    def __init__(self, platform, folder):
        self.platform, self.folder, self.url = platform, folder, platform.status().postgres.url
        server = sql(self.url, "SELECT setting FROM pg_config WHERE name = 'BINDIR'")[0][0]
        self._env = {"PATH": f"{server}:{os.defpath}", "WAKELINE_POSTGRES_URL": self.url}

    def run(self, commands, dump, service=None, **variables):
        chosen = f"DUMP={dump}\n" + (f"SCHEMAS={SERVICES[service].schema}\n" if service else "")
        script = ["bash", "-c", VARIABLES + chosen + commands]
        return subprocess.run(script, env=self._env | variables, cwd=self.folder, capture_output=True, text=True)

    def do(self, commands, dump, service=None):
        done = self.run(commands, dump, service)
        assert done.returncode == 0, done.stderr

    @contextmanager
    def stopped(self, *services):
        """The supervisor is held, so that it starts them again only afterwards."""
        parts = self.platform.status().services
        old = {name: parts[name].pid for name in services}
        processes = [Process.of(pid) for pid in old.values()]
        with paused(psutil.Process(old[services[0]]).parent()):
            for process in processes:
                process.send(signal.SIGTERM)
            eventually(lambda: not any(process.alive for process in processes))
            yield
        eventually(lambda: all(self.platform.status().services[name].pid != pid for name, pid in old.items()))
        self.platform.wait_until_healthy()

    def let_minutes_pass(self):
        sql(self.url, "UPDATE github_publisher.work SET due_time = now() WHERE kind = 'reminder'")

    def expire_token(self, run_id):
        sql(self.url, "UPDATE github_publisher.attachments SET expire_time = now() WHERE run_id = $1", run_id)
        sql(self.url, "UPDATE github_publisher.work SET due_time = now() WHERE subject = $1", run_id)

    def wait_until_nothing_is_stuck(self):
        def is_done():
            assert sql(self.url, STUCK) == []
            return True

        eventually(is_done, timeout=90)


@pytest.fixture(scope="module")
def past(servers, tmp_path_factory):
    """Backups that find one review done, three at different points, and one not begun. Then all are published."""
    folder = tmp_path_factory.mktemp("backups")
    with Platform(
        folder / "home",
        WAKELINE_POSTGRES_URL=servers.create_database("restored"),
        WAKELINE_RABBITMQ_URL=servers.spare_rabbitmq_url,
        WAKELINE_LEASE_SECONDS="15",
        WAKELINE_GITHUB_TIMEOUT_SECONDS="60",
        WAKELINE_WRITE_INTERVAL_SECONDS="0",
    ) as platform:
        platform.cli("up", "--detach", "--sandbox", check=True)
        with SandboxClient(platform.status().sandbox.url) as sandbox, Tenant(platform, sandbox).connect() as tenant:
            operator, agents = Operator(platform, folder), Agents(tenant.member("talker"))
            reader, leaver = Person(tenant, "reader").plant(), Person(tenant, "leaver")
            leaver.client.history.CreateSession(CreateSessionRequest(session_id=leaver.name))
            chat = agents.launch(profile="reviewer")
            agents.idle(chat)
            settled(tenant)
            readable, pulls = reader.reads(), {"done": reader.pull}

            sandbox.inject(Fault(*MODEL, skip=1))
            pulls["in mid-turn"] = open_pull(tenant)
            sandbox.wait_until_held(1)
            eventually(lambda: sandbox.published(pulls["in mid-turn"]).checks)
            sandbox.inject(Fault("POST", "/reviews$", Effect.STORE_THEN_HOLD))
            pulls["in mid-publication"] = open_pull(tenant)
            sandbox.wait_until_held(2)
            operator.do(BACK_UP, "earlier", "session-history")
            sandbox.inject(Fault(*MODEL))
            agents.resume(chat, "And then?")
            sandbox.wait_until_held(3)
            with paused(runtime_process(platform)):
                pulls["in the broker"] = open_pull(tenant)
                tenant.task(pulls["in the broker"])
                eventually(lambda: not rows(tenant)["github_publisher.outbox"])
                for service in (None, "github-publisher", "runtime"):
                    operator.do(BACK_UP, service or "all", service)

            sandbox.release()
            pulls["not begun"] = open_pull(tenant)
            for pull in pulls.values():
                tenant.run(tenant.completed(pull))
            operator.wait_until_nothing_is_stuck()
            Shell.of(tenant)("erase user --yes", leaver.name)
            published = {name: sandbox.published(pull) for name, pull in pulls.items()}
            assert {(len(p.reviews), len(p.comments), len(p.checks)) for p in published.values()} == {(1, 1, 1)}
            yield SimpleNamespace(
                platform=platform,
                sandbox=sandbox,
                tenant=tenant,
                operator=operator,
                agents=agents,
                reader=reader,
                leaver=leaver,
                chat=chat,
                readable=readable,
                pulls=pulls,
                published=published,
            )


def assert_github_is_as_it_was(past):
    assert {name: past.sandbox.published(pull) for name, pull in past.pulls.items()} == past.published


def redeliver(past):
    assert {past.sandbox.redeliver(pull.delivery_id) for pull in past.pulls.values()} == {202}


def test_a_role_that_would_dump_no_rows_is_refused_and_a_bad_dump_drops_nothing(past):
    owner = past.platform.database_urls("runtime").owner
    assert "row-level security" in past.operator.run(BACK_UP, "none", "runtime", WAKELINE_POSTGRES_URL=owner).stderr
    assert past.operator.run(RESTORE, "missing").returncode
    assert past.reader.reads() == past.readable


def test_a_publisher_that_is_older_than_the_rest(past):
    with past.operator.stopped("github-publisher"):
        past.operator.do(RESTORE, "github-publisher", "github-publisher")
        past.operator.let_minutes_pass()
    redeliver(past)
    past.tenant.completed(past.pulls["in mid-publication"])
    past.operator.expire_token(past.tenant.task(past.pulls["in mid-turn"]).run_id)
    past.operator.wait_until_nothing_is_stuck()
    assert {name: past.tenant.task(pull).reason for name, pull in past.pulls.items()} == {
        "done": "",
        "in mid-publication": "",
        "in mid-turn": "attachment_expired",
        "in the broker": "no_assessment",
        "not begun": "",
    }
    assert_github_is_as_it_was(past)


def test_a_runtime_whose_sessions_have_moved_on(past):
    with past.operator.stopped("runtime"):
        past.operator.do(RESTORE, "runtime", "runtime")
    past.operator.wait_until_nothing_is_stuck()
    assert past.tenant.execution(past.tenant.task(past.pulls["in mid-turn"])).error.reason == "SESSION_CHANGED"
    assert status(past.agents.get(past.chat)) == "ready"
    assert_github_is_as_it_was(past)


def test_everything_restored_and_one_session_gone_back(past):
    tenant, operator = past.tenant, past.operator
    with operator.stopped(*SERVICES):
        operator.do(RESTORE, "all")
        operator.do(RESTORE, "earlier", "session-history")
        operator.let_minutes_pass()
    redeliver(past)
    operator.wait_until_nothing_is_stuck()
    assert {tenant.task(pull).status for pull in past.pulls.values()} == {task_pb2.TASK_STATUS_COMPLETED}
    assert_github_is_as_it_was(past)
    assert past.reader.reads() == past.readable
    assert past.agents.get(past.chat).error.reason == "SESSION_CHANGED"
    assert len(tenant.operator.runtime.ListExecutions(ListExecutionsRequest(owner="author")).executions) == 4


def test_an_erasure_is_applied_again(past):
    shell, name = Shell.of(past.tenant), past.leaver.name
    assert found(past.tenant, name)
    assert [each["user"] for each in shell.json("erase again --yes")["erasures"]] == [name]
    assert found(past.tenant, name) == set()
    assert shell.json("erase again") == {"erasures": []}
