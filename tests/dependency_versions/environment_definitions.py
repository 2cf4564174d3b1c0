"""The ways in which users come to have Wakeline's dependencies. To try another, add a row to `ENVIRONMENTS`."""

import re
import subprocess
import sys
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import Requirement

ROOT = Path(__file__).parents[2]
_PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]

REQUIRED = [Requirement(line) for line in _PROJECT["dependencies"]]
EXTRAS = {name: list(map(Requirement, lines)) for name, lines in _PROJECT["optional-dependencies"].items()}
DEVELOPMENT = {requirement.name: requirement for requirement in EXTRAS.pop("dev")}
OPTIONAL = [requirement for requirements in EXTRAS.values() for requirement in requirements]

# What the checks run, as pytest takes it. Each is a part of the usual suite.
SUITES = {
    "an outside agent": ["tests/runtime/test_acp.py", "tests/runtime/test_acp_units.py"],
    "MCP": ["tests/runtime/test_executors_mcp.py", "tests/publisher/test_tools.py"],
    "the model SDKs": ["tests/runtime/test_providers.py"],
    "the adapters": ["tests/history/test_openai_agents.py", "tests/trajectory/test_exporters.py"],
    "the console": ["tests/console/test_requests.py"],
    "the commands": [
        "tests/cli",
        "tests/history/test_cli_sessions_and_tenants.py",
        "tests/runtime/test_command_line.py",
        "tests/trajectory/test_cli_runs_and_usage.py",
    ],
}
TESTS = tuple(path for paths in SUITES.values() for path in paths)


@dataclass(frozen=True)
class Environment:
    # Given the wheel and the requirements that are wanted, the arguments of each `pip install` in turn.
    installs: Callable[[str, list[Requirement]], list[list[str]]]
    tests: tuple[str, ...] = TESTS
    is_default: bool = True


def _newest(wheel, _requirements):
    return [[wheel]]


def _oldest(wheel, requirements):
    """pip cannot prefer old versions, so uv chooses them."""
    command = [sys.executable, "-m", "uv", "pip", "compile", "-", "--resolution", "lowest-direct"]
    plain = ["--quiet", "--no-header", "--no-annotate", "--python", sys.executable]
    chosen = subprocess.check_output([*command, *plain], input="\n".join(map(str, requirements)), text=True)
    return [[wheel, *chosen.split()]]


def _unbounded(wheel, requirements):
    return [[re.sub(r"<[^,;]+,|,<[^,;]+", "", str(each)) for each in requirements], ["--no-deps", wheel]]


ENVIRONMENTS = {
    # What `pip install` gives today.
    "newest": Environment(_newest, (*TESTS, "tests/dependency_versions/upper_bounds.py")),
    # Each of our own dependencies at the oldest version that its bounds allow.
    "oldest": Environment(_oldest),
    # The upper bounds ignored, to learn which of them can be raised.
    "unbounded": Environment(_unbounded, is_default=False),
}
