"""Calls the GitHub publisher's tools over MCP and gRPC, with a run token that is renewed in the background."""

import asyncio
import contextlib
import json
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

import httpx2

import wakeline
from wakeline.publisher.v1.service_pb2 import (
    AttachReplayRequest,
    AttachRunRequest,
    GetTaskRequest,
    ReadArchiveRequest,
    ReadReviewContextRequest,
    ReadReviewContextResponse,
)
from wakeline.publisher.v1.task_pb2 import Task
from wakeline.type.v1.termination_pb2 import TERMINATION_STOPPED
from wakeline_chassis.retry import retry_on_outage
from wakeline_chassis.services import GITHUB_PUBLISHER, TOOL_RETRY_AFTER
from wakeline_chassis.telemetry import traces
from wakeline_runtime.errors import PeerUnavailable, TurnFailed
from wakeline_runtime.tools.interface import ToolResult, ToolSpec

if TYPE_CHECKING:
    from wakeline.publisher.v1.service_pb2_grpc import GitHubPublisherServiceAsyncStub as Stub

T = TypeVar("T")
AttachRequest = AttachRunRequest | AttachReplayRequest

# The errors with which the publisher refuses one request.
REFUSALS = (
    wakeline.InvalidArgument,
    wakeline.FailedPrecondition,
    wakeline.PermissionDenied,
    wakeline.NotFound,
    wakeline.AlreadyExists,
)
# After a refusal for one of these reasons, the run can publish nothing more.
TASK_IS_OVER = ("STALE_HEAD", "AUTHORIZATION_CHANGED", "SUPERSEDED", "TASK_ENDED")

# Longer than the 45 seconds that `submit_review` may wait for its publication.
_TIMEOUT_SECONDS = 120
_ARCHIVE_SECONDS = 600
# In this version of MCP each request stands alone, with no handshake.
_MCP_VERSION = "2026-07-28"
_MCP_META = {"io.modelcontextprotocol/protocolVersion": _MCP_VERSION, "io.modelcontextprotocol/clientCapabilities": {}}


@dataclass(frozen=True, slots=True)
class Publisher:
    """The addresses and clients for connecting to the GitHub publisher service."""

    client: wakeline.AsyncClient
    mcp_url: str
    tls: ssl.SSLContext

    @contextlib.asynccontextmanager
    async def attached(
        self, tenant: str, request: AttachRequest, member: str | None = None
    ) -> AsyncIterator["PublisherTools"]:
        """Attaches a run. With `member`, the publisher grants it only what that member may read."""
        # The publisher is inside the cluster, so a proxy for outbound traffic must not get the token.
        async with httpx2.AsyncClient(timeout=_TIMEOUT_SECONDS, verify=self.tls, trust_env=False) as http:
            tools = PublisherTools(self, self.client.acting_for(tenant, member).publisher, request, http)
            await retry_on_outage(tools.attach)
            renewing = asyncio.create_task(tools.renew_token())
            try:
                yield tools
            finally:
                renewing.cancel()


class PublisherTools:
    """The publisher's tools for one run. All are idempotent, so calls are retried until the publisher responds."""

    def __init__(self, publisher: Publisher, stub: "Stub", request: AttachRequest, http: httpx2.AsyncClient) -> None:
        self._publisher = publisher
        self._stub = stub
        self._request = request
        self._http = http
        self._url = publisher.mcp_url
        self._token = ""
        self._seconds_left = 0.0
        # Attaching replaces the token, so concurrent calls that each attached would keep revoking each other's.
        self._attaching = asyncio.Lock()
        self._specs: list[ToolSpec] | None = None
        # The task as it was at the latest attachment.
        self.attached_task = Task()

    async def attach(self) -> None:
        async with self._attaching:
            await self._attach()

    async def _valid_token(self) -> str:
        async with self._attaching:
            if not self._token:
                await self._attach()
            return self._token

    def _forget(self, token: str) -> None:
        """Drops a token that may have been replaced, as by a replica that lost the lease and attached once more."""
        if self._token == token:
            self._token = ""

    async def _attach(self) -> None:
        stub, request = self._stub, self._request
        try:
            attached = await (
                stub.AttachReplay(request) if isinstance(request, AttachReplayRequest) else stub.AttachRun(request)
            )
        except (wakeline.FailedPrecondition, wakeline.NotFound) as error:
            raise TurnFailed(error.reason, error.message, termination=TERMINATION_STOPPED) from None
        self._token, self.attached_task = attached.run_token, attached.task
        self._seconds_left = (attached.expire_time.ToDatetime(UTC) - datetime.now(UTC)).total_seconds()
        self._http.headers["authorization"] = f"Bearer {self._token}"

    async def renew_token(self) -> NoReturn:
        """Keeps renewing the run token, because expiry fails the task. The next call reports a failed renewal."""
        while True:
            await asyncio.sleep(max(self._seconds_left / 2, 1))
            with contextlib.suppress(TurnFailed, wakeline.WakelineError):
                await retry_on_outage(self.attach)

    def use_text_results(self) -> None:
        """Makes the tools that read the repository answer in plain text, which takes fewer tokens than their JSON."""
        self._url = str(httpx2.URL(self._url).copy_set_param("results", "text"))

    async def task(self) -> Task:
        """Fetches the task's current state from the publisher. A replay has no task that could change."""
        if isinstance(self._request, AttachReplayRequest):
            return self.attached_task
        return (await self._stub.GetTask(GetTaskRequest(task_id=self._request.task_id))).task

    async def archive(self) -> AsyncIterator[bytes]:
        stub = self._publisher.client.with_token(await self._valid_token()).publisher
        async for chunk in stub.ReadArchive(ReadArchiveRequest(), timeout=_ARCHIVE_SECONDS):
            yield chunk.data

    async def review_context(self) -> list[ReadReviewContextResponse]:
        async def read(stub: "Stub") -> list[ReadReviewContextResponse]:
            return [each async for each in stub.ReadReviewContext(ReadReviewContextRequest(), timeout=_ARCHIVE_SECONDS)]

        return await self.request(read)

    async def request(self, send: Callable[["Stub"], Awaitable[T]]) -> T:
        """Makes a gRPC call with the run's token. Raises one of `REFUSALS`, or `TurnFailed` if the task is over."""

        async def attempt() -> T:
            token = await self._valid_token()
            try:
                return await send(self._publisher.client.with_token(token).publisher)
            except wakeline.Unauthenticated:
                self._forget(token)
                raise PeerUnavailable(GITHUB_PUBLISHER.name) from None
            except wakeline.FailedPrecondition as error:
                _end_turn_if_over(error.reason, error.message)
                raise

        return await retry_on_outage(attempt)

    async def specs(self) -> list[ToolSpec]:
        if self._specs is None:
            listed = await retry_on_outage(lambda: self._send("tools/list"))
            self._specs = [
                ToolSpec(
                    tool["name"],
                    tool["description"],
                    tool["inputSchema"],
                    is_idempotent=True,
                    is_read_only=tool["annotations"]["readOnlyHint"],
                )
                for tool in listed["tools"]
            ]
        return self._specs

    async def call(self, name: str, arguments: Mapping[str, Any], call_id: str = "") -> ToolResult:
        async def attempt() -> ToolResult:
            result = await self._send("tools/call", name=name, arguments=dict(arguments))
            if TOOL_RETRY_AFTER in (meta := result.get("_meta", {})):
                raise PeerUnavailable(GITHUB_PUBLISHER.name, retry_after=meta[TOOL_RETRY_AFTER])
            return ToolResult(result["content"][0]["text"], failed=result.get("isError", False))

        return await retry_on_outage(attempt)

    async def _send(self, method: str, **parameters: Any) -> Any:
        """Posts one MCP request, and returns its result. The SDK's client would take longer than the tool does."""
        token = await self._valid_token()
        headers = {"accept": "application/json", "mcp-protocol-version": _MCP_VERSION, "mcp-method": method}
        optional = {"mcp-name": parameters.get("name"), "traceparent": traces.traceparent()}
        headers |= {name: value for name, value in optional.items() if value}
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": {**parameters, "_meta": _MCP_META}}
        with contextlib.suppress(httpx2.HTTPError, json.JSONDecodeError):
            response = await self._http.post(self._url, json=request, headers=headers)
            if result := response.raise_for_status().json().get("result"):
                return result
        self._forget(token)
        raise PeerUnavailable(GITHUB_PUBLISHER.name)


def end_turn_if_task_is_over(result: ToolResult) -> None:
    """Raises `TurnFailed` if the result of a publisher's tool says that the run can publish nothing more."""
    if result.failed:
        error = json.loads(result.text)["error"]
        _end_turn_if_over(error["reason"], error["message"])


def _end_turn_if_over(reason: str, message: str) -> None:
    if reason in TASK_IS_OVER:
        raise TurnFailed(reason, message, termination=TERMINATION_STOPPED)
