"""Builds the client's wheel, and runs a program that uses it."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
SOURCE = ROOT / "libs" / "wakeline"
# These keep agent frameworks from sending telemetry or downloading anything when they are imported.
_OFFLINE = {
    "ANONYMIZED_TELEMETRY": "false",
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "DO_NOT_TRACK": "1",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "true",
    "OTEL_SDK_DISABLED": "true",
}


def build_wheel(folder):
    hatchling = Path(sys.executable).with_name("hatchling")
    subprocess.run([hatchling, "build", "--target", "wheel", "--directory", folder], cwd=SOURCE, check=True)
    (wheel,) = folder.glob("wakeline_client-*.whl")
    return wheel


def run_smoke_program(python, tenant, folder, *modules, **variables):
    """Runs `smoke_program.py` with the command `python`, as a member of the tenant and in a clean environment."""
    access = {"HOME": str(folder), "WAKELINE_HOME": str(tenant.platform.home), "WAKELINE_TOKEN": tenant.token("author")}
    command = [*python, Path(__file__).with_name("smoke_program.py"), *modules]
    subprocess.run(command, cwd=folder, env=_OFFLINE | access | variables, check=True, timeout=600)
