"""The path that every gRPC call takes: authenticate, authorize, admit, receive, validate, handle, translate errors."""

import asyncio
import weakref
from collections.abc import Awaitable, Callable, Mapping
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import Any

import grpc
from google.protobuf import message_factory
from google.protobuf.message import DecodeError, Message

from wakeline.type.v1 import options_pb2
from wakeline_chassis.call_admission import Admission, Hold
from wakeline_chassis.errors import InvalidArgument, Overloaded, StartupError
from wakeline_chassis.identity.caller import Caller, Role
from wakeline_chassis.parse_limits import check_protobuf
from wakeline_chassis.proto_validation import validate
from wakeline_chassis.rpc.authorization import Access
from wakeline_chassis.rpc.status import with_status
from wakeline_chassis.rpc.stream_time_limits import Streams
from wakeline_chassis.telemetry.calls import instrument_call

Authenticate = Callable[[Mapping[str, str]], Awaitable[Caller]]
MAX_READS, MAX_READS_PER_TENANT = 16, 4
READ_SECONDS = 60


class RequestReader:
    """Limits how many request bodies are received at once, to bound memory.

    gRPC reveals a message's size only once all of it is in memory. Until then, flow control keeps it at the sender.
    """

    def __init__(self) -> None:
        self._slots = asyncio.Semaphore(MAX_READS)
        self._tenant_slots = weakref.WeakValueDictionary[str, asyncio.Semaphore]()

    async def receive(self, tenant: str, context: Any) -> bytes:
        tenant_slots = self._tenant_slots.setdefault(tenant, asyncio.Semaphore(MAX_READS_PER_TENANT))
        try:
            async with asyncio.timeout(READ_SECONDS), tenant_slots, self._slots:
                encoded = await context.read()
        except TimeoutError:
            raise Overloaded(f"A request must arrive whole within {READ_SECONDS} seconds.", retry_after=1) from None
        if not isinstance(encoded, bytes):
            raise InvalidArgument({"request": "did not arrive"})
        return encoded


@dataclass(frozen=True, slots=True)
class Interceptor:
    """Wraps a servicer's methods as gRPC handlers, so that each receives a validated request and its caller.

    A unary method may return its response already encoded.
    """

    authenticate: Authenticate
    admission: Admission
    # The roles for a third-party API. Its proto declares no rules either, so its servicer parses and checks the bytes.
    foreign_roles: frozenset[Role] = frozenset()
    reader: RequestReader = field(default_factory=RequestReader)
    streams: Streams = field(default_factory=Streams)

    def handlers(self, service: Any, servicer: object) -> grpc.GenericRpcHandler:
        return grpc.method_handlers_generic_handler(
            service.full_name, {method.name: self._handler(method, servicer) for method in service.methods}
        )

    def _handler(self, method: Any, servicer: object) -> "grpc.RpcMethodHandler[Any, Any]":
        access = Access.declared_by(method, self.foreign_roles)
        handle = getattr(servicer, method.name, None)
        if handle is None:
            raise StartupError(f"{method.full_name} is declared but not implemented.")
        request_type = message_factory.GetMessageClass(method.input_type)
        follows = method.GetOptions().Extensions[options_pb2.follows]
        name, streams = method.full_name, method.server_streaming

        async def receive_request(caller: Caller, context: Any, hold: Hold) -> Message | bytes:
            encoded = await self.reader.receive(caller.tenant, context)
            hold(len(encoded))
            return encoded if self.foreign_roles else _decode(request_type, encoded)

        async def serve(context: Any) -> bytes | None:
            headers = {key: value for key, value in context.invocation_metadata() if isinstance(value, str)}
            with instrument_call(name, headers):
                caller = await self.authenticate(headers)
                access.check(caller)
                with self.admission.admit(caller.tenant, follows=follows) as hold:
                    answer = handle(await receive_request(caller, context, hold), caller)
                    if not streams:
                        response: Message | bytes = await answer
                        return response if isinstance(response, bytes) else response.SerializeToString()
                    async with aclosing(answer):
                        await self.streams.send(answer, context, caller, follows=follows)
            return None

        # On the wire these equal the unary-request kinds, for which gRPC would buffer a request before authentication.
        if streams:
            return grpc.stream_stream_rpc_method_handler(with_status(serve))
        return grpc.stream_unary_rpc_method_handler(with_status(serve))


def _decode(request_type: type[Message], encoded: bytes) -> Message:
    try:
        check_protobuf(request_type.DESCRIPTOR, encoded)
        request = request_type.FromString(encoded)
    except (DecodeError, ValueError):
        raise InvalidArgument({"request": f"is not a valid {request_type.DESCRIPTOR.name}"}) from None
    # Unknown fields have passed no rule, and must not be stored along with the known ones.
    request.DiscardUnknownFields()
    validate(request)
    return request
