"""docs/command-line.md, run from top to bottom."""

import os
import re
import subprocess
from pathlib import Path

from tests.support.cli_runner import Shell
from tests.support.local_platform import WAKELINE

GUIDE = Path(__file__).parents[2] / "docs/command-line.md"


def test_the_guides_examples_run(tenant, tmp_path):
    script = "\n".join(re.findall(r"^```sh\n(.*?)^```", GUIDE.read_text(), re.DOTALL | re.MULTILINE))
    env = Shell.of(tenant).env | {"PATH": f"{Path(WAKELINE).parent}{os.pathsep}{os.environ['PATH']}"}
    ran = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", script], env=env, cwd=tmp_path, capture_output=True, text=True
    )
    assert ran.returncode == 0, ran.stderr
    for shown in (": Read this, then go on.\n  [stand-in model]", "That will do.", "Rebuilt exactly", "called a tool"):
        assert shown in ran.stdout
    assert "The build is red." in ran.stdout, "the attached file is among what the model was sent"
    assert "\x1b" not in ran.stdout + ran.stderr
