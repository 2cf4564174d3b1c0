"""The client for a configured MCP server during one turn, and conversion of MCP tools and results to runtime types."""

import asyncio
import json
from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager
from typing import Any, cast

import httpx2
import mcp
import mcp_types
from mcp.client import Transport
from opentelemetry.trace import SpanKind
from pydantic import ValidationError

from wakeline_chassis.retry import Backoff
from wakeline_chassis.telemetry import traces
from wakeline_runtime import prompts
from wakeline_runtime.config.agents_schema import McpServer
from wakeline_runtime.errors import TurnFailed
from wakeline_runtime.tools.call_origin import CallOrigin
from wakeline_runtime.tools.interface import ToolResult, ToolSpec

TransportFactory = Callable[[], AbstractAsyncContextManager[Transport]]

MAX_TOOLS = 10_000
_BACKOFF, _ATTEMPTS = Backoff(first=0.25, longest=2), 4
_CONNECTION_ERRORS = (mcp.MCPError, httpx2.HTTPError, OSError, ValidationError, ExceptionGroup)
# The error codes that the MCP SDK itself uses when the server did not respond.
_UNANSWERED = (mcp.types.CONNECTION_CLOSED, mcp.types.REQUEST_TIMEOUT, mcp.types.INTERNAL_ERROR)


class ConfiguredTools:
    """The tools of one configured MCP server. Connects on first use, and reconnects after a failure."""

    def __init__(self, name: str, server: McpServer, open_transport: TransportFactory, origin: CallOrigin) -> None:
        self._name = name
        self._open_transport = open_transport
        self._server = server
        self._seconds = server.timeout_seconds
        self._origin = origin
        self._client: mcp.Client | None = None
        # The SDK's client context must be exited by the task that entered it, so a dedicated task holds it open.
        self._connection_task: asyncio.Task[None] | None = None
        self._connecting = asyncio.Lock()

    async def specs(self) -> list[ToolSpec]:
        client, specs, cursor = await self._connected(), list[ToolSpec](), None
        try:
            for _ in range(MAX_TOOLS):
                page = await client.list_tools(cursor=cursor)
                specs += (_to_tool_spec(tool, self._server) for tool in page.tools)
                if len(specs) > MAX_TOOLS:
                    break
                if not (cursor := page.next_cursor):
                    return sorted(specs, key=lambda spec: spec.name)
        except _CONNECTION_ERRORS:
            raise self._failure("did not list its tools") from None
        raise self._failure(f"has more than {MAX_TOOLS} tools")

    async def call(self, name: str, arguments: Mapping[str, Any], call_id: str = "") -> ToolResult:
        client, meta = await self._connected(), cast("mcp_types.RequestParamsMeta", self._origin.meta(call_id))
        try:
            # The SDK sends the current span as `traceparent`. A queued turn's work may have begun in another trace.
            with traces.span("tools/call", SpanKind.INTERNAL, self._origin.traceparent):
                return _to_tool_result(await client.call_tool(name, dict(arguments), meta=meta))
        except _CONNECTION_ERRORS as error:
            if isinstance(error, mcp.MCPError) and error.code not in _UNANSWERED:
                return ToolResult(error.message, failed=True)
            await self.close()
            return ToolResult(prompts.OUTCOME_UNKNOWN, failed=True)

    async def close(self) -> None:
        if self._connection_task:
            self._connection_task.cancel()
            await asyncio.wait([self._connection_task])

    async def _connected(self) -> mcp.Client:
        async with self._connecting:
            for failures in range(_ATTEMPTS):
                if self._client is None:
                    await asyncio.sleep(_BACKOFF.delay(failures) if failures else 0)
                    await self._connect()
                if self._client:
                    return self._client
        raise self._failure("cannot be reached")

    async def _connect(self) -> None:
        await self.close()
        settled = asyncio.Event()
        errors: list[TurnFailed] = []

        async def hold() -> None:
            try:
                async with (
                    self._open_transport() as transport,
                    mcp.Client(transport, read_timeout_seconds=self._seconds, validate_tool_results=False) as client,
                ):
                    self._client = client
                    settled.set()
                    await asyncio.Future()
            except TurnFailed as error:
                errors.append(error)
            except _CONNECTION_ERRORS:
                pass
            finally:
                self._client = None
                settled.set()

        self._connection_task = asyncio.create_task(hold())
        await settled.wait()
        if errors:
            raise errors[0]

    def _failure(self, what: str) -> TurnFailed:
        return TurnFailed("MCP_SERVER_UNAVAILABLE", f"The MCP server {self._name} {what}.")


def _to_tool_spec(tool: mcp_types.Tool, server: McpServer) -> ToolSpec:
    """Converts a tool's definition. The `server`'s section of the agents file overrules its claim to be read-only."""
    hints = tool.annotations or mcp_types.ToolAnnotations()
    is_read_only = server.is_read_only(tool.name, hint=bool(hints.read_only_hint))
    is_idempotent = is_read_only or bool(hints.idempotent_hint)
    return ToolSpec(tool.name, tool.description or "", tool.input_schema, is_idempotent, is_read_only)


def _to_tool_result(result: mcp_types.CallToolResult) -> ToolResult:
    text = "\n".join(map(_text, result.content))
    if not text and result.structured_content is not None:
        text = json.dumps(result.structured_content, ensure_ascii=False)
    return ToolResult(text, failed=bool(result.is_error))


def _text(block: mcp_types.ContentBlock) -> str:
    match block:
        case mcp_types.TextContent(text=text):
            return text
        case mcp_types.EmbeddedResource(resource=mcp_types.TextResourceContents(text=text)):
            return text
        case mcp_types.ResourceLink(uri=uri):
            return str(uri)
    return f"[Content of the kind {block.type} was left out.]"
