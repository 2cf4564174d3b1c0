"""The one place where a domain error becomes a gRPC status."""

import itertools
from datetime import timedelta
from typing import Any, NoReturn

import grpc
from google.protobuf.message import Message
from google.rpc import error_details_pb2, status_pb2

from wakeline_chassis.errors import DomainError, Internal, InvalidArgument, Overloaded
from wakeline_chassis.text import cut

# A status travels in trailers, and clients drop those past 8 KiB.
_MAX_MESSAGE_BYTES = 700
_MAX_FIELDS = 5


async def abort(context: "grpc.aio.ServicerContext[Any, Any]", error: DomainError) -> NoReturn:
    code = grpc.StatusCode[error.status]
    status = status_pb2.Status(code=code.value[0], message=cut(error.message, _MAX_MESSAGE_BYTES))
    for detail in _details(error):
        status.details.add().Pack(detail)
    await context.abort(code, status.message, (("grpc-status-details-bin", status.SerializeToString()),))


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
