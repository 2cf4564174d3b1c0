"""Runs a suite from `suites/` in an environment that has the agent frameworks, against a tenant of the platform."""

import os
import subprocess
import sys
import uuid
from pathlib import Path

ROOT = Path(__file__).parents[2]
SUITES = Path(__file__).with_name("suites")
# `make install` creates it, from requirements.txt.
PYTHON = ROOT / "build" / "frameworks" / "bin" / "python"
# Each adapter's extra, which also names its suite and its guide.
ADAPTERS = ("adk", "langgraph", "pydantic-ai")
# The frameworks report to nobody.
QUIET = {"LANGSMITH_TRACING": "false", "PYDANTIC_AI_NO_BANNER": "1", "DO_NOT_TRACK": "1"}


def run_suite(adapter, tenant, servers, folder, *arguments, python=PYTHON, **variables):
    variables = {
        **QUIET,
        "PATH": os.environ["PATH"],
        "HOME": str(folder),
        "WAKELINE_HOME": str(tenant.platform.home),
        "WAKELINE_TOKEN": tenant.token("service", "operator"),
        "TOKEN_OF_ANN": tenant.token("ann"),
        # For the framework's own store, to compare with.
        "POSTGRES_URL": servers.create_database(f"peer_{uuid.uuid4().hex[:8]}"),
        **{name: value for name, value in os.environ.items() if name.startswith("FUZZ_")},
        **variables,
    }
    suite = SUITES / f"{adapter.replace('-', '_')}_suite.py"
    command = [python, "-m", "pytest", "-q", "--tb=short", "-c", SUITES / "pytest.ini", suite, *arguments]
    done = subprocess.run(command, env=variables, cwd=folder, capture_output=True, text=True, check=False)
    sys.stdout.write(done.stdout + done.stderr)
    assert done.returncode == 0, "The suite's own report is in the captured output."
