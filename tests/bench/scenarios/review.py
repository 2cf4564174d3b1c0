"""The whole command that reviews a one-line change, on a model that answers at once, beside PR-Agent's."""

import json
import time
from functools import partial

from tests.bench.measurements import Figure, Result, alternate
from tests.bench.platform_and_peers import environment
from tests.support.git_repositories import Repository
from tests.support.local_platform import Platform
from tests.support.postgres_and_rabbitmq import run_apart
from wakeline_cli.embedded.binaries import Package, Source, download

ROUNDS = 5
BEFORE = "def total(prices):\n    return sum(prices)\n"
# The stand-in model reports the undefined name, so each review has a finding to publish.
CHANGED_LINE = "    return sum(prices) + fee"
PYTHON_FOR_PR_AGENT = Package("Python", "python", "3.12", "PR-Agent needs it.")


def measure(stage):
    repository = Repository(stage.folder / "billing")
    repository.commit({"billing.py": BEFORE})
    repository.branch("change")
    repository.commit({"billing.py": BEFORE.replace("    return sum(prices)", CHANGED_LINE)})
    peer = pr_agent(stage, repository)
    # With servers of its own, which the command starts and stops too. The round that is not counted creates its data.
    platform = stage.enter_context(Platform(stage.folder / "review"))

    def compare(name, at_most):
        ours, theirs = alternate(ROUNDS, partial(wakeline_review, platform, repository), peer)
        return Result(name, Figure("Wakeline", "s", ours), Figure("PR-Agent", "s", theirs), at_most=at_most)

    yield compare("review", at_most=1.25)
    assert not platform.status().running
    platform.cli("up", "--detach", "--sandbox", check=True)
    yield compare("review: running", at_most=0.3)


def wakeline_review(platform, repository):
    began = time.perf_counter()
    printed = platform.cli("review", repository.path, "--json", check=True).stdout
    seconds = time.perf_counter() - began
    assert [(each["path"], each["line"]) for each in json.loads(printed)["findings"]] == [("billing.py", 2)]
    return seconds


def pr_agent(stage, repository):
    python = run_apart(download(PYTHON_FOR_PR_AGENT, Source.CONDA_FORGE, print)) / "bin" / "python"
    program = stage.offline_program("pr_agent_review", environment("pr-agent", python))
    diff_file = stage.folder / "billing.diff"
    repository.git("diff", "main", f"--output={diff_file}")

    def review():
        seconds, (request,) = program("review", repository=str(repository.path), diff_file=str(diff_file))
        assert CHANGED_LINE in request
        return seconds

    return review
