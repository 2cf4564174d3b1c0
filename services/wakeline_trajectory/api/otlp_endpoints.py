"""The OTLP endpoints for gRPC and HTTP. A successful response means that the export is committed."""

import asyncio
import functools
import weakref
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import grpc
from google.protobuf.message import Message
from google.rpc import status_pb2
from starlette.requests import Request
from starlette.responses import Response

from wakeline_chassis.call_admission import Admission
from wakeline_chassis.database.group_commit import GroupCommit
from wakeline_chassis.errors import DomainError, Unauthenticated
from wakeline_chassis.http_server import error_response, read_body
from wakeline_chassis.identity.caller import Caller, Role
from wakeline_chassis.identity.verifier import Verifier
from wakeline_chassis.rpc.authorization import Access
from wakeline_chassis.telemetry.calls import instrument_call
from wakeline_trajectory.domain.spans import Span, SpanLogs
from wakeline_trajectory.otlp import http_bodies, logs, spans_to_steps
from wakeline_trajectory.otlp.http_bodies import Format, UnsupportedBody
from wakeline_trajectory.otlp.traces_and_logs import LOGS, TRACES, Signal
from wakeline_trajectory.usecases.ingest_otlp import Batch

ROLES = frozenset({Role.MEMBER, Role.OPERATOR, Role.PLATFORM})

# A parsed export takes several times its size in memory, so only a few large ones are handled at once.
_SMALL_BYTES = 2**16
_MAX_CONCURRENT, _MAX_CONCURRENT_PER_TENANT = 8, 4
_READERS: dict[Signal, Callable[[Any], tuple[Sequence[Span | SpanLogs], Counter[str]]]] = {
    TRACES: spans_to_steps.read,
    LOGS: logs.read,
}

Unpack = Callable[[], tuple[Any, Counter[str]]]


class Receiver:
    """Parses and stores trace and log exports, for both the gRPC and the HTTP endpoint."""

    def __init__(self, writes: GroupCommit[Batch, Counter[str]]) -> None:
        self._writes = writes
        self._slots = asyncio.Semaphore(_MAX_CONCURRENT)
        self._tenant_slots = weakref.WeakValueDictionary[str, asyncio.Semaphore]()

    async def store(self, signal: Signal, unpack: Unpack, caller: Caller, *, max_bytes: int) -> Message:
        """Parses and commits one export. `max_bytes` is an upper bound on its size after decompression."""
        if max_bytes <= _SMALL_BYTES:
            return await self._write(signal, caller, *_read(signal, unpack))
        tenant_slots = self._tenant_slots.setdefault(caller.tenant, asyncio.Semaphore(_MAX_CONCURRENT_PER_TENANT))
        async with tenant_slots, self._slots:
            # Parsing can take seconds, so it runs in a thread to keep the event loop responsive.
            return await self._write(signal, caller, *await asyncio.to_thread(_read, signal, unpack))

    async def _write(
        self, signal: Signal, caller: Caller, good: Sequence[Span | SpanLogs], refused: Counter[str]
    ) -> Message:
        if good:
            refused += await self._writes.submit(
                caller.tenant, Batch(caller, good), size=sum(part.size for part in good)
            )
        partial = {f"rejected_{signal.items}": refused.total(), "error_message": " ".join(sorted(refused))}
        response: Message = signal.response(partial_success=partial if refused else None)
        return response


def _read(signal: Signal, unpack: Unpack) -> tuple[Sequence[Span | SpanLogs], Counter[str]]:
    request, malformed = unpack()
    good, bad = _READERS[signal](request)
    return good, malformed + bad


@dataclass(frozen=True)
class ExportServicer:
    signal: Signal
    receiver: Receiver

    async def Export(self, encoded: bytes, caller: Caller) -> Message:  # noqa: N802
        unpack = functools.partial(Format.PROTOBUF.read, encoded, self.signal)
        return await self.receiver.store(self.signal, unpack, caller, max_bytes=len(encoded))


@dataclass(frozen=True)
class HttpEndpoint:
    signal: Signal
    receiver: Receiver
    verifier: Verifier
    admission: Admission

    async def post(self, request: Request) -> Response:
        body_format = Format.named(request.headers.get("content-type", ""))
        reply_format = body_format or Format.PROTOBUF
        try:
            with instrument_call(f"POST {self.signal.path}", request.headers):
                return Response(reply_format.write(await self._export(request, body_format)), media_type=reply_format)
        except DomainError as error:
            return _error_response(error, reply_format)

    async def _export(self, request: Request, body_format: Format | None) -> Message:
        caller = await self.verifier.caller(request.headers)
        Access("Export", ROLES, is_read=False).check(caller)
        if body_format is None:
            raise UnsupportedBody
        with self.admission.admit(caller.tenant) as hold:
            body = await read_body(request, http_bodies.MAX_BYTES, on_chunk=hold)
            encoding = request.headers.get("content-encoding", "")
            max_bytes = http_bodies.MAX_BYTES if encoding else len(body)
            return await self.receiver.store(
                self.signal,
                lambda: body_format.read(http_bodies.decompress(body, encoding), self.signal),
                caller,
                max_bytes=max_bytes,
            )


def _error_response(error: DomainError, reply_format: Format) -> Response:
    usual = error_response(error)
    headers = {name: value for name, value in usual.headers.items() if name == "retry-after"}
    if isinstance(error, Unauthenticated):
        headers["www-authenticate"] = "Bearer"
    status = status_pb2.Status(code=grpc.StatusCode[error.status].value[0], message=error.message)
    code = 415 if isinstance(error, UnsupportedBody) else usual.status_code
    return Response(reply_format.write(status), code, headers, media_type=reply_format)
