"""Checks the container image's definition without building the image."""

import re

from tests.deploy.chart_files import CHART, ROOT
from tests.deploy.cluster.fetch_tools import hadolint, image_prefix, run
from wakeline_chassis.services import EVERY_SERVICE

DOCKERFILE = ROOT / "deploy" / "image" / "Dockerfile"


def test_hadolint_finds_nothing():
    run(hadolint(), "--failure-threshold=style", DOCKERFILE)


def test_the_image_and_the_chart_agree_on_a_user_who_is_not_root():
    (user,) = re.findall(r"^USER (\d+):", DOCKERFILE.read_text(), re.MULTILINE)
    assert int(user) > 0
    assert f"runAsUser: {user}\n" in (CHART / "templates" / "_pod.tpl").read_text()


def test_every_service_loads_from_what_the_script_installs():
    prefix = image_prefix()
    (version,) = re.findall(r"^appVersion: (.+)", (CHART / "Chart.yaml").read_text(), re.MULTILINE)
    assert run(prefix / "bin" / "wakeline", "--version", env={}).stdout.split() == ["wakeline", version]
    modules = ", ".join(f"{service.package}.app" for service in EVERY_SERVICE.values())
    run(prefix / "bin" / "python", "-I", "-c", f"import {modules}")
    assert not {"pip", "ruff", "pytest"} & {path.name for path in (prefix / "bin").iterdir()}
