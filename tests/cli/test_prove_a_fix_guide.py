"""docs/prove-a-fix.md, run command by command on a platform of its own."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.support.local_platform import WAKELINE, Platform

GUIDE = (Path(__file__).parents[2] / "docs/prove-a-fix.md").read_text()


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", GUIDE, re.DOTALL | re.MULTILINE)


@pytest.mark.slow
def test_the_guide_leads_from_a_thumbs_down_to_a_replay_that_shows_the_fix(existing_servers, tmp_path):
    with Platform(tmp_path / "try-replay", **existing_servers) as platform:
        env = platform.env | {"PATH": f"{Path(WAKELINE).parent}{os.pathsep}{os.environ['PATH']}"}
        script = ["bash", "-euxo", "pipefail", "-c", "\n".join(blocks("sh"))]
        ran = subprocess.run(script, env=env, cwd=tmp_path, capture_output=True, text=True, stdin=subprocess.DEVNULL)
        assert ran.returncode == 0, ran.stderr
        assert [shown for shown in blocks("text") if shown not in ran.stdout] == [], ran.stdout
        assert "The replay passed kept-rejected, lost-accepted." in ran.stderr

        unfixed = platform.cli("replay", "--set=judged", "--profile=reviewer", "--yes", "--fail-on=kept-rejected")
        assert (unfixed.returncode, "1 of 1 rejected findings were kept" in unfixed.stderr) == (6, True)
