"""Two platforms, started at the same moment. Starts are slow, so the tests share them and run in order.

`detached` embeds conda-forge's servers in an awkward path. `attached` runs in the foreground, on existing
servers, with a real model's settings.
"""

import ipaddress
import json
import os
import signal
import tomllib
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import aio_pika
import asyncpg
import psutil
import pytest

import wakeline
from tests.support.cli_runner import Shell
from tests.support.inspect_processes import family_of, listening_addresses, still_alive
from tests.support.local_platform import WAKELINE, Platform, error_line
from tests.support.waiting import eventually
from wakeline.history.v1.service_pb2 import CreateSessionRequest, GetSessionRequest
from wakeline_chassis.services import EVERY_SERVICE, SERVICES
from wakeline_cli.host.processes import Process

pytestmark = pytest.mark.slow

MODEL = "openai:team/model:7b"


@pytest.fixture(scope="module")
def both(servers, tmp_path_factory):
    detached = Platform(
        tmp_path_factory.mktemp("homes") / ("long " * 25).strip() / "Zoë's 数据",
        # conda-forge has RabbitMQ for no other processor.
        WAKELINE_SERVER_SOURCE="conda-forge" if os.uname().machine == "x86_64" else "auto",
        OPENAI_API_KEY="made-up-key",
    )
    attached = Platform(
        tmp_path_factory.mktemp("attached"),
        WAKELINE_POSTGRES_URL=servers.create_database("attached"),
        WAKELINE_RABBITMQ_URL=servers.spare_rabbitmq_url,
        WAKELINE_LEASE_SECONDS="7",
        WAKELINE_TOKEN="made-up-token",
        OPENAI_API_KEY="made-up-key",
        OPENAI_BASE_URL='http://127.0.0.1:9/"v1"',
        UNRELATED_SECRET="made-up-secret",
        NO_PROXY="internal.example",
    )
    with ExitStack() as stack:
        stack.enter_context(detached)
        stack.enter_context(attached)
        command = stack.enter_context(attached.background(WAKELINE, "up", "--model", MODEL))
        detached.cli("up", "--detach", "--sandbox", check=True)
        attached.wait_until_healthy()
        yield SimpleNamespace(detached=detached, attached=attached, command=command)


@pytest.fixture
def detached(both):
    return both.detached


@pytest.fixture
def attached(both):
    return both.attached


def addresses(status):
    return {name: part.model_dump(exclude={"pid", "healthy"}) for name, part in status.parts.items()}


def environment(platform, name):
    return psutil.Process(platform.status().parts[name].pid).environ()


def test_status_reports_every_component(detached):
    status = json.loads(detached.cli("status", "--json", check=True).stdout)
    shown = detached.cli("status", check=True).stdout

    assert (status["running"], status["home"], status["model"]) == (True, str(detached.home), "stand-in")
    assert list(status["services"]) == list(EVERY_SERVICE)
    for service in status["services"].values():
        listening = {f"{ip}:{port}" for ip, port in listening_addresses([Process.of(service["pid"])])}
        assert service["http"].removeprefix("http://") in listening
        assert service["http"] in shown
        assert (service["grpc"] or "") in shown
    for name in ("postgres", "rabbitmq", "sandbox"):
        assert psutil.pid_exists(status[name]["pid"])
        assert urlsplit(status[name]["url"]).password not in shown


def test_existing_servers_are_used_and_not_owned(attached):
    status = attached.status()

    assert (status.postgres.pid, status.postgres.url) == (None, attached.env["WAKELINE_POSTGRES_URL"])
    assert (status.rabbitmq.pid, status.rabbitmq.url) == (None, attached.env["WAKELINE_RABBITMQ_URL"])
    assert status.sandbox is None


def test_each_home_trusts_only_its_own_tokens(detached, attached):
    with wakeline.Client(home=detached.home) as client:
        client.history.CreateSession(CreateSessionRequest(session_id="mine"))

    with wakeline.Client(home=attached.home) as client, pytest.raises(wakeline.NotFound):
        client.history.GetSession(GetSessionRequest(session_id="mine"))
    stranger = wakeline.Client(home=detached.home, token=attached.token())
    with stranger, pytest.raises(wakeline.Unauthenticated):
        stranger.history.GetSession(GetSessionRequest(session_id="mine"))


def test_everything_listens_on_loopback(detached):
    listening = listening_addresses(family_of(detached.status().pid))

    # Two for each service, four for RabbitMQ, and one each for the console, PostgreSQL and the sandbox.
    assert len({port for _, port in listening}) == 2 * len(SERVICES) + 7
    assert all(ipaddress.ip_address(ip.removeprefix("::ffff:")).is_loopback for ip, _ in listening)


async def test_a_subscriber_needs_no_setting(detached):
    added = Shell(detached).json("subscribers add billing")
    async with await aio_pika.connect(added["url"]) as connection:
        await (await connection.channel()).declare_queue(added["queue"], passive=True)


async def test_the_servers_need_their_passwords(detached):
    status = detached.status()

    with pytest.raises(asyncpg.InvalidPasswordError):
        await asyncpg.connect(status.postgres.url.replace(urlsplit(status.postgres.url).password, "wrong"))
    with pytest.raises(aio_pika.exceptions.ProbableAuthenticationError):
        await aio_pika.connect(f"amqp://guest:guest@{status.rabbitmq.url.rpartition('@')[2]}")


def test_files_are_private_and_the_servers_are_not_root(detached):
    storage = (detached.home / "local-platform" / "servers").resolve()
    paths = [detached.home, *detached.home.rglob("*"), *storage.glob("*"), *storage.glob("*/*")]

    files = [path for path in paths if path.exists() and not path.is_symlink()]
    assert [path for path in files if path.stat().st_mode & 0o077] == []
    for name in ("postgres", "rabbitmq"):
        assert psutil.Process(detached.status().parts[name].pid).uids().effective != 0


def test_no_secret_is_on_a_command_line_or_in_a_log(detached):
    status = detached.status()
    urls = [status.postgres.url, status.rabbitmq.url, status.sandbox.url, *detached.database_urls("runtime")]

    pids = [status.pid, *(part.pid for part in status.parts.values())]
    visible = str([psutil.Process(pid).cmdline() for pid in pids])
    visible += "".join(detached.log(name) for name in ("supervisor", *status.parts))

    assert [url for url in urls if urlsplit(url).password in visible] == []


def test_children_get_only_what_they_need(attached, detached):
    for name in SERVICES:
        variables = environment(attached, name)
        assert variables["WAKELINE_LEASE_SECONDS"] == "7"
        assert {"internal.example", "127.0.0.1"} <= set(variables["NO_PROXY"].split(","))
        assert not variables.keys() & {"WAKELINE_TOKEN", "WAKELINE_POSTGRES_URL", "UNRELATED_SECRET"}
        assert ("OPENAI_API_KEY" in variables) == (name == "runtime")
    assert "OPENAI_API_KEY" not in environment(detached, "runtime")


def test_only_the_flag_configures_a_provider(attached, detached):
    def agents(platform):
        return tomllib.loads(Path(environment(platform, "runtime")["WAKELINE_AGENTS_FILE"]).read_text())

    assert agents(attached) == {
        "providers": {
            "openai": {
                "base_url": attached.env["OPENAI_BASE_URL"],
                "api_key_env": "OPENAI_API_KEY",
            }
        },
        "profiles": {"reviewer": {"provider": "openai", "model": "team/model:7b"}},
    }
    assert list(agents(detached)["providers"]) == ["stand-in"]


def test_up_on_a_running_platform(detached, attached):
    supervisor = detached.status().pid

    assert "already running" in detached.cli("up", check=True).stderr
    assert detached.status().pid == supervisor
    lacks_model = error_line(detached.cli("up", "--model", "openai:other"), 1)
    assert lacks_model.endswith("up --detach --sandbox --model openai:other")
    lacks_sandbox = error_line(attached.cli("up", "--sandbox"), 1)
    assert lacks_sandbox.endswith(f"up --detach --sandbox --model {MODEL}")


def test_migrate_is_idempotent(attached, stopped):
    owner = {"WAKELINE_TRAJECTORY_OWNER_DATABASE_URL": attached.database_urls("trajectory").owner}

    assert attached.cli("migrate", check=True).stderr.count("up to date") == len(SERVICES)
    assert stopped.cli("migrate", env=owner).stderr == "The schema of trajectory is up to date.\n"


def test_ctrl_c_stops_a_foreground_platform_and_no_other(both):
    family = family_of(both.attached.status().pid)

    both.command.send_signal(signal.SIGINT)

    assert both.command.wait(60) == 0
    assert still_alive(family) == []
    assert not (both.attached.home / "addresses.json").exists()
    both.detached.wait_until_healthy()


def test_children_that_die_are_restarted_on_the_same_ports(detached):
    before, victims = detached.status(), {"trajectory", "postgres", "rabbitmq", "sandbox"}

    for name in victims:
        detached.kill(name)

    assert not detached.status().healthy
    after = detached.wait_until_healthy()
    assert {name for name, part in after.parts.items() if part.pid != before.parts[name].pid} == victims
    assert addresses(after) == addresses(before)


def test_up_recovers_after_kill_9(detached):
    """The supervisor and both servers die at once. The rest live on, and hold their ports."""
    with wakeline.Client(home=detached.home) as client:
        client.history.CreateSession(CreateSessionRequest(session_id="kept"))
    before = detached.status()
    family = family_of(before.pid)
    for process in [family[0], *family_of(before.postgres.pid), *family_of(before.rabbitmq.pid)]:
        process.send(signal.SIGKILL)
    eventually(lambda: not family[0].alive)
    assert "supervisor has died" in error_line(detached.cli("status"), 4)

    detached.cli("up", "--detach", "--sandbox", check=True)

    assert still_alive(family) == []
    assert addresses(detached.status()) == addresses(before)
    with wakeline.Client(home=detached.home) as client:
        assert client.history.GetSession(GetSessionRequest(session_id="kept"))


def test_down_leaves_no_process_and_purge_no_data(detached):
    family = family_of(detached.status().pid)
    storage = (detached.home / "local-platform" / "servers").resolve()

    detached.cli("down", check=True)

    assert still_alive(family) == []
    assert not detached.status().running
    assert (storage / "postgres" / "data").exists()

    detached.cli("down", "--purge", "--yes", check=True)

    assert not storage.exists()
    assert not detached.home.exists()
