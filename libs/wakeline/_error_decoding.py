"""Converts a failed RPC's gRPC status and error details into a `WakelineError`."""

from typing import Any

import grpc

from wakeline import _errors
from wakeline._rpc_status_pb2 import BadRequest, ErrorInfo, RetryInfo, Status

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
    """Returns the error for a `grpc.RpcError`, typed `Any` because its blocking and asyncio forms share no type."""
    status = Status.FromString(dict(tuple(failure.trailing_metadata() or ())).get("grpc-status-details-bin", b""))
    details = {detail.TypeName(): detail.value for detail in status.details}
    info = ErrorInfo.FromString(details.get("google.rpc.ErrorInfo", b""))
    request = BadRequest.FromString(details.get("google.rpc.BadRequest", b""))
    retry = RetryInfo.FromString(details.get("google.rpc.RetryInfo", b""))
    # A status without a reason comes from the transport, whose message does not name the service.
    message = failure.details() if info.reason else f"{service}: {failure.details()}"
    return _ERRORS.get(failure.code(), _errors.WakelineError)(
        message,
        code=failure.code(),
        reason=info.reason,
        fields={violation.field: violation.description for violation in request.field_violations},
        retry_after=retry.retry_delay.ToNanoseconds() / 1e9 if retry.HasField("retry_delay") else None,
    )
