"""The publisher's tools, over MCP, under one run's token."""

import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import httpx2
import mcp
import mcp_types
from mcp.client.streamable_http import streamable_http_client
from mcp_types.version import LATEST_MODERN_VERSION

from wakeline_chassis.text import encodable
from wakeline_runtime.domain.errors import Interrupted
from wakeline_runtime.domain.model import ToolSpec

T = TypeVar("T")

# Past the 45 seconds that `submit_review` may wait for its publication.
_ANSWER_SECONDS = 120
_RETRY_AFTER = "wakeline/retry-after"
_MAX_DEPTH = 32
_TOO_LARGE = "The arguments pass the limit of 3 MiB. Make them shorter."
_MAX_ARGUMENT_BYTES = 3 * 2**20


class ToolResult(NamedTuple):
    text: str
    failed: bool


def http_client(run_token: str, tls: Any) -> httpx2.AsyncClient:
    # The publisher is inside the cluster, so a proxy for outbound traffic must not get the token.
    headers = {"authorization": f"Bearer {run_token}"}
    return httpx2.AsyncClient(headers=headers, timeout=_ANSWER_SECONDS, verify=tls, trust_env=False)


@dataclass(frozen=True, slots=True)
class PublisherTools:
    """All are idempotent, so a call whose outcome is unknown is simply made again."""

    url: str
    http: httpx2.AsyncClient

    async def specs(self) -> list[ToolSpec]:
        listed = await self._exchange(lambda client: client.list_tools())
        return [ToolSpec(tool.name, tool.description or "", tool.input_schema) for tool in listed.tools]

    async def call(self, name: str, arguments: str) -> ToolResult:
        if len(arguments.encode()) > _MAX_ARGUMENT_BYTES:
            return _refused(_TOO_LARGE)
        try:
            # Through JSON twice, so that nothing is sent that UTF-8 or a strict parser would refuse.
            parsed = json.loads(
                encodable(json.dumps(json.loads(arguments or "{}"), ensure_ascii=False, allow_nan=False))
            )
        except (ValueError, RecursionError):
            parsed = None
        if not isinstance(parsed, dict):
            return _refused("The arguments are not one whole JSON object, so the tool was not run.")
        if _is_deeper(parsed, _MAX_DEPTH):
            return _refused(f"The arguments are nested more than {_MAX_DEPTH} deep, so the tool was not run.")
        result = await self._exchange(lambda client: client.call_tool(name, parsed))
        if result.is_error and _RETRY_AFTER in (meta := result.meta or {}):
            raise Interrupted(retry_after=meta[_RETRY_AFTER])
        text = "".join(part.text for part in result.content if isinstance(part, mcp_types.TextContent))
        return ToolResult(text, bool(result.is_error))

    async def _exchange(self, ask: Callable[[mcp.Client], Awaitable[T]]) -> T:
        """The server keeps no session, so each request gets a client of its own, and a failure spoils no other."""
        transport = streamable_http_client(self.url, http_client=self.http)
        try:
            async with mcp.Client(
                transport, mode=LATEST_MODERN_VERSION, read_timeout_seconds=_ANSWER_SECONDS, validate_tool_results=False
            ) as client:
                answer = await ask(client)
        except* (mcp.MCPError, httpx2.HTTPError) as errors:
            raise Interrupted from errors
        return answer


def _is_deeper(value: object, depth: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    return depth == 0 or any(
        _is_deeper(item, depth - 1) for item in (value.values() if isinstance(value, dict) else value)
    )


def _refused(message: str) -> ToolResult:
    return ToolResult(json.dumps({"error": {"reason": "INVALID_ARGUMENT", "message": message}}), failed=True)
