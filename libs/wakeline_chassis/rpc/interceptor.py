"""The path that every gRPC call takes: authenticate, authorize, admit, validate, handle, translate errors."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass
from typing import Any

import grpc
from google.protobuf import message_factory
from google.protobuf.message import DecodeError, Message

from wakeline_chassis.admission import Admission
from wakeline_chassis.errors import DomainError, InvalidArgument, StartupError
from wakeline_chassis.identity.caller import Caller, Role
from wakeline_chassis.rpc.access import Access
from wakeline_chassis.rpc.status import abort
from wakeline_chassis.telemetry.calls import observed
from wakeline_chassis.validation import validate

Authenticate = Callable[[Mapping[str, str]], Awaitable[Caller]]


@dataclass(frozen=True, slots=True)
class Interceptor:
    """Stands between gRPC and a servicer, whose methods take a valid request and the caller."""

    authenticate: Authenticate
    admission: Admission
    # For a foreign contract. It declares no rules either, so its servicer checks its requests.
    foreign_roles: frozenset[Role] = frozenset()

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

        @asynccontextmanager
        async def entered(encoded: bytes, context: Any) -> AsyncIterator[tuple[Message, Caller]]:
            headers = {key: value for key, value in context.invocation_metadata() if isinstance(value, str)}
            try:
                with observed(method.full_name, headers):
                    caller = await self.authenticate(headers)
                    access.check(caller)
                    with self.admission.admit(caller.tenant):
                        request = _decode(request_type, encoded)
                        if not self.foreign_roles:
                            validate(request)
                        yield request, caller
            except DomainError as error:
                await abort(context, error)

        async def unary(encoded: bytes, context: Any) -> Any:
            async with entered(encoded, context) as call:
                return (await handle(*call)).SerializeToString()

        async def streaming(encoded: bytes, context: Any) -> None:
            async with entered(encoded, context) as call, aclosing(handle(*call)) as responses:
                async for response in responses:
                    await context.write(response.SerializeToString())

        if method.server_streaming:
            return grpc.unary_stream_rpc_method_handler(streaming)
        return grpc.unary_unary_rpc_method_handler(unary)


def _decode(request_type: type[Message], encoded: bytes) -> Message:
    """Parsing waits until the caller is known, so that a stranger's bytes cost nothing."""
    try:
        request = request_type.FromString(encoded)
    except DecodeError:
        raise InvalidArgument({"request": f"is not a valid {request_type.DESCRIPTOR.name}"}) from None
    # Unknown fields have passed no rule, and must not be stored along with the known ones.
    request.DiscardUnknownFields()
    return request
