"""Unit tests of the local platform's ports, processes, logs and tokens."""

import signal
import socket
import subprocess
import sys
import time
from dataclasses import replace

import jwt

from tests.support.inspect_processes import family_of, still_alive
from wakeline_cli.host.log_file import MAX_BYTES, Log
from wakeline_cli.host.ports import LOOPBACK, PortClaims
from wakeline_cli.host.processes import Process, terminate
from wakeline_cli.local.addresses import Addresses
from wakeline_cli.local.credentials import Credentials, RotatingToken
from wakeline_cli.local.home import Home


def test_a_claimed_port_is_free_for_its_server_and_not_for_another_platform():
    with PortClaims() as ours, PortClaims() as theirs:
        port = ours.claim()

        assert theirs.claim(port) != port
        socket.create_server((LOOPBACK, port)).close()


def test_a_home_keeps_its_ports_except_one_that_was_taken(tmp_path):
    def addresses():
        with PortClaims() as claims:
            return Addresses(Home(tmp_path).create(), claims)

    with PortClaims() as others:
        Addresses(Home(tmp_path / "other").create(), others)  # Takes the usual ports out of the game.
        first = addresses()
    with socket.create_server((LOOPBACK, first.sandbox_port)):
        second = addresses()

    assert second.sandbox_port != first.sandbox_port
    assert (second.postgres_port, second.rabbitmq_ports) == (first.postgres_port, first.rabbitmq_ports)


def test_a_process_that_reuses_a_recorded_pid_is_not_killed(stopped):
    home = Home(stopped.home).create()
    with stopped.background("cat") as stranger:
        earlier = replace(Process.of(stranger.pid), started="an earlier process")
        earlier.save(home.supervisor)
        earlier.save(home.records.process_file("postgres"))

        assert "not running" in stopped.cli("down", check=True).stderr
        assert stranger.poll() is None


def test_a_process_that_will_not_stop_is_killed_with_its_children():
    script = "trap '' TERM; sleep 600 & echo ready; wait"
    with subprocess.Popen(["sh", "-c", script], stdout=subprocess.PIPE) as stubborn:
        stubborn.stdout.readline()
        family = family_of(stubborn.pid)

        terminate(family[:1], grace=0.1)

    assert stubborn.returncode == -signal.SIGKILL
    assert len(family) == 2
    assert still_alive(family) == []


def test_a_log_is_bounded_while_its_writer_keeps_it_open(tmp_path):
    log = Log(tmp_path / "service.log")
    with log.open() as writer:
        for _ in range(3):
            writer.write(b"x" * MAX_BYTES + b"the end\n")
            writer.flush()
            log.trim()
        writer.write(b"the next line\n")

    assert log.path.read_bytes() == b"the next line\n"
    assert log.older.stat().st_size == MAX_BYTES
    assert log.older.read_bytes().endswith(b"the end\n")


def test_a_failure_is_not_blamed_on_an_earlier_run(tmp_path):
    log = Log(tmp_path / "service.log")
    log.path.write_text("error: last week's trouble\n")

    with log.open() as writer:
        subprocess.run([sys.executable, "-c", "import missing"], stderr=writer)

    assert log.cause() == "ModuleNotFoundError: No module named 'missing'"


def test_a_token_is_renewed_after_a_sleep_longer_than_its_life(tmp_path, monkeypatch):
    home = Home(tmp_path).create()
    token = RotatingToken(home.operator_token, Credentials(home), {"sub": "operator"})
    token.refresh()
    first = home.operator_token.read_text()
    token.refresh()
    assert home.operator_token.read_text() == first

    next_week = time.time() + 7 * 86400
    monkeypatch.setattr(time, "time", lambda: next_week)
    token.refresh()

    assert jwt.decode(home.operator_token.read_text(), options={"verify_signature": False})["exp"] > next_week
