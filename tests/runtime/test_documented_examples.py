"""The examples in docs/runtime.md work, and the docs describe every key of the agents file."""

import re
import subprocess
import sys
from pathlib import Path

from wakeline_runtime.config import agents_file, agents_schema

GUIDE = (Path(__file__).parents[2] / "docs" / "runtime.md").read_text()


def examples(language):
    return "\n".join(re.findall(rf"^```{language}\n(.*?)^```", GUIDE, re.DOTALL | re.MULTILINE))


def test_the_python_examples_run(tenant, platform):
    env = platform.env | {"WAKELINE_TOKEN": tenant.token("author")}
    done = subprocess.run(
        [sys.executable, "-c", examples("python")], env=env, capture_output=True, text=True, timeout=120
    )
    assert (done.returncode, done.stderr, done.stdout.count("stand-in") >= 3) == (0, "", True)


def test_the_agents_file_loads(tmp_path):
    (tmp_path / "agents.toml").write_text(examples("toml"))
    helper = agents_file.load(tmp_path / "agents.toml").profiles["helper"]
    assert [helper.allows(mode, "tickets", "close_ticket") for mode in helper.modes] == [False, True]


def test_every_key_is_described():
    sections = (
        agents_schema.Provider,
        agents_schema.Profile,
        agents_schema.McpServer,
        agents_schema.Repository,
        agents_schema.TenantLimits,
    )
    keys = {key for section in sections for key in section.model_fields}
    pages = GUIDE + (Path(__file__).parents[2] / "docs" / "models.md").read_text()
    assert {key for key in keys if not re.search(rf"`{key}[`.]", pages)} == set()
