"""`make latest-test`: installs the wheels as users do, without our pins, and checks that they work."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import venv

from tests.dependency_versions.environment_definitions import (
    DEVELOPMENT,
    ENVIRONMENTS,
    EXTRAS,
    OPTIONAL,
    REQUIRED,
    ROOT,
)

BUILD = ROOT / "build" / "latest"
_PINNED_TOOLS = (
    *("pytest", "pytest-asyncio", "pytest-grpc", "pytest-timeout"),
    *("atif", "hatchling", "hypothesis", "import-linter", "openapi-schema-validator", "playwright"),
)
# Its version must match that of the OpenTelemetry packages which are already installed.
_TOOLS = [*(str(DEVELOPMENT[name]) for name in _PINNED_TOOLS), "opentelemetry-exporter-otlp-proto-http"]
_STEP_SECONDS = 1800
# The demo must reach neither a real provider nor the developer's own platform.
_VARIABLES = {
    name: value
    for name, value in os.environ.items()
    if name == "WAKELINE_SERVER_SOURCE"
    or not name.startswith(("OPENAI_", "ANTHROPIC_", "WAKELINE_", "OTEL_", "PYTHONPATH"))
}


def run(*command, **options):
    options = {"cwd": ROOT, "env": _VARIABLES, "text": True} | options
    return subprocess.run(list(map(str, command)), check=True, timeout=_STEP_SECONDS, **options)


def check(name, wheel, pytest_arguments):
    environment, prefix = ENVIRONMENTS[name], BUILD / name
    pip = sys.executable, "-m", "pip", "--python", prefix / "bin" / "python"

    def step(text):
        sys.stderr.write(f"== {name}: {text}\n")

    def install(target, requirements):
        for arguments in environment.installs(target, requirements):
            run(*pip, "install", "--quiet", *arguments)

    step("installing the wheel")
    venv.create(prefix, symlinks=True)
    install(str(wheel), REQUIRED)
    # Before anything else is installed, which could stand in for a dependency that we forgot to declare.
    step("running the demo")
    run_demo(prefix / "bin" / "wakeline")

    step("installing the extras and the test tools")
    install(f"{wheel}[{','.join(EXTRAS)}]", [*REQUIRED, *OPTIONAL])
    versions = prefix / "versions.txt"
    versions.write_text(run(*pip, "freeze", "--exclude", "wakeline", stdout=subprocess.PIPE).stdout)
    run(*pip, "install", "--quiet", "--constraint", versions, *_TOOLS)
    step(f"testing the versions in {versions.relative_to(ROOT)}")
    run(prefix / "bin" / "pytest", "-q", "-m", "not slow", *environment.tests, *pytest_arguments)


def run_demo(wakeline):
    with tempfile.TemporaryDirectory() as folder:
        apart = {"cwd": folder, "env": _VARIABLES | {"WAKELINE_HOME": f"{folder}/home"}}
        try:
            review = json.loads(run(wakeline, "demo", "--json", stdout=subprocess.PIPE, **apart).stdout)
        finally:
            run(wakeline, "down", "--purge", "--yes", **apart)
    assert review["findings"], review


def main():
    parser = argparse.ArgumentParser(description="Other arguments go to pytest.")
    defaults = [name for name, environment in ENVIRONMENTS.items() if environment.is_default]
    parser.add_argument("--only", nargs="+", choices=[*ENVIRONMENTS, "client"], default=[*defaults, "client"])
    options, pytest_arguments = parser.parse_known_args()

    shutil.rmtree(BUILD, ignore_errors=True)
    run(sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", BUILD)
    (wheel,) = BUILD.glob("*.whl")
    failed = []
    for name in options.only:
        try:
            if name == "client":
                run(
                    sys.executable,
                    "-m",
                    "pytest",
                    "-q",
                    "-rP",
                    "tests/dependency_versions/client_installs.py",
                    *pytest_arguments,
                )
            else:
                check(name, wheel, pytest_arguments)
        except subprocess.SubprocessError as error:
            sys.stderr.write(f"{error}\n")
            failed.append(name)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


main()
