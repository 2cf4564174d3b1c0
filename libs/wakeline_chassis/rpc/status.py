"""Translates domain errors into gRPC statuses with details. No other module does this."""

import itertools
from collections.abc import Awaitable, Callable
from datetime import timedelta
from typing import Any, TypeVar

import grpc
from google.protobuf.message import Message
from google.rpc import error_details_pb2, status_pb2

from wakeline._ids_and_utf8 import cut
from wakeline_chassis.errors import DomainError, Internal, InvalidArgument, Overloaded

# A status travels in trailers, and clients drop those past 8 KiB.
_MAX_MESSAGE_BYTES = 700
_MAX_FIELDS = 5

T = TypeVar("T")


def with_status(handle: Callable[[Any], Awaitable[T]]) -> Callable[[object, Any], Awaitable[T]]:
    """Wraps a gRPC handler, which takes the call's context, so that a `DomainError` aborts the call with its status."""

    async def handler(requests: object, context: "grpc.aio.ServicerContext[Any, Any]") -> T:
        try:
            return await handle(context)
        except DomainError as error:
            code, status = _status(error)
            # The traceback holds the request in a reference cycle, which would keep memory that no quota counts.
            error.__traceback__ = error.__context__ = None
        try:
            return await context.abort(code, status.message, (("grpc-status-details-bin", status.SerializeToString()),))
        finally:
            # The call keeps the exception that `abort` raises, and with it this frame. Break that cycle, or a flood's
            # calls would pile up and their garbage collection would stall everyone.
            del requests, context

    return handler


def _status(error: DomainError) -> tuple[grpc.StatusCode, status_pb2.Status]:
    code = grpc.StatusCode[error.status]
    status = status_pb2.Status(code=code.value[0], message=cut(error.message, _MAX_MESSAGE_BYTES))
    for detail in _details(error):
        status.details.add().Pack(detail)
    return code, status


def _details(error: DomainError) -> list[Message]:
    info = error_details_pb2.ErrorInfo(reason=error.reason, domain="wakeline")
    match error:
        case InvalidArgument():
            request = error_details_pb2.BadRequest()
            for field, fault in itertools.islice(error.fields.items(), _MAX_FIELDS):
                request.field_violations.add(field=cut(field, 100), description=cut(fault, 400))
            return [info, request]
        case Overloaded():
            return [info, error_details_pb2.RetryInfo(retry_delay=timedelta(seconds=error.retry_after))]
        case Internal():
            info.metadata["error_id"] = error.error_id
    return [info]
