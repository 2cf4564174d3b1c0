"""A platform whose reviewer each test points at a server. No file here is named so that `make test` collects it."""

import json
import os
import signal
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest

from tests.real_models.fetch_programs import BUILD
from tests.support.git_repositories import Repository
from tests.support.launch_executions import restart_runtime
from tests.support.local_platform import Platform
from tests.support.waiting import eventually
from wakeline_cli.host.ports import LOOPBACK, PortClaims

KEY = "sk-made-up-key-for-a-local-server"


@pytest.fixture(scope="session", autouse=True)
def _only_loopback():
    assert not Path("/proc/net/route").read_text().splitlines()[1:], "There is a route out. Use `make model-test`."


@pytest.fixture(scope="session")
def agents_file(tmp_path_factory):
    file = tmp_path_factory.mktemp("agents") / "agents.toml"
    # `up` hands the runtime only the variables that the file names at that time.
    file.write_text(f'[providers.server]\nbase_url = "http://{LOOPBACK}"\napi_key_env = "SERVER_KEY"\n')
    return file


@pytest.fixture(scope="session")
def platform(servers, agents_file, tmp_path_factory):
    with Platform(
        tmp_path_factory.mktemp("platform"),
        WAKELINE_POSTGRES_URL=servers.create_database("platform"),
        WAKELINE_RABBITMQ_URL=servers.rabbitmq_url,
        WAKELINE_AGENTS_FILE=str(agents_file),
        SERVER_KEY=KEY,
    ) as platform:
        platform.cli("up", "--detach", "--sandbox", check=True)
        yield platform


@pytest.fixture
def use_model(platform, agents_file):
    """Makes a model the reviewer's. `settings` are further keys of its provider."""

    def use(url, api, model, max_calls=20, **settings):
        base_url = url if api == "anthropic_messages" else f"{url}/v1"
        sections = {
            "providers.server": {"api": api, "base_url": base_url, "api_key_env": "SERVER_KEY", **settings},
            "profiles.reviewer": {"provider": "server", "model": model, "max_model_calls": max_calls},
        }
        lines = []
        for name, keys in sections.items():
            lines += [f"[{name}]", *(f"{key} = {json.dumps(value)}" for key, value in keys.items())]
        agents_file.write_text("\n".join(lines))
        restart_runtime(platform, signal.SIGTERM)

    return use


@pytest.fixture
def repository(tmp_path):
    """A git repository whose branch uses an undefined name on line 2 of `prices.py`."""
    repository = Repository(tmp_path / "shop")
    repository.commit({"prices.py": "def total(prices):\n    return sum(prices)\n"})
    repository.branch("add-tax")
    repository.commit({"prices.py": "def total(prices):\n    return sum(prices) * tax\n"}, "Add tax")
    return repository


@pytest.fixture(scope="session")
def serving(tmp_path_factory):
    """Runs a server on loopback, with none of our variables, and gives its URL. Its log is kept under `BUILD`."""

    @contextmanager
    def serve(program, *arguments, health_path, log_name, **variables):
        home, log_file = tmp_path_factory.mktemp(program.name), BUILD / f"{log_name}.log"
        with PortClaims() as ports, log_file.open("w") as log:
            port = ports.claim()
            url = f"http://{LOOPBACK}:{port}"
            server = subprocess.Popen(
                [program, *map(str, arguments), "--host", LOOPBACK, "--port", str(port)],
                env={"PATH": os.defpath, "HOME": str(home), **variables},
                cwd=home,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

            def is_ready():
                if server.poll() is not None:
                    pytest.fail(f"{program.name} exited:\n{log_file.read_text()[-2000:]}")
                with suppress(httpx.TransportError):
                    return httpx.get(url + health_path, trust_env=False).is_success

            try:
                eventually(is_ready, timeout=300)
                yield url
            finally:
                server.kill()
                server.wait()

    return serve
