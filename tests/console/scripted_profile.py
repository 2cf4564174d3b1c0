"""Gives a running platform a second profile, whose model a script plays and whose tools come in two modes."""

import signal
from contextlib import contextmanager

from tests.runtime.fake_mcp_server import FakeMcpServer
from tests.support.launch_executions import restart_runtime
from tests.support.scripted_model import ScriptedModel
from wakeline_cli.local.home import Home

_PROFILE = """
[providers.scripted]
api = "anthropic_messages"
base_url = "{model}"
price = {{ input = "1", output = "10" }}

[mcp_servers.desk]
url = "{desk}"

[profiles.clerk]
provider = "scripted"
model = "scripted"
modes.everything.desk = ["*"]
modes.looking.desk = ["look*"]
"""


@contextmanager
def clerk_on(platform):
    file = Home(platform.home).agents
    usual = file.read_text()
    with ScriptedModel() as model, FakeMcpServer() as desk:
        file.write_text(usual + _PROFILE.format(model=model.base_url("anthropic_messages"), desk=desk.url))
        try:
            restart_runtime(platform, signal.SIGTERM)
            yield model
        finally:
            file.write_text(usual)
            restart_runtime(platform, signal.SIGTERM)
