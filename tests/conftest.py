import os
import signal
import uuid

import pytest

from tests.support.local_platform import Platform
from tests.support.postgres_and_rabbitmq import running_servers
from tests.support.tenant import Tenant
from wakeline_chassis import gc_tuning
from wakeline_cli.embedded.binaries import Source
from wakeline_sandbox.client import SandboxClient

SERVER_SOURCE = Source.from_environment()
# Jobs take files in order. One of these at the end would leave the other job with nothing to do.
LONGEST_FIRST = (
    "tests/chaos/",
    "tests/publisher/test_publishing_once.py",
    "tests/erasure/",
    "tests/local/",
    "tests/cli/test_auto_started_platform.py",
    "tests/end_to_end/",
    "tests/runtime/",
    "tests/console/",
    "tests/robustness/",
    "tests/contract/",
    "tests/cli/",
    "tests/publisher/",
)


def pytest_configure():
    # No test may reach a real provider, or the developer's own platform.
    vendors = ("OPENAI_", "ANTHROPIC_", "AZURE_", "GEMINI_", "GOOGLE_", "OPENROUTER_", "DEEPSEEK_", "XAI_", "OLLAMA_")
    for name in [name for name in os.environ if name.startswith((*vendors, "WAKELINE_", "OTEL_"))]:
        del os.environ[name]
    # A cancelled run must still stop its servers and remove their data.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # A shell starts a background job with SIGINT ignored. The programs that tests interrupt must not inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    gc_tuning.before_imports()


def pytest_collection_modifyitems(items):
    def turn(item):
        return next((n for n, path in enumerate(LONGEST_FIRST) if item.nodeid.startswith(path)), len(LONGEST_FIRST))

    items.sort(key=turn)


def pytest_collection_finish():
    gc_tuning.after_startup()


@pytest.fixture(scope="session")
def servers(tmp_path_factory):
    with running_servers(tmp_path_factory.mktemp("servers"), SERVER_SOURCE) as servers:
        yield servers


@pytest.fixture(scope="session")
def platform(servers, tmp_path_factory):
    with Platform(
        tmp_path_factory.mktemp("platform"),
        WAKELINE_POSTGRES_URL=servers.create_database("platform"),
        WAKELINE_RABBITMQ_URL=servers.rabbitmq_url,
        WAKELINE_LEASE_SECONDS="5",
        WAKELINE_GITHUB_TIMEOUT_SECONDS="5",
        WAKELINE_SETTLING_SECONDS="2",
        WAKELINE_WRITE_INTERVAL_SECONDS="0",
        WAKELINE_PUSH_QUIET_SECONDS="3",
        # For outside agents. Named so, because a local platform hands its services few other variables.
        LC_AGENT_KEY="made-up-key-for-an-outside-agent",
        LC_SERVICE_MARKER="made-up-marker-that-no-child-gets",
    ) as platform:
        platform.cli("up", "--detach", "--sandbox", check=True)
        yield platform


@pytest.fixture(scope="session")
def shared_sandbox(platform):
    with SandboxClient(platform.status().sandbox.url) as sandbox:
        yield sandbox


@pytest.fixture
def tenant(platform, shared_sandbox):
    with Tenant(platform, shared_sandbox) as tenant:
        yield tenant
    shared_sandbox.clear_faults()
    platform.wait_until_healthy()


@pytest.fixture
def stopped(tmp_path):
    """A platform with a new data folder, which has not been started."""
    with Platform(tmp_path / "home") as platform:
        yield platform


@pytest.fixture
def existing_servers(servers, tmp_path):
    """The variables that spare a platform the start of its own servers."""
    return {
        "WAKELINE_POSTGRES_URL": servers.create_database(f"home_{uuid.uuid4().hex[:8]}"),
        "WAKELINE_RABBITMQ_URL": servers.spare_rabbitmq_url,
    }
