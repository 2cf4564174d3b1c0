import sys
from pathlib import Path

import mcp
import pytest

from tests.runtime.fake_mcp_server import FakeMcpServer
from tests.support.executors import bubblewrap_or_skip
from wakeline_runtime import prompts
from wakeline_runtime.config.agents_schema import Confinement, McpServer
from wakeline_runtime.isolation.executors import Local
from wakeline_runtime.isolation.interface import Command
from wakeline_runtime.tools.call_origin import CallOrigin
from wakeline_runtime.tools.mcp_client import ConfiguredTools
from wakeline_runtime.tools.mcp_transports import MAX_MESSAGE_BYTES, over_http, over_stdio, stdio_transport

ORIGIN = CallOrigin("acme", "zoë", "execution", "session", "run", "")
SERVER = """
from mcp.server.mcpserver import Context, MCPServer

print("A banner", flush=True)
server = MCPServer("repeater")

@server.tool(structured_output=False)
def repeat(text: str, times: int) -> str:
    return text * times

@server.tool(structured_output=False)
def whose(context: Context) -> str:
    return " ".join(context.request_context.meta[key] for key in ("wakeline/owner", "wakeline/call-id", "traceparent"))

server.run()
"""


async def test_a_real_server_answers_from_the_sandbox(tmp_path):
    python = [Path(sys.base_prefix), Path(sys.prefix)]
    command = Command([sys.executable, "-c", SERVER], tmp_path, Confinement(), read_only=python, max_line_bytes=2**20)
    async with bubblewrap_or_skip().start(command) as process, mcp.Client(stdio_transport(process)) as client:
        assert [tool.name for tool in (await client.list_tools()).tools] == ["repeat", "whose"]
        result = await client.call_tool("repeat", {"text": "é\n", "times": 100_000})
        assert result.content[0].text == "é\n" * 100_000
        with pytest.raises(mcp.MCPError, match="size limit"):
            await client.call_tool("repeat", {"text": "x", "times": 2**21})


async def test_a_real_server_reads_who_is_calling_over_stdio(tmp_path):
    command = Command([sys.executable, "-c", SERVER], tmp_path, Confinement())
    tools = ConfiguredTools(
        "repeater", McpServer(command=["repeater"]), lambda: over_stdio(Local().start(command)), ORIGIN
    )
    try:
        assert (await tools.call("whose", {}, "call")).text == f"zoë call {ORIGIN.traceparent}"
    finally:
        await tools.close()


@pytest.mark.parametrize("script", ["exit 3", "exec 9<&0; sleep 600 & read _; exit 3"])
async def test_a_server_that_exits_fails_its_requests(tmp_path, script):
    async with Local().start(Command(["sh", "-c", script], tmp_path, Confinement())) as process:
        with pytest.RaisesGroup(mcp.MCPError, flatten_subgroups=True, allow_unwrapped=True):
            async with mcp.Client(stdio_transport(process)):
                pass
        assert await process.wait() == 3


@pytest.mark.parametrize("compresses", [False, True])
async def test_an_answer_over_http_is_bounded_and_the_next_call_works(compresses):
    with FakeMcpServer() as desk:
        tools = ConfiguredTools("desk", McpServer(url=desk.url), lambda: over_http(desk.url, {}, 30), ORIGIN)
        try:
            await tools.specs()
            desk.compresses = compresses
            result = await tools.call("look", {"text": "x", "repeat": MAX_MESSAGE_BYTES})
            assert (result.failed, result.text[:1000]) == (True, prompts.OUTCOME_UNKNOWN)
            desk.compresses = False
            assert len((await tools.call("look", {"text": "x", "repeat": 2**21})).text) == len("look ") + 2**21
        finally:
            await tools.close()
