import os
import signal

import pytest

from tests.support.servers import running_servers
from wakeline_cli.embedded.programs import Source

SERVER_SOURCE = Source.from_environment()


def pytest_configure():
    # No test may reach a real provider, or the developer's own platform.
    for name in [name for name in os.environ if name.startswith(("OPENAI_", "WAKELINE_", "OTEL_"))]:
        del os.environ[name]
    # A cancelled run must still stop its servers and remove their data.
    signal.signal(signal.SIGTERM, signal.default_int_handler)


@pytest.fixture(scope="session")
def servers(tmp_path_factory):
    with running_servers(tmp_path_factory.mktemp("servers"), SERVER_SOURCE) as servers:
        yield servers
