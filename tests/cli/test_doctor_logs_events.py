"""`doctor`, `logs` and `events`."""

import json
import socket
import subprocess
import sys

import pytest

from tests.support.cli_runner import Shell
from tests.support.local_platform import WAKELINE
from tests.support.sql import sql
from wakeline.history.v1.events_pb2 import SessionDeleted
from wakeline.runtime.v1.events_pb2 import RunRecorded
from wakeline_chassis.services import SERVICES
from wakeline_cli.host import log_file
from wakeline_cli.host.log_file import LogReader
from wakeline_sandbox.client import Effect, Fault


@pytest.fixture
def nowhere():
    """An address of this test's own, at which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


def addresses(platform):
    running = platform.status().services
    return {service.address_variable: running[name].grpc for name, service in SERVICES.items()}


def checks(shell, *arguments, **variables):
    ran = shell.run("doctor --json", *arguments, **variables)
    report = json.loads(ran.stdout)
    assert ran.returncode == (0 if report["healthy"] else 1)
    assert all(bool(each["mend"]) == (each["status"] != "ok") for each in report["checks"])
    return {each["name"]: f"{each['status']}: {each['detail']} {each['mend']}" for each in report["checks"]}


def failed(found):
    return {name for name, message in found.items() if message.startswith("failed")}


def park(tenant, service, event_id, event):
    row = (tenant.name, event_id, event.DESCRIPTOR.full_name, event.SerializeToString())
    table = f"{SERVICES[service].schema}.parked_events (tenant_id, event_id, type, payload, reason, park_time)"
    insert = f"INSERT INTO {table} VALUES ($1, $2, $3, $4, 'INTERNAL', now())"
    sql(tenant.platform.database_urls(service).server, insert, *row, tenant=tenant.name)


def test_doctor_says_how_to_fix_a_machine_and_starts_nothing(stopped, nowhere, tmp_path):
    urls = {
        "WAKELINE_POSTGRES_URL": f"postgresql://me:hunter2@{nowhere}/x",
        "WAKELINE_RABBITMQ_URL": f"amqp://{nowhere}",
    }
    found = checks(Shell(stopped), PATH="", **urls)
    assert failed(found) == {"git", "postgres", "rabbitmq"}
    assert "Install git" in found["git"]
    assert "Install bubblewrap" in found["bubblewrap"]
    assert "WAKELINE_POSTGRES_URL" in found["postgres"]
    assert "hunter2" not in str(found)
    assert "missing.toml" in checks(Shell(stopped), WAKELINE_AGENTS_FILE="missing.toml")["settings"]
    (tmp_path / "file").touch()
    assert failed(checks(Shell(stopped), WAKELINE_HOME=str(tmp_path / "file/home"))) == {"home"}
    assert not stopped.home.exists()


def test_doctor_checks_a_running_platform_from_inside_and_from_outside(tenant, nowhere):
    shell, remote = Shell.of(tenant.connect()), addresses(tenant.platform)
    found = checks(shell, "--profile", "reviewer")
    assert not failed(found)
    assert found["github"].startswith("ok")
    assert {"tool call", "record"} <= set(found)
    assert {*SERVICES, "postgres", "rabbitmq", "console", "profiles", "events", "github"} <= set(found)
    assert "github" not in checks(Shell.of(tenant, "author", "member"))

    refusal = Fault(
        "GET",
        "/installation/repositories",
        Effect.REFUSE,
        times=None,
        status=403,
        installation_id=tenant.installation_id,
    )
    tenant.sandbox.inject(refusal)
    found = checks(shell, **remote | {"WAKELINE_TRAJECTORY_ADDRESS": nowhere, "WAKELINE_RUNTIME_ADDRESS": ""})
    assert failed(found) == {"trajectory", "github"}
    assert "Check WAKELINE_TRAJECTORY_ADDRESS" in found["trajectory"]
    assert "set WAKELINE_RUNTIME_ADDRESS" in found["runtime"]
    assert "home" not in found
    assert failed(checks(shell, **remote, WAKELINE_TOKEN="made-up")) == {"token"}
    assert "Set WAKELINE_TOKEN" in checks(shell, **remote, WAKELINE_TOKEN="")["settings"]


def test_doctor_and_github_show_name_what_an_existing_app_lacks(tenant):
    granted = dict.fromkeys(("checks", "issues", "pull_requests"), "write") | {"contents": "read"}
    tenant.installation_id = tenant.sandbox.install(granted)
    shell = Shell.of(tenant.connect())
    events = ["check_run", "issue_comment", "issues", "pull_request", "pull_request_review_comment", "repository"]
    events.append("pull_request_review_thread")
    tenant.sandbox.subscribe(tenant.installation_id, events)
    found = checks(shell, **addresses(tenant.platform))["github"]
    assert found.startswith("warning")
    for printed in (found, " ".join(shell("github show").split())):
        assert "the permission `merge_queues: read`, for merge queues" in printed
        assert "the event `merge_group`, for merge queues" in printed
        assert f"/installations/{tenant.installation_id}" in printed
        assert "check_suite" not in printed

    tenant.sandbox.subscribe(tenant.installation_id, [])
    assert "lacks" not in shell("github show"), "an App without a webhook needs no events"


def test_parked_events_are_listed_and_replayed_over_every_service(tenant, nowhere):
    shell, deleted = Shell.of(tenant), SessionDeleted(session_id="s", owner="author")
    park(tenant, "trajectory", "e-unreadable", RunRecorded())
    park(tenant, "trajectory", "e-run", RunRecorded(run={"run_id": "late", "owner": "author"}))
    park(tenant, "runtime", "deleted", deleted)
    park(tenant, "trajectory", "deleted", deleted)

    def listed():
        return [(each["service"], each["event_id"]) for each in shell.json("events")["events"]]

    assert listed()[1:] == [("trajectory", "e-run"), ("runtime", "deleted"), ("trajectory", "deleted")]
    assert "trajectory, runtime" in checks(shell)["events"]
    partly = shell.run("events list", **addresses(tenant.platform) | {"WAKELINE_RUNTIME_ADDRESS": nowhere})
    assert (partly.returncode, "RunRecorded" in partly.stdout, "from runtime" in partly.stderr) == (4, True, True)
    Shell.of(tenant, "author", "member").fails(5, "events list")

    assert "e-run, e-unreadable" in shell.fails(2, "events replay del e-")
    assert shell("events replay del").count("deleted was replayed") == 2
    assert shell.fails(1, "events replay --all") == "1 of 2 could not be replayed."
    assert listed() == [("trajectory", "e-unreadable")]
    assert shell.json("runs show late")["owner"] == "author"


def test_logs_shows_a_services_lines_and_a_servers(platform):
    shell = Shell(platform)
    first = json.loads(platform.log("trajectory").splitlines()[0])
    assert f"{first['timestamp']} {first['level']:<8}{first['event']}" in shell("logs trajectory -n 100000")
    assert {json.loads(line)["service"] for line in shell("logs -n 1 --json").splitlines()} >= set(SERVICES)
    assert "trajectory" in shell.fails(2, "logs trajectories")


def test_logs_follows_and_keeps_text_inert(stopped):
    assert "no log of runtime" in Shell(stopped).fails(3, "logs runtime")
    (stopped.home / "logs").mkdir(parents=True)
    with (stopped.home / "logs/rabbitmq.log").open("ab", buffering=0) as log:
        log.write(b"old\n\x1b[31mlast\x1b[0m\nhalf")
        with stopped.background(WAKELINE, "logs", "rabbitmq", "--follow", "--last", "1") as following:
            assert following.stdout.readline() == "last\n"
            log.write(b" a line \x1b]0;\xff\n")
            assert following.stdout.readline() == "half a line \ufffd]0;\ufffd\n"


def test_following_loses_and_repeats_no_line_when_the_log_is_trimmed(tmp_path, monkeypatch):
    monkeypatch.setattr(log_file, "MAX_BYTES", 4000)
    log = log_file.Log(tmp_path / "a.log")
    reader, seen = LogReader(log), []
    with log.open() as file:
        for number in range(2000):
            file.write(b"line %d\n" % number)
            file.flush()
            log.trim()
            if number % 37 == 0:
                seen += reader.new()
    assert seen + reader.new() == [f"line {number}" for number in range(2000)]
    assert LogReader(log).last(400, to_the_end=True) == [f"line {number}" for number in range(1600, 2000)]


def test_a_command_on_a_running_platform_loads_no_server_code(platform):
    command = [sys.executable, "-X", "importtime", "-m", "wakeline_cli", "runs", "list"]
    ran = subprocess.run(command, env=platform.env, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in ran.stderr.splitlines()}
    assert "grpc" in imported
    assert not imported & {"pydantic", "cryptography", "sqlalchemy", "asyncpg", "aio_pika", "httpx"}
