"""Counts the requests to GitHub, from the submission of 20 findings until nothing is left to publish."""

import tempfile
from pathlib import Path

from tests.bench.measurements import Figure, Result
from tests.support.external_agent_run import MOST_REQUESTS, MOST_WRITES, OutsideRun
from tests.support.git_repositories import two_changed_lines


def measure(stage):
    platform = stage.platform()
    repository = two_changed_lines(Path(stage.enter_context(tempfile.TemporaryDirectory())))
    # An agent may or may not have shown its check as in progress before.
    rounds = [
        OutsideRun.on(stage.tenant(platform), repository).publish_twenty_findings(begun=begun)
        for begun in (False, True)
    ]
    writes = [[each for each in requests if each.method != "GET"] for requests in rounds]
    for unit, counted, most in (("requests", rounds, MOST_REQUESTS), ("writes", writes, MOST_WRITES)):
        # The bound holds for each case, so the worse one is what is compared.
        worst = Figure("Wakeline", unit, [max(map(len, counted))])
        listed = [[f"{each.method} {each.path}" for each in requests] for requests in counted]
        yield Result(f"publish, {unit}", worst, Figure("allowed", unit, [most]), at_most=1, details={unit: listed})
