"""A start that fails or is interrupted says why, and leaves nothing running."""

import signal

import pytest

from tests.support.inspect_processes import family_of, still_alive
from tests.support.local_platform import WAKELINE, error_line
from tests.support.waiting import eventually
from wakeline_cli.embedded.data_directory import open_storage
from wakeline_cli.host.ports import PortClaims
from wakeline_cli.local.home import Home

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_during_startup_leaves_nothing_running(stopped, number):
    with stopped.background(WAKELINE, "up", "--detach") as command:
        eventually(lambda: (rabbitmq := stopped.status().rabbitmq) and rabbitmq.pid, timeout=200)
        family = family_of(stopped.status().pid)

        command.send_signal(number)

        assert command.wait(60) == 130
        assert command.stderr.read().endswith("error: Interrupted.\n")
    assert still_alive(family) == []
    assert Home(stopped.home).records.live_processes() == {}


def test_a_service_that_cannot_start_is_reported(stopped, existing_servers):
    result = stopped.cli("up", "--detach", env=existing_servers | {"WAKELINE_LEASE_SECONDS": "never"})

    line = error_line(result, 1)
    service = line.partition(" did not start: ")[0]
    assert "WAKELINE_LEASE_SECONDS" in line
    assert line.endswith(f"See {stopped.home}/logs/{service}.log")
    assert not stopped.status().running
    assert Home(stopped.home).records.live_processes() == {}


@pytest.mark.parametrize(
    ("variable", "scheme"), [("WAKELINE_POSTGRES_URL", "postgresql"), ("WAKELINE_RABBITMQ_URL", "amqp")]
)
def test_an_unreachable_external_server_is_reported(stopped, existing_servers, variable, scheme):
    with PortClaims() as ports:
        address = f"127.0.0.1:{ports.claim()}"
        result = stopped.cli("up", env=existing_servers | {variable: f"{scheme}://me:hunter2@{address}/x"})

    assert error_line(result, 4).startswith(f"Cannot use {variable} ({scheme}://{address}/x)")
    assert "hunter2" not in result.stderr + stopped.log("supervisor")


def test_data_is_never_opened_by_another_major_version(stopped, servers):
    data = open_storage(Home(stopped.home).create().servers) / "postgres" / "data"
    data.mkdir(parents=True)
    (data / "PG_VERSION").write_text("99\n")
    variables = {"WAKELINE_SERVER_SOURCE": "installed", "WAKELINE_RABBITMQ_URL": servers.spare_rabbitmq_url}

    assert "Install PostgreSQL 99, which made this data" in error_line(stopped.cli("up", env=variables), 4)
    assert [path.name for path in data.iterdir()] == ["PG_VERSION"]
