"""Describes each of the platform's gRPC and HTTP endpoints, and how a tenant calls it."""

import hashlib
import hmac
import json
import uuid
from collections.abc import Callable
from dataclasses import dataclass

import grpc
from google.rpc import error_details_pb2, status_pb2

from tests.robustness import raw_clients
from tests.support.trace_builders import Trace, logs_request, request
from wakeline.history.v1.service_pb2 import ListSessionsRequest
from wakeline.publisher.v1.service_pb2 import ListTasksRequest, ReadPullRequestRequest
from wakeline.runtime.v1.service_pb2 import ListExecutionsRequest
from wakeline.trajectory.v1.service_pb2 import ListRunsRequest

JSON, PROTOBUF = "application/json", "application/x-protobuf"
OTLP = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"


class TenantCredentials:
    """A tenant, with a credential for each endpoint."""

    def __init__(self, tenant, status):
        self.tenant, self.services = tenant, status.services
        self.token = tenant.token("admin", "operator")
        self.run_token = tenant.attach(tenant.task(tenant.connect(agent_profile="").open()))
        self.webhook_secret = tenant.sandbox.app().webhook_secret


@dataclass(frozen=True)
class CallResult:
    served: bool
    # Set only if the call was refused for overload.
    retry_after: float | None = None
    text: str = ""


def bearer(caller, body=b""):
    return {"authorization": f"Bearer {caller.token}"}


def run_bearer(caller, body=b""):
    return {"authorization": f"Bearer {caller.run_token}"}


def _signature(caller, body):
    digest = hmac.new(caller.webhook_secret.encode(), body, hashlib.sha256).hexdigest()
    return {"x-hub-signature-256": f"sha256={digest}", "x-github-delivery": uuid.uuid4(), "x-github-event": "star"}


def _mcp_headers(caller, body):
    return run_bearer(caller) | {"accept": f"{JSON}, text/event-stream"}


@dataclass(frozen=True)
class Endpoint:
    name: str
    service: str
    path: str
    # A table that any successful call must read or write.
    table: str
    body: Callable
    headers: Callable = bearer

    def __str__(self):
        return self.name

    @property
    def front_service(self):
        return self.service


class GrpcEndpoint(Endpoint):
    async def call(self, caller, channel, body=None):
        try:
            metadata = list(self.headers(caller).items())
            await channel.unary_unary(self.path)(body or self.body(caller), metadata=metadata, timeout=120)
        except grpc.RpcError as error:
            return refusal(error)
        return CallResult(served=True)

    async def send(self, caller, message, **framing):
        address = caller.services[self.service].grpc
        return await raw_clients.grpc_call(address, self.path, self.headers(caller), message, **framing)


@dataclass(frozen=True)
class HttpEndpoint(Endpoint):
    content_type: str = JSON

    async def call(self, caller, channel=None):
        response = await self.send(caller, self.body(caller))
        retry_after = float(response.headers["retry-after"]) if response.status == 429 else None
        return CallResult(response.status in (200, 202), retry_after, response.body.decode(errors="replace"))

    async def send(self, caller, body, headers=None, **framing):
        headers = {"content-type": self.content_type} | self.headers(caller, body) | (headers or {})
        return await raw_clients.http(caller.services[self.front_service].http + self.path, headers, body, **framing)


class ConsoleEndpoint(HttpEndpoint):
    """The console, which has no tenant limits of its own and relays the refusals of the service behind a page."""

    front_service = "console"


def refusal(error):
    retry = error_details_pb2.RetryInfo()
    if error.code() != grpc.StatusCode.RESOURCE_EXHAUSTED:
        return CallResult(False, None, f"{error.code().name}: {error.details()}")
    for detail in status_pb2.Status.FromString(error.trailing_metadata()["grpc-status-details-bin"]).details:
        detail.Unpack(retry)
    return CallResult(False, retry.retry_delay.ToNanoseconds() / 1e9, error.details())


def _rpc(name, service, message, table, headers=bearer):
    (served,) = message.DESCRIPTOR.file.services_by_name.values()
    path = f"/{served.full_name}/{message.DESCRIPTOR.name.removesuffix('Request')}"
    return GrpcEndpoint(name, service, path, table, lambda caller: message.SerializeToString(), headers)


def _export(caller):
    return request(Trace().span(1)).SerializeToString()


def _export_logs(caller):
    return logs_request(Trace().log(1, "gen_ai.user.message", "Hi")).SerializeToString()


def _delivery(caller):
    return json.dumps({"action": "created", "installation": {"id": caller.tenant.installation_id}}).encode()


def _list_tools(caller):
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/list"}).encode()


HISTORY = _rpc("history", "session-history", ListSessionsRequest(), "sessions")
TRAJECTORY = _rpc("trajectory", "trajectory", ListRunsRequest(page_size=1), "runs")
PUBLISHER = _rpc("publisher", "github-publisher", ListTasksRequest(), "tasks")
RUNTIME = _rpc("runtime", "runtime", ListExecutionsRequest(), "executions")
TOOLS = _rpc("tools", "github-publisher", ReadPullRequestRequest(), "attachments", run_bearer)
OTLP_GRPC = GrpcEndpoint("otlp-grpc", "trajectory", OTLP, "runs", _export)
OTLP_HTTP = HttpEndpoint("otlp-http", "trajectory", "/v1/traces", "runs", _export, content_type=PROTOBUF)
OTLP_LOGS = HttpEndpoint("otlp-logs", "trajectory", "/v1/logs", "runs", _export_logs, content_type=PROTOBUF)
WEBHOOK = HttpEndpoint("webhook", "github-publisher", "/webhooks/github", "connections", _delivery, _signature)
MCP = HttpEndpoint("mcp", "github-publisher", "/mcp", "attachments", _list_tools, _mcp_headers)
CONSOLE = ConsoleEndpoint("console", "session-history", "/sessions", "sessions", lambda caller: None)

GRPC_ENDPOINTS = [HISTORY, TRAJECTORY, PUBLISHER, RUNTIME, TOOLS, OTLP_GRPC]
HTTP_ENDPOINTS = [OTLP_HTTP, WEBHOOK, MCP]
