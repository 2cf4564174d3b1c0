"""Calls the GitHub publisher's tools over MCP, authenticated with a run token that is renewed in the background."""

import asyncio
import contextlib
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NoReturn, TypeVar

import httpx2
import mcp
from mcp.client.streamable_http import streamable_http_client
from mcp_types.version import LATEST_MODERN_VERSION

import wakeline
from wakeline.publisher.v1.service_pb2 import AttachRunRequest, GetTaskRequest, ReadArchiveRequest
from wakeline.publisher.v1.task_pb2 import Task
from wakeline.type.v1.termination_pb2 import TERMINATION_STOPPED
from wakeline_chassis.retry import retry_on_outage
from wakeline_chassis.services import GITHUB_PUBLISHER, TOOL_RETRY_AFTER
from wakeline_chassis.telemetry import traces
from wakeline_runtime.errors import PeerUnavailable, TurnFailed
from wakeline_runtime.tools.interface import ToolResult, ToolSpec
from wakeline_runtime.tools.mcp_client import to_tool_result, to_tool_spec

T = TypeVar("T")

SUBMIT_REVIEW = "submit_review"
COMMENT = "comment"

# Longer than the 45 seconds that `submit_review` may wait for its publication.
_TIMEOUT_SECONDS = 120
_ARCHIVE_SECONDS = 600


@dataclass(frozen=True, slots=True)
class Publisher:
    """The addresses and clients for connecting to the GitHub publisher service."""

    client: wakeline.AsyncClient
    address: str
    mcp_url: str
    tls: ssl.SSLContext

    @contextlib.asynccontextmanager
    async def attached(self, tenant: str, request: AttachRunRequest) -> AsyncIterator["PublisherTools"]:
        # The publisher is inside the cluster, so a proxy for outbound traffic must not get the token.
        async with httpx2.AsyncClient(timeout=_TIMEOUT_SECONDS, verify=self.tls, trust_env=False) as http:
            tools = PublisherTools(self, tenant, request, http)
            await retry_on_outage(tools.attach)
            renewing = asyncio.create_task(tools.renew_token())
            try:
                yield tools
            finally:
                renewing.cancel()


class PublisherTools:
    """The publisher's tools for one run. All are idempotent, so calls are retried until the publisher responds."""

    def __init__(self, publisher: Publisher, tenant: str, request: AttachRunRequest, http: httpx2.AsyncClient) -> None:
        self._publisher = publisher
        self._stub = publisher.client.acting_for(tenant).publisher
        self._request = request
        self._http = http
        self._token = ""
        self._seconds_left = 0.0

    async def attach(self) -> None:
        try:
            attached = await self._stub.AttachRun(self._request)
        except (wakeline.FailedPrecondition, wakeline.NotFound) as error:
            raise TurnFailed(error.reason, error.message, termination=TERMINATION_STOPPED) from None
        self._token = attached.run_token
        self._seconds_left = (attached.expire_time.ToDatetime(UTC) - datetime.now(UTC)).total_seconds()
        self._http.headers["authorization"] = f"Bearer {self._token}"

    async def renew_token(self) -> NoReturn:
        """Keeps renewing the run token, because expiry fails the task. The next call reports a failed renewal."""
        while True:
            await asyncio.sleep(max(self._seconds_left / 2, 1))
            with contextlib.suppress(TurnFailed, wakeline.WakelineError):
                await retry_on_outage(self.attach)

    async def task(self) -> Task:
        """Fetches the task's current state from the publisher."""
        return (await self._stub.GetTask(GetTaskRequest(task_id=self._request.task_id))).task

    async def archive(self) -> AsyncIterator[bytes]:
        addresses = {GITHUB_PUBLISHER.name: self._publisher.address}
        async with wakeline.AsyncClient(addresses=addresses, token=self._token, limit_wait=0) as client:
            async for chunk in client.publisher.ReadArchive(ReadArchiveRequest(), timeout=_ARCHIVE_SECONDS):
                yield chunk.data

    async def specs(self) -> list[ToolSpec]:
        listed = await retry_on_outage(lambda: self._send(lambda client: client.list_tools()))
        return [to_tool_spec(tool) for tool in listed.tools]

    async def call(self, name: str, arguments: Mapping[str, Any]) -> ToolResult:
        async def attempt() -> ToolResult:
            result = await self._send(lambda client: client.call_tool(name, dict(arguments)))
            if result.is_error and TOOL_RETRY_AFTER in (meta := result.meta or {}):
                raise PeerUnavailable(GITHUB_PUBLISHER.name, retry_after=meta[TOOL_RETRY_AFTER])
            return to_tool_result(result)

        return await retry_on_outage(attempt)

    async def _send(self, request: Callable[[mcp.Client], Awaitable[T]]) -> T:
        """Sends one MCP request on a new client. The server is stateless, and this keeps failures independent."""
        if not self._token:
            await self.attach()
        if traceparent := traces.traceparent():
            self._http.headers["traceparent"] = traceparent
        transport = streamable_http_client(self._publisher.mcp_url, http_client=self._http)
        try:
            async with mcp.Client(
                transport,
                mode=LATEST_MODERN_VERSION,
                read_timeout_seconds=_TIMEOUT_SECONDS,
                validate_tool_results=False,
            ) as client:
                return await request(client)
        except* (mcp.MCPError, httpx2.HTTPError):
            # A replica that lost the lease may have attached once more, and so replaced the token.
            self._token = ""
        # Not inside `except*`, where Python before 3.11.4 would wrap it in a group.
        raise PeerUnavailable(GITHUB_PUBLISHER.name)
