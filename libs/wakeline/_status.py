"""Turns a gRPC status into a typed error."""

from typing import Any

import grpc
from google.rpc import error_details_pb2, status_pb2

from wakeline import _errors

_ERRORS: dict[grpc.StatusCode, type[_errors.WakelineError]] = {
    grpc.StatusCode.ABORTED: _errors.Aborted,
    grpc.StatusCode.ALREADY_EXISTS: _errors.AlreadyExists,
    grpc.StatusCode.DEADLINE_EXCEEDED: _errors.DeadlineExceeded,
    grpc.StatusCode.FAILED_PRECONDITION: _errors.FailedPrecondition,
    grpc.StatusCode.INVALID_ARGUMENT: _errors.InvalidArgument,
    grpc.StatusCode.NOT_FOUND: _errors.NotFound,
    grpc.StatusCode.PERMISSION_DENIED: _errors.PermissionDenied,
    grpc.StatusCode.RESOURCE_EXHAUSTED: _errors.ResourceExhausted,
    grpc.StatusCode.UNAUTHENTICATED: _errors.Unauthenticated,
    grpc.StatusCode.UNAVAILABLE: _errors.Unavailable,
}


def typed_error(failure: Any, service: str) -> _errors.WakelineError:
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
    message = failure.details() if info.reason else f"{service}: {failure.details()}"
    return _ERRORS.get(failure.code(), _errors.WakelineError)(
        message,
        code=failure.code(),
        reason=info.reason,
        fields={violation.field: violation.description for violation in request.field_violations},
        retry_after=retry.retry_delay.ToNanoseconds() / 1e9 if retry.HasField("retry_delay") else None,
    )
