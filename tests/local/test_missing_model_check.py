"""A turn that needs a model outlasts every command that starts the platform without that model."""

import json
import signal

import pytest

from tests.support.launch_executions import Held
from tests.support.local_platform import WAKELINE, error_line
from tests.support.scripted_model import Say, ScriptedModel
from tests.support.waiting import eventually
from wakeline_cli.host.processes import Process

pytestmark = pytest.mark.slow

KEY = "made-up-key-that-must-stay-off-the-disk"
UP = ("up", "--detach", "--model", "openai:slow")


@pytest.fixture
def held():
    return Held(lambda request: Say("Finished."))


@pytest.fixture
def with_model(held, existing_servers):
    with ScriptedModel(held) as model:
        variables = {"OPENAI_BASE_URL": model.base_url("chat_completions"), "OPENAI_API_KEY": KEY}
        yield existing_servers | variables | {"WAKELINE_DRAIN_SECONDS": "0.5"}
        held.release.set()


def launch(platform, held):
    launched = platform.cli("executions", "launch", "--profile", "reviewer", "Take your time.", "--json", check=True)
    eventually(lambda: held.waiting)
    return json.loads(launched.stdout)["execution_id"]


def shown(platform, execution_id, **options):
    execution = json.loads(platform.cli("executions", "show", execution_id, "--json", check=True, **options).stdout)
    return execution["status"].removeprefix("EXECUTION_STATUS_"), execution["last_answer"]


def test_a_turn_waits_until_the_platform_has_its_model_again(stopped, existing_servers, with_model, held):
    stopped.cli(*UP, env=with_model, check=True)
    execution_id = launch(stopped, held)
    stopped.cli("down", check=True)

    assert "1 unfinished turn" in stopped.cli("runs", "list", env=existing_servers, check=True).stderr
    refusal = error_line(stopped.cli("up", "--detach", env=existing_servers), 1)
    assert ("1 unfinished turn" in refusal, "up --model openai:slow" in refusal) == (True, True)
    assert shown(stopped, execution_id, env=with_model) == ("RUNNING", "")
    assert (len(held.waiting), stopped.status().running) == (1, False)

    held.release.set()
    stopped.cli(*UP, env=with_model, check=True)
    eventually(lambda: shown(stopped, execution_id) == ("READY", "Finished."), 60)
    assert not [path for path in stopped.home.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]

    # An execution that only waits for a prompt needs no model, and its text goes with its session.
    session_id = json.loads(stopped.cli("sessions", "list", "--json").stdout)["sessions"][0]["session_id"]
    stopped.cli("down", check=True)
    stopped.cli("sessions", "delete", session_id, env=existing_servers, check=True)
    assert shown(stopped, execution_id, env=existing_servers) == ("STOPPED", "")


def test_up_replaces_a_platform_that_a_reading_command_started(stopped, existing_servers):
    stopped.token()
    with stopped.background(WAKELINE, "runs", "list", env=existing_servers) as reading:
        paused = eventually(lambda: stopped.status().pid, 60)

        stopped.cli("up", "--detach", env=existing_servers, check=True)

        assert reading.wait(60) == 0, reading.stderr.read()
    assert stopped.status().pid not in (paused, None)


def test_a_command_uses_the_services_that_outlived_their_supervisor(stopped, existing_servers, with_model, held):
    stopped.cli(*UP, env=with_model, check=True)
    execution_id, before = launch(stopped, held), stopped.status()
    services, supervisor = [Process.of(part.pid) for part in before.services.values()], Process.of(before.pid)
    supervisor.send(signal.SIGKILL)
    eventually(lambda: not supervisor.alive)

    assert "supervisor has died" in stopped.cli("runs", "list", env=existing_servers, check=True).stderr
    assert "/sign-in/" in stopped.cli("console", "--no-browser", env=existing_servers, check=True).stdout

    assert all(service.alive for service in services)
    stopped.cli("up", "--detach", "--force", env=existing_servers, check=True)
    eventually(lambda: shown(stopped, execution_id)[0] == "FAILED", 60)
