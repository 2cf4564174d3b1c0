"""Installs the client into new environments, and calls one platform from each."""

import json
import subprocess
import sys
import tomllib

import pytest
from packaging.version import Version

from tests.adapters.frameworks_environment import ADAPTERS, run_suite
from tests.client.build_wheel import ROOT, SOURCE, build_wheel, run_smoke_program

pytestmark = pytest.mark.timeout(1800)

MAX_PACKAGES = 8
MAX_BYTES = 30 * 10**6
# Each framework's distribution, and the module that its users import.
FRAMEWORKS = {
    "google-adk": "google.adk.agents",
    "pydantic-ai": "pydantic_ai",
    "langgraph": "langgraph.graph",
    "strands-agents": "strands",
    "crewai": "crewai",
}
# What each adapter's suite needs beside its extra: the framework's own store or tests, to compare with.
COMPARED_WITH = {
    "adk": ["asyncpg", "sqlalchemy[asyncio]"],
    "langgraph": ["langgraph-checkpoint-conformance", "langgraph-checkpoint-postgres", "psycopg[binary]"],
    "pydantic-ai": [],
}


def uv(*arguments):
    return subprocess.check_output([sys.executable, "-m", "uv", *map(str, arguments)], text=True)


class VirtualEnvironment:
    def __init__(self, path):
        uv("venv", "--quiet", "--python", sys.executable, path)
        self.path, self.python = path, path / "bin" / "python"

    def install(self, *arguments):
        """Returns the version of every package that the environment then has."""
        uv("pip", "install", "--quiet", "--python", self.python, *arguments)
        listed = json.loads(uv("pip", "list", "--quiet", "--python", self.python, "--format", "json"))
        return {package["name"]: package["version"] for package in listed}

    def size(self):
        return sum(path.stat().st_size for path in (self.path / "lib").rglob("*") if path.is_file())


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    return build_wheel(tmp_path_factory.mktemp("wheel"))


@pytest.fixture
def venv(tmp_path):
    return VirtualEnvironment(tmp_path / "venv")


def test_the_newest_dependencies_work_and_are_small(wheel, venv, tenant, tmp_path):
    versions, size = venv.install(wheel), venv.size()
    sys.stdout.write(f"{versions}: {size / 10**6:.1f} MB\n")
    assert len(versions) <= MAX_PACKAGES
    assert size <= MAX_BYTES
    run_smoke_program([venv.python, "-W", "error"], tenant, tmp_path)


def test_the_oldest_dependencies_work(wheel, venv, tenant, tmp_path):
    requirements = tomllib.loads((SOURCE / "pyproject.toml").read_text())["project"]["dependencies"]
    versions = venv.install(wheel, *(requirement.replace(">=", "==") for requirement in requirements))
    sys.stdout.write(f"{versions}\n")
    assert Version(versions["protobuf"]) <= Version("5.29")
    run_smoke_program([venv.python, "-W", "error"], tenant, tmp_path)


def test_the_client_installs_from_a_git_url(venv, tenant, tmp_path):
    versions = venv.install(f"git+{ROOT.as_uri()}#subdirectory=libs/wakeline")
    assert [name for name in versions if name.startswith("wakeline")] == ["wakeline-client"]
    run_smoke_program([venv.python], tenant, tmp_path)


def test_the_whole_product_installs_from_a_git_url(venv, tenant, tmp_path):
    versions = venv.install(f"git+{ROOT.as_uri()}")
    assert [name for name in versions if name.startswith("wakeline")] == ["wakeline"]
    subprocess.run([venv.path / "bin" / "wakeline", "status"], env=tenant.platform.env, check=True)
    run_smoke_program([venv.python], tenant, tmp_path)


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_the_client_installs_beside_a_framework_without_changing_its_packages(framework, wheel, venv, tenant, tmp_path):
    alone = venv.install(framework)
    # `--upgrade` resolves both afresh, as `pip install FRAMEWORK CLIENT` does in a new environment.
    for arguments in ([wheel], ["--upgrade", framework, wheel]):
        together = venv.install(*arguments)
        assert {name: together[name] for name in alone} == alone
    used = {name: together[name] for name in (framework, "grpcio", "protobuf")}
    sys.stdout.write(f"{used}: added {sorted(together.keys() - alone.keys())} to {len(alone)} packages\n")
    run_smoke_program([venv.python], tenant, tmp_path, FRAMEWORKS[framework])


@pytest.mark.parametrize("adapter", ADAPTERS)
def test_an_adapter_works_with_its_newest_framework_alone(adapter, wheel, venv, tenant, servers, tmp_path):
    venv.install(f"{wheel}[{adapter}]")
    # Before anything else is installed, which could stand in for a dependency that the extra lacks.
    subprocess.run([venv.python, "-c", f"import wakeline.adapters.{adapter.replace('-', '_')}"], check=True)
    venv.install("pytest", "pytest-asyncio", "opentelemetry-sdk", *COMPARED_WITH[adapter])
    run_suite(adapter, tenant, servers, tmp_path, python=venv.python)
