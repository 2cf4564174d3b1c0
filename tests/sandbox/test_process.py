import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from tests.sandbox.harness import COMMAND, caller, environment, repository_caller, running_sandbox
from wakeline_sandbox.client import Effect, Fault, SandboxError
from wakeline_sandbox.settings import Settings


def test_state_survives_a_kill_and_a_new_port(tmp_path, two_hunks):
    directory = tmp_path / "state"
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with running_sandbox(directory, webhook_url=f"http://127.0.0.1:{deaf.getsockname()[1]}") as first:
            app, pull = first.control.app(), first.control.open_pull_request(two_hunks)
            with repository_caller(app, pull) as github:
                stored = github.post("/issues/1/comments", json={"body": "Kept"}).json()
            first.process.kill()
            first.process.wait()
            with pytest.raises(SandboxError, match="did not answer"):
                first.control.app()
    assert pull.delivery_status == 0

    with running_sandbox(directory) as second:
        assert second.control.app() == replace(app, api_url=f"{second.url}/api/v3")
        [comment] = second.control.published(pull).comments
        assert comment.html_url == stored["html_url"].replace(first.url, second.url)
        assert second.control.open_pull_request(two_hunks).number == 2
        token = github.headers["Authorization"].removeprefix("Bearer ")
        with caller(f"{second.url}/api/v3/repos/{pull.repository}", token) as github:
            assert len(github.get("/pulls/1/files").json()) == 2
            assert github.post("/issues/1/comments", json={"body": "New"}).json()["id"] > stored["id"]
    assert [path for path in (directory, *directory.rglob("*")) if path.stat().st_mode & 0o077] == []


def test_sigterm_answers_what_is_held_and_exits_cleanly(tmp_path):
    with (
        running_sandbox(tmp_path) as running,
        caller(running.url, "none") as http,
        ThreadPoolExecutor() as pool,
    ):
        assert http.get("/healthz").status_code == 200
        running.control.inject(Fault("GET", "^/app$", Effect.HOLD))
        answer = pool.submit(http.get, "/api/v3/app")
        running.control.wait_until_held()

        running.process.terminate()

        assert answer.result().status_code == 401
        assert running.process.wait() == 0


def test_a_startup_error_is_one_line(tmp_path, standalone_sandbox):
    taken = standalone_sandbox.url.removeprefix("http://")
    for address, complaint in (("no-port", "must be a loopback host"), (taken, "cannot listen")):
        result = subprocess.run(COMMAND, env=environment(tmp_path, address=address), capture_output=True)

        [line] = result.stderr.decode().splitlines()
        assert complaint in line
        assert result.returncode == 1


@pytest.mark.parametrize("address", ["0.0.0.0:8090", "[::]:8090", "name.invalid:8090", "127.0.0.1"])
def test_the_address_is_a_loopback_host_and_a_port(tmp_path, address):
    with pytest.raises(ValueError, match="must be a loopback host"):
        Settings(address=address, directory=tmp_path, token="made-up")


def test_the_client_loads_no_server():
    program = "import sys, wakeline_sandbox.client, wakeline_sandbox.sample; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True).stdout.split()

    assert not {b"starlette", b"uvicorn", b"jwt", b"sqlite3"} & set(loaded)
