"""Turns a gRPC status into a typed error."""

from typing import Any

import grpc
from google.rpc import error_details_pb2, status_pb2

from wakeline import errors
from wakeline.services import Service

_ERRORS: dict[grpc.StatusCode, type[errors.WakelineError]] = {
    grpc.StatusCode.ABORTED: errors.Aborted,
    grpc.StatusCode.ALREADY_EXISTS: errors.AlreadyExists,
    grpc.StatusCode.DEADLINE_EXCEEDED: errors.DeadlineExceeded,
    grpc.StatusCode.FAILED_PRECONDITION: errors.FailedPrecondition,
    grpc.StatusCode.INVALID_ARGUMENT: errors.InvalidArgument,
    grpc.StatusCode.NOT_FOUND: errors.NotFound,
    grpc.StatusCode.PERMISSION_DENIED: errors.PermissionDenied,
    grpc.StatusCode.RESOURCE_EXHAUSTED: errors.ResourceExhausted,
    grpc.StatusCode.UNAUTHENTICATED: errors.Unauthenticated,
    grpc.StatusCode.UNAVAILABLE: errors.Unavailable,
}


def typed_error(failure: Any, service: Service) -> errors.WakelineError:
    """`failure` is a `grpc.RpcError`, whose blocking and asyncio forms share methods but no type."""
    info = error_details_pb2.ErrorInfo()
    request = error_details_pb2.BadRequest()
    retry = error_details_pb2.RetryInfo()
    for key, value in failure.trailing_metadata() or ():
        if key == "grpc-status-details-bin":
            for detail in status_pb2.Status.FromString(value).details:
                for known in (info, request, retry):
                    detail.Unpack(known)
    # A status without a reason comes from the transport, which does not say whom it tried to reach.
    message = failure.details() if info.reason else f"{service.name}: {failure.details()}"
    return _ERRORS.get(failure.code(), errors.WakelineError)(
        message,
        code=failure.code(),
        reason=info.reason,
        fields={violation.field: violation.description for violation in request.field_violations},
        retry_after=retry.retry_delay.ToNanoseconds() / 1e9 if retry.HasField("retry_delay") else None,
    )
