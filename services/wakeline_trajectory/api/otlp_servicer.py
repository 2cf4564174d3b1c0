"""OTLP's two doors. An answer means that the spans are stored."""

import asyncio
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

import grpc
from google.rpc import status_pb2
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as pb
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from wakeline_chassis.admission import Admission
from wakeline_chassis.database.database import Database
from wakeline_chassis.errors import DomainError, Unauthenticated
from wakeline_chassis.http import error_response, read_body
from wakeline_chassis.identity.caller import Caller, Role
from wakeline_chassis.identity.verifier import Verifier
from wakeline_chassis.rpc.access import Access
from wakeline_chassis.telemetry.calls import observed
from wakeline_trajectory.domain.prices import PriceList
from wakeline_trajectory.otlp import bodies, spans
from wakeline_trajectory.otlp.bodies import Format, UnsupportedBody
from wakeline_trajectory.usecases.ingest import ingest

SERVICE = pb.DESCRIPTOR.services_by_name["TraceService"]
ROLES = frozenset({Role.MEMBER, Role.OPERATOR, Role.PLATFORM})
PATH = "/v1/traces"

# An export takes several times its size in memory once it is unpacked. The others wait, still packed.
_UNPACKED_AT_ONCE = 8

Unpack = Callable[[], tuple[pb.ExportTraceServiceRequest, Counter[str]]]


@dataclass(frozen=True)
class TraceServicer:
    database: Database
    prices: PriceList
    _unpacked: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(_UNPACKED_AT_ONCE))

    async def Export(self, request: pb.ExportTraceServiceRequest, caller: Caller) -> pb.ExportTraceServiceResponse:
        return await self.store(lambda: (request, Counter()), caller)

    async def store(self, unpack: Unpack, caller: Caller) -> pb.ExportTraceServiceResponse:
        async with self._unpacked:
            # On a thread, because a large export takes seconds, during which other calls must be answered.
            request, refused = await asyncio.to_thread(unpack)
            good, bad = await asyncio.to_thread(spans.read, request)
            refused += bad
            if good:
                async with self.database.transaction(caller) as tx:
                    refused += await ingest(tx, good, self.prices)
        if not refused:
            return pb.ExportTraceServiceResponse()
        partial = pb.ExportTracePartialSuccess(rejected_spans=refused.total(), error_message=" ".join(sorted(refused)))
        return pb.ExportTraceServiceResponse(partial_success=partial)


@dataclass(frozen=True)
class HttpDoor:
    servicer: TraceServicer
    verifier: Verifier
    admission: Admission

    async def post(self, request: Request) -> Response:
        given = Format.named(request.headers.get("content-type", ""))
        answering = given or Format.PROTOBUF
        try:
            with observed(f"POST {PATH}", request.headers):
                return Response(answering.write(await self._export(request, given)), media_type=answering)
        except DomainError as error:
            return _refusal(error, answering)

    async def _export(self, request: Request, given: Format | None) -> pb.ExportTraceServiceResponse:
        caller = await self.verifier.caller(request.headers)
        Access("Export", ROLES, is_read=False).check(caller)
        if given is None:
            raise UnsupportedBody
        with self.admission.admit(caller.tenant):
            try:
                body = await read_body(request, bodies.MAX_BYTES)
            except ClientDisconnect:
                return pb.ExportTraceServiceResponse()  # Nobody is left to read it.
            encoding = request.headers.get("content-encoding", "")
            return await self.servicer.store(lambda: given.read(bodies.inflated(body, encoding)), caller)


def _refusal(error: DomainError, answering: Format) -> Response:
    usual = error_response(error)
    headers = {name: value for name, value in usual.headers.items() if name == "retry-after"}
    if isinstance(error, Unauthenticated):
        headers["www-authenticate"] = "Bearer"
    status = status_pb2.Status(code=grpc.StatusCode[error.status].value[0], message=error.message)
    code = 415 if isinstance(error, UnsupportedBody) else usual.status_code
    return Response(answering.write(status), code, headers, media_type=answering)
