"""While these tests run, the shared platform's runtime also has the profiles of `agents.toml`."""

import signal
import string
import sys
import uuid
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.runtime.fake_mcp_server import FakeMcpServer
from tests.runtime.model_streams import replaying_server
from tests.runtime.provider_imitations import DIALECTS, profile_of
from tests.support.git_repositories import Repository
from tests.support.launch_executions import Agents, restart_runtime
from tests.support.scripted_model import API_NAMES, Say, ScriptedModel
from wakeline_cli.local.home import Home


@pytest.fixture(scope="package")
def rig(platform, tmp_path_factory):
    repository = tmp_path_factory.mktemp("library")
    Repository(repository).commit({"README.md": "A listed repository.\n"})
    tenants = {
        name: f"{name}-{uuid.uuid4().hex[:8]}"
        for name in ("thrifty", "frugal", "orderly", "crowded", "cramped", "sparing", "shared")
    }

    file = Home(platform.home).agents
    usual = file.read_text()
    with ScriptedModel() as model, FakeMcpServer() as desk:
        added = string.Template(Path(__file__).with_name("agents.toml").read_text()).substitute(
            {api: model.base_url(api) for api in API_NAMES},
            desk=desk.url,
            repository=repository,
            long_instructions="Mind the rules. " * 2000,
            python=Path(sys.executable).resolve(),
            python_prefix=Path(sys.base_prefix).resolve(),
            scripted_agent=Path(__file__).with_name("scripted_agent.py"),
            **tenants,
        )
        file.write_text(usual + added + "".join(map(profile_of, DIALECTS)))
        try:
            restart_runtime(platform, signal.SIGTERM)
            yield SimpleNamespace(model=model, desk=desk, **tenants)
        finally:
            file.write_text(usual)
            restart_runtime(platform, signal.SIGTERM)


@pytest.fixture(scope="package")
def reply_to():
    with replaying_server() as reply_to:
        yield reply_to


@pytest.fixture
def model(rig):
    """A scripted model that answers "Done." by default. No request may break its provider's rules."""
    rig.model.answer = lambda request: Say("Done.")
    rig.model.requests, rig.model.rejected = [], []
    yield rig.model
    assert [request.problem for request in rig.model.rejected] == []


@pytest.fixture
def desk(rig):
    rig.desk.reset()
    yield rig.desk
    rig.desk.release.set()


@pytest.fixture
def agents(tenant, model):
    """A helper that launches agents as a member of the tenant."""
    with Agents(tenant.member()) as agents:
        yield agents
