"""`make chaos`. See docs/chaos.md."""

import argparse
import os
import random
import re
import shutil
import signal
import sys
from pathlib import Path

import uvloop

from tests.chaos.experiment import run
from tests.chaos.report import report
from tests.chaos.settings import Plan
from tests.support.postgres_and_rabbitmq import running_servers
from wakeline_cli.embedded.binaries import Source

SAFEGUARDS = ("marker-search", "inbox", "request-key")


def main():
    parser = argparse.ArgumentParser(prog="make chaos")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--faults", type=int, default=Plan.faults)
    parser.add_argument("--kinds", type=re.compile, default="")
    parser.add_argument("--off", nargs="*", choices=SAFEGUARDS, default=[])
    arguments = parser.parse_args()
    if not 1 <= arguments.faults <= 500:
        parser.error("FAULTS must be from 1 to 500, which is what the sandbox's log holds.")
    plan = Plan(arguments.seed, arguments.faults, kinds=arguments.kinds.pattern, switched_off=tuple(arguments.off))

    source = Source.from_environment()
    for name in [name for name in os.environ if name.startswith(("WAKELINE_", "OTEL_"))]:
        del os.environ[name]
    # A cancelled run must still stop its servers and remove their data.
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    folder = Path("build", "chaos", "-".join([str(plan.seed), *plan.switched_off]))
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "logs").mkdir(parents=True)
    sys.stdout.write(f"Seed {plan.seed}, {plan.faults} faults. The logs are in {folder}.\n\n")
    sys.stdout.flush()
    with running_servers(folder.absolute() / "logs", source) as servers:
        outcome = uvloop.run(run(plan, servers, folder.absolute()))
    sys.stdout.write(f"{report(outcome)}\n")
    return 0 if outcome.passes and outcome.is_inside_the_bound else 1


if __name__ == "__main__":
    sys.exit(main())
