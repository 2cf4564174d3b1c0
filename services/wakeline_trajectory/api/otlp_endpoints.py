"""OTLP's gRPC and HTTP endpoints. An answer means that the export is stored."""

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

from wakeline_chassis.admission import Admission
from wakeline_chassis.database.group_commit import GroupCommit
from wakeline_chassis.errors import DomainError, Unauthenticated
from wakeline_chassis.http import error_response, read_body
from wakeline_chassis.identity.caller import Caller, Role
from wakeline_chassis.identity.verifier import Verifier
from wakeline_chassis.rpc.access import Access
from wakeline_chassis.telemetry.calls import instrument_call
from wakeline_trajectory.domain.spans import Span, SpanLogs
from wakeline_trajectory.otlp import http_bodies, logs, spans
from wakeline_trajectory.otlp.http_bodies import Format, UnsupportedBody
from wakeline_trajectory.otlp.signals import LOGS, TRACES, Signal
from wakeline_trajectory.usecases.ingest_otlp import Batch

ROLES = frozenset({Role.MEMBER, Role.OPERATOR, Role.PLATFORM})

# An export takes several times its size in memory once it is unpacked, so the large ones take turns.
_SMALL_BYTES = 2**16
_LARGE_AT_ONCE, _LARGE_AT_ONCE_FOR_A_TENANT = 8, 4
_READERS: dict[Signal, Callable[[Any], tuple[Sequence[Span | SpanLogs], Counter[str]]]] = {
    TRACES: spans.read,
    LOGS: logs.read,
}

Unpack = Callable[[], tuple[Any, Counter[str]]]


class Receiver:
    """Stores the exports of both signals."""

    def __init__(self, writes: GroupCommit[Batch, Counter[str]]) -> None:
        self._writes = writes
        self._turns = asyncio.Semaphore(_LARGE_AT_ONCE)
        self._tenants_turns = weakref.WeakValueDictionary[str, asyncio.Semaphore]()

    async def store(self, signal: Signal, unpack: Unpack, caller: Caller, *, max_bytes: int) -> Message:
        """`max_bytes` is as much as it may come to when it is unpacked."""
        if max_bytes <= _SMALL_BYTES:
            return await self._write(signal, caller, *_read(signal, unpack))
        own_turns = self._tenants_turns.setdefault(caller.tenant, asyncio.Semaphore(_LARGE_AT_ONCE_FOR_A_TENANT))
        async with own_turns, self._turns:
            # On a thread, because it can take seconds, during which other calls must be answered.
            return await self._write(signal, caller, *await asyncio.to_thread(_read, signal, unpack))

    async def _write(
        self, signal: Signal, caller: Caller, good: Sequence[Span | SpanLogs], refused: Counter[str]
    ) -> Message:
        if good:
            refused += await self._writes.submit(
                caller.tenant, Batch(caller, good), size=sum(part.size for part in good)
            )
        partial = {f"rejected_{signal.items}": refused.total(), "error_message": " ".join(sorted(refused))}
        answer: Message = signal.response(partial_success=partial if refused else None)
        return answer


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
class HttpDoor:
    signal: Signal
    receiver: Receiver
    verifier: Verifier
    admission: Admission

    async def post(self, request: Request) -> Response:
        given = Format.named(request.headers.get("content-type", ""))
        answering = given or Format.PROTOBUF
        try:
            with instrument_call(f"POST {self.signal.path}", request.headers):
                return Response(answering.write(await self._export(request, given)), media_type=answering)
        except DomainError as error:
            return _refusal(error, answering)

    async def _export(self, request: Request, given: Format | None) -> Message:
        caller = await self.verifier.caller(request.headers)
        Access("Export", ROLES, is_read=False).check(caller)
        if given is None:
            raise UnsupportedBody
        with self.admission.admit(caller.tenant) as hold:
            body = await read_body(request, http_bodies.MAX_BYTES, on_chunk=hold)
            encoding = request.headers.get("content-encoding", "")
            max_bytes = http_bodies.MAX_BYTES if encoding else len(body)
            return await self.receiver.store(
                self.signal,
                lambda: given.read(http_bodies.inflated(body, encoding), self.signal),
                caller,
                max_bytes=max_bytes,
            )


def _refusal(error: DomainError, answering: Format) -> Response:
    usual = error_response(error)
    headers = {name: value for name, value in usual.headers.items() if name == "retry-after"}
    if isinstance(error, Unauthenticated):
        headers["www-authenticate"] = "Bearer"
    status = status_pb2.Status(code=grpc.StatusCode[error.status].value[0], message=error.message)
    code = 415 if isinstance(error, UnsupportedBody) else usual.status_code
    return Response(answering.write(status), code, headers, media_type=answering)
