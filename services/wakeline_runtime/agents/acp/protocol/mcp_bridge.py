"""Serves a turn's tools to an external agent over MCP on a Unix socket, so it needs no network or credentials."""

import asyncio
import functools
import shutil
import sys
import sysconfig
import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import anyio
import mcp_types
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp.server import Server, ServerRequestContext
from mcp.shared.message import SessionMessage

from wakeline._ids_and_utf8 import encodable
from wakeline_runtime.agents.acp.update_types import SERVER_NAME
from wakeline_runtime.tools.interface import ToolServer

_RELAY = Path(__file__).with_name("mcp_relay.py")
# A Unix socket path is limited to about 100 bytes, which rules out the workspace root and a long TMPDIR.
_MAX_TEMP_DIR_BYTES = 60
# Above the largest tool arguments allowed, so that an oversized call gets a tool error and not a disconnect.
_MAX_MESSAGE_BYTES = 8 * 2**20
_MAX_CONNECTIONS = 8


class Relay(NamedTuple):
    argv: Sequence[str]
    # The paths that a sandbox must mount for the relay to run.
    paths: Sequence[Path]


@asynccontextmanager
async def serve_tools(tools: ToolServer) -> AsyncIterator[Relay]:
    server = _server(tools)
    connections: set[asyncio.Task[None]] = set()

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if len(connections) >= _MAX_CONNECTIONS:
            writer.close()
            return
        connection = asyncio.create_task(_serve(server, reader, writer))
        connections.add(connection)
        connection.add_done_callback(connections.discard)
        connection.add_done_callback(lambda _: writer.transport.abort())

    is_short = len(tempfile.gettempdir().encode()) <= _MAX_TEMP_DIR_BYTES
    # Only the service's user can enter this folder, and only this turn's sandbox mounts it.
    folder = Path(tempfile.mkdtemp(prefix="wakeline-tools-", dir=None if is_short else "/tmp"))  # noqa: S108
    try:
        listener = await asyncio.start_unix_server(accept, str(folder / "mcp"), limit=_MAX_MESSAGE_BYTES)
        try:
            python, *libraries = _interpreter_paths()
            yield Relay(
                [str(python), "-I", "-S", str(_RELAY), str(folder / "mcp")], [python, *libraries, _RELAY, folder]
            )
        finally:
            listener.close()
            for connection in connections:
                connection.cancel()
            await asyncio.gather(*connections, return_exceptions=True)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@functools.cache
def _interpreter_paths() -> Sequence[Path]:
    """Returns the Python executable, then its library paths. The whole prefix is left out: it may be a home folder."""
    prefix = Path(sys.base_prefix).resolve()
    bases = dict.fromkeys(("installed_base", "platbase"), str(prefix))
    libraries = {Path(sysconfig.get_path(name, vars=bases)) for name in ("stdlib", "platstdlib")}
    # Resolve symlinks, because bwrap cannot mount on one if the profile also mounts its parent folder.
    found = {path.resolve() for path in (*libraries, *prefix.glob("lib*/libpython3*.so*")) if path.exists()}
    return [Path(sys.executable).resolve(), *sorted(found)]


def _server(tools: ToolServer) -> Server[Any]:
    async def list_tools(_: ServerRequestContext[Any, Any], __: object) -> mcp_types.ListToolsResult:
        listed = [
            mcp_types.Tool(
                name=spec.name,
                description=spec.description,
                input_schema=dict(spec.parameters),
                annotations=mcp_types.ToolAnnotations(idempotent_hint=spec.is_idempotent),
            )
            for spec in await tools.specs()
        ]
        return mcp_types.ListToolsResult(tools=listed)

    async def call_tool(
        _: ServerRequestContext[Any, Any], call: mcp_types.CallToolRequestParams
    ) -> mcp_types.CallToolResult:
        result = await tools.call(call.name, call.arguments or {})
        return mcp_types.CallToolResult(
            content=[mcp_types.TextContent(text=encodable(result.text))], is_error=result.failed
        )

    return Server(SERVER_NAME, on_list_tools=list_tools, on_call_tool=call_tool)


async def _serve(server: Server[Any], reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    to_server, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
    outgoing, from_server = anyio.create_memory_object_stream[SessionMessage]()
    with to_server, incoming, outgoing, from_server:
        async with asyncio.TaskGroup() as pumps:
            reading = pumps.create_task(_read(reader, writer, to_server))
            pumps.create_task(_write(writer, from_server))
            await server.run(incoming, outgoing, server.create_initialization_options())
            reading.cancel()
            outgoing.close()


async def _read(
    reader: asyncio.StreamReader,
    writer: asyncio.StreamWriter,
    to_server: MemoryObjectSendStream[SessionMessage | Exception],
) -> None:
    """Forwards the agent's MCP messages to the server. An oversized line closes the connection: its id is unknown."""
    with to_server, suppress(ValueError, OSError, anyio.BrokenResourceError):
        async for line in reader:
            try:
                message = mcp_types.jsonrpc_message_adapter.validate_json(line, by_name=False)
            except ValueError:
                error = mcp_types.ErrorData(code=mcp_types.PARSE_ERROR, message="That is no JSON-RPC message.")
                _write_message(writer, mcp_types.JSONRPCError(jsonrpc="2.0", id=None, error=error))
            else:
                await to_server.send(SessionMessage(message))
            # Backpressure: stop reading requests from a client that does not read its responses.
            await writer.drain()


async def _write(writer: asyncio.StreamWriter, from_server: MemoryObjectReceiveStream[SessionMessage]) -> None:
    with suppress(OSError):
        async for sent in from_server:
            _write_message(writer, sent.message)
            await writer.drain()


def _write_message(writer: asyncio.StreamWriter, message: mcp_types.JSONRPCMessage) -> None:
    if not writer.is_closing():
        writer.write(message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")
