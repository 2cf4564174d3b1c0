"""Every way into the platform, as one tenant meets it."""

import hashlib
import hmac
import json
import uuid
from collections.abc import Callable
from dataclasses import dataclass

import grpc
from google.rpc import error_details_pb2, status_pb2

from tests.endpoints import wire
from tests.support.traces import Trace, logs_request, request
from wakeline.history.v1.service_pb2 import ListSessionsRequest
from wakeline.publisher.v1.service_pb2 import ListTasksRequest, ReadPullRequestRequest
from wakeline.runtime.v1.service_pb2 import ListExecutionsRequest
from wakeline.trajectory.v1.service_pb2 import ListRunsRequest

JSON, PROTOBUF = "application/json", "application/x-protobuf"
OTLP = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"


class Visitor:
    """A tenant, with a credential for each door."""

    def __init__(self, tenant, status):
        self.tenant, self.services = tenant, status.services
        self.token = tenant.token("admin", "operator")
        self.run_token = tenant.attach(tenant.task(tenant.connect(agent_profile="").open()))
        self.webhook_secret = tenant.sandbox.app().webhook_secret


@dataclass(frozen=True)
class Answer:
    served: bool
    # Only of a refusal for overload.
    retry_after: float | None = None
    text: str = ""


def bearer(visitor, body=b""):
    return {"authorization": f"Bearer {visitor.token}"}


def run_bearer(visitor, body=b""):
    return {"authorization": f"Bearer {visitor.run_token}"}


def _signature(visitor, body):
    digest = hmac.new(visitor.webhook_secret.encode(), body, hashlib.sha256).hexdigest()
    return {"x-hub-signature-256": f"sha256={digest}", "x-github-delivery": uuid.uuid4(), "x-github-event": "star"}


def _mcp_headers(visitor, body):
    return run_bearer(visitor) | {"accept": f"{JSON}, text/event-stream"}


@dataclass(frozen=True)
class Door:
    name: str
    service: str
    path: str
    # What a call that is served must read or write.
    table: str
    body: Callable
    headers: Callable = bearer

    def __str__(self):
        return self.name

    @property
    def entrance(self):
        return self.service


class GrpcDoor(Door):
    async def knock(self, visitor, channel, body=None):
        try:
            metadata = list(self.headers(visitor).items())
            await channel.unary_unary(self.path)(body or self.body(visitor), metadata=metadata, timeout=120)
        except grpc.RpcError as error:
            return refusal(error)
        return Answer(served=True)

    async def send(self, visitor, message, **framing):
        address = visitor.services[self.service].grpc
        return await wire.grpc_call(address, self.path, self.headers(visitor), message, **framing)


@dataclass(frozen=True)
class HttpDoor(Door):
    content_type: str = JSON

    async def knock(self, visitor, channel=None):
        response = await self.send(visitor, self.body(visitor))
        retry_after = float(response.headers["retry-after"]) if response.status == 429 else None
        return Answer(response.status in (200, 202), retry_after, response.body.decode(errors="replace"))

    async def send(self, visitor, body, headers=None, **framing):
        headers = {"content-type": self.content_type} | self.headers(visitor, body) | (headers or {})
        return await wire.http(visitor.services[self.entrance].http + self.path, headers, body, **framing)


class ConsoleDoor(HttpDoor):
    """It has no limits of its own on tenants, and passes on the refusals of the service behind a page."""

    entrance = "console"


def refusal(error):
    retry = error_details_pb2.RetryInfo()
    if error.code() != grpc.StatusCode.RESOURCE_EXHAUSTED:
        return Answer(False, None, f"{error.code().name}: {error.details()}")
    for detail in status_pb2.Status.FromString(error.trailing_metadata()["grpc-status-details-bin"]).details:
        detail.Unpack(retry)
    return Answer(False, retry.retry_delay.ToNanoseconds() / 1e9, error.details())


def _rpc(name, service, message, table, headers=bearer):
    (served,) = message.DESCRIPTOR.file.services_by_name.values()
    path = f"/{served.full_name}/{message.DESCRIPTOR.name.removesuffix('Request')}"
    return GrpcDoor(name, service, path, table, lambda visitor: message.SerializeToString(), headers)


def _export(visitor):
    return request(Trace().span(1)).SerializeToString()


def _export_logs(visitor):
    return logs_request(Trace().log(1, "gen_ai.user.message", "Hi")).SerializeToString()


def _delivery(visitor):
    return json.dumps({"action": "created", "installation": {"id": visitor.tenant.installation_id}}).encode()


def _list_tools(visitor):
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/list"}).encode()


HISTORY = _rpc("history", "session-history", ListSessionsRequest(), "sessions")
TRAJECTORY = _rpc("trajectory", "trajectory", ListRunsRequest(page_size=1), "runs")
PUBLISHER = _rpc("publisher", "github-publisher", ListTasksRequest(), "tasks")
RUNTIME = _rpc("runtime", "runtime", ListExecutionsRequest(), "executions")
TOOLS = _rpc("tools", "github-publisher", ReadPullRequestRequest(), "attachments", run_bearer)
OTLP_GRPC = GrpcDoor("otlp-grpc", "trajectory", OTLP, "runs", _export)
OTLP_HTTP = HttpDoor("otlp-http", "trajectory", "/v1/traces", "runs", _export, content_type=PROTOBUF)
OTLP_LOGS = HttpDoor("otlp-logs", "trajectory", "/v1/logs", "runs", _export_logs, content_type=PROTOBUF)
WEBHOOK = HttpDoor("webhook", "github-publisher", "/webhooks/github", "connections", _delivery, _signature)
MCP = HttpDoor("mcp", "github-publisher", "/mcp", "attachments", _list_tools, _mcp_headers)
CONSOLE = ConsoleDoor("console", "session-history", "/sessions", "sessions", lambda visitor: None)

GRPC_DOORS = [HISTORY, TRAJECTORY, PUBLISHER, RUNTIME, TOOLS, OTLP_GRPC]
HTTP_DOORS = [OTLP_HTTP, WEBHOOK, MCP]
