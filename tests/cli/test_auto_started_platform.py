"""Commands that start a platform for themselves, and stop it afterwards."""

import json
import re
import socket

import httpx
import pytest

import wakeline
from tests.support.local_platform import error_line
from wakeline.runtime.v1.service_pb2 import LaunchRequest
from wakeline_cli.host.ports import PortClaims
from wakeline_cli.local.home import Home
from wakeline_cli.local.lifecycle import lease
from wakeline_sandbox.client import Effect, Fault

pytestmark = pytest.mark.slow


@pytest.fixture
def provider(platform):
    """Another platform's stand-in, in the place of a real provider."""
    return f"http://{httpx.URL(platform.status().sandbox.url).netloc.decode()}/v1"


def test_a_providers_model_reviews_and_the_run_and_its_links_outlive_the_command(stopped, existing_servers, provider):
    variables = existing_servers | {"OPENAI_BASE_URL": provider, "OPENAI_API_KEY": "made-up"}
    demo = json.loads(stopped.cli("demo", "--model", "openai:stand-in", "--json", env=variables, check=True).stdout)
    assert len(demo["findings"]) == 3
    # No price is published for a model of this name.
    assert (demo["usage"]["total"]["complete"], demo["cost"]["known"]) == (True, False)
    assert not stopped.status().running

    why = stopped.cli("why", demo["run_id"], env=existing_servers, check=True).stdout
    assert "Score 2/5" in why
    assert "$0" not in why
    assert not stopped.status().running

    link = stopped.cli("console", f"/runs/{demo['run_id']}", env=existing_servers, check=True).stdout.strip()
    with httpx.Client(follow_redirects=True, trust_env=False, timeout=60) as browser:
        assert demo["run_id"] in browser.get(link).raise_for_status().text
        published = browser.get(demo["pull_request_url"]).text
        console_links = set(re.findall(r'href="(http[^"]+/(?:tasks|runs)/[0-9a-f]{32}[^"]*)"', published))
        assert [browser.get(each).status_code for each in console_links] == [200] * 5


def test_a_local_review_is_replayed_after_its_sandbox_had_to_take_another_port(stopped, existing_servers):
    run_id = json.loads(stopped.cli("demo", "--json", env=existing_servers, check=True).stdout)["run_id"]
    with PortClaims() as claims:
        # If this fails, something else has taken the port, which serves as well.
        claims.try_claim(json.loads(Home(stopped.home).ports.read_bytes())["sandbox"])
        replayed = stopped.cli("replay", run_id, "--yes", "--fail-on", "lost-findings", env=existing_servers)
    assert replayed.returncode == 0, replayed.stdout + replayed.stderr


def test_an_unreachable_model_fails_the_review(stopped, existing_servers):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        variables = existing_servers | {"OPENAI_BASE_URL": f"http://{address}/v1"}
        line = error_line(stopped.cli("demo", "--model", "openai:any", env=variables), 4)
    assert line.startswith(f"The model openai:any at {address} cannot be reached.")
    assert not stopped.status().running


def test_a_profiles_limits_end_a_run_by_name(stopped, existing_servers, provider, tenant, tmp_path):
    agents = tmp_path / "agents.toml"
    agents.write_text(
        f'[providers.own]\nbase_url = "{provider}"\n'
        '[profiles.reviewer]\nprovider = "own"\nmodel = "stand-in"\nmax_model_calls = 1\nmax_seconds = 8\n'
    )
    stopped.cli("up", "--detach", "--sandbox", env=existing_servers | {"WAKELINE_AGENTS_FILE": str(agents)}, check=True)
    assert "made the 1 model call" in error_line(stopped.cli("demo"), 1)
    tenant.sandbox.inject(Fault("POST", "/chat/completions", Effect.HOLD))
    assert "took the 8 seconds" in error_line(stopped.cli("demo"), 1)
    runs = json.loads(stopped.cli("runs", "list", "--json", check=True).stdout)["runs"]
    assert [run["termination"] for run in runs] == ["TERMINATION_TIME_LIMIT", "TERMINATION_STEP_LIMIT"]


def test_watching_an_unfinished_execution_starts_a_platform_that_runs_it(stopped, existing_servers, monkeypatch):
    for name, value in existing_servers.items():
        monkeypatch.setenv(name, value)
    with lease(Home(stopped.home), sandbox=True, model=None, paused=True) as paused:
        paused.wait_until_healthy()
        with wakeline.Client(home=stopped.home) as client:
            client.runtime.Launch(LaunchRequest(execution_id="waiting", profile="reviewer", prompt="Hello."))
    assert not stopped.status().running

    assert "stand-in" in stopped.cli("executions", "watch", "waiting", env=existing_servers, check=True).stdout
