"""`make dump`."""

import argparse
import os
import signal
import sys

from tests.releases.create_dump import Refused, make, version_to_dump
from tests.releases.release_folder import PROJECT

parser = argparse.ArgumentParser(prog="make dump", description="Stores data that every later release must open.")
parser.add_argument("version", nargs="?", help="It must be the one in pyproject.toml.")
asked = parser.parse_args().version

# No setting or key of the developer's may reach the dump.
for name in [name for name in os.environ if name.startswith(("OPENAI_", "ANTHROPIC_", "WAKELINE_", "OTEL_"))]:
    del os.environ[name]
signal.signal(signal.SIGTERM, signal.default_int_handler)

try:
    folder = make(version_to_dump(PROJECT, asked))
except Refused as refusal:
    sys.exit(f"error: {refusal}")
size = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
sys.stdout.write(f"Wrote {folder.relative_to(PROJECT)}, {size // 1000} KB.\n")
