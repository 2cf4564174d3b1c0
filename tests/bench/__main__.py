"""`make bench`. See docs/performance.md."""

import argparse
import importlib
import json
import os
import signal
import sys
import tempfile
from pathlib import Path

from tests.bench.chart import chart
from tests.bench.measurements import Skipped
from tests.bench.platform_and_peers import Stage
from tests.bench.report import line, machine
from tests.support.postgres_and_rabbitmq import running_servers
from wakeline_cli.embedded.binaries import Source

# Each is a module in scenarios/, whose `measure(stage)` yields results.
ROWS = (
    *("append", "append-one", "read", "fork", "storage", "ingest", "step", "review", "publish", "growth", "fairness"),
    *("langgraph-storage", "langgraph-step", "adk"),
    *("idle", "hops", "search", "feedback", "acceptance", "statistics"),
)
OUTPUT = Path("build", "bench.json")


def main():
    parser = argparse.ArgumentParser(prog="make bench")
    parser.add_argument("only", nargs="*", metavar="ONLY")
    names = parser.parse_args().only or ROWS
    if unknown := [name for name in names if name not in ROWS]:
        parser.error(f"No row is named {unknown[0]}. Choose from {', '.join(ROWS)}.")

    source = Source.from_environment()
    for name in [name for name in os.environ if name.startswith(("OPENAI_", "ANTHROPIC_", "WAKELINE_", "OTEL_"))]:
        del os.environ[name]
    # A cancelled run must still stop its servers and remove their data.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    OUTPUT.parent.mkdir(exist_ok=True)
    results = []
    with tempfile.TemporaryDirectory() as folder, running_servers(Path(folder), source) as servers:
        report = {"machine": machine(servers), "skipped": {}}
        for name in names:
            try:
                with Stage(servers, Path(folder)) as stage:
                    results += _measure(name, stage)
            except Skipped as reason:
                report["skipped"][name] = str(reason)
            report["results"] = [each.as_json() for each in results]
            OUTPUT.write_text(json.dumps(report, indent=2))
    OUTPUT.with_suffix(".svg").write_text(chart(report["results"]))
    missed = [result.name for result in results if result.is_met is False]
    sys.stdout.write(f"\nMissed: {', '.join(missed) or 'nothing'}. Every round is in {OUTPUT}.\n")
    for name, reason in report["skipped"].items():
        sys.stdout.write(f"Skipped: {name}. {reason}\n")


def _measure(name, stage):
    for result in importlib.import_module(f"tests.bench.scenarios.{name.replace('-', '_')}").measure(stage):
        sys.stdout.write(f"{line(result)}\n")
        sys.stdout.flush()
        yield result


if __name__ == "__main__":
    main()
