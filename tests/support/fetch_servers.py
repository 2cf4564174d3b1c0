"""Starts PostgreSQL and RabbitMQ once, which downloads them if this machine has none."""

import tempfile
from pathlib import Path

from tests.support.postgres_and_rabbitmq import running_servers
from wakeline_cli.embedded.binaries import Source

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, running_servers(Path(folder), Source.from_environment()):
        pass
