"""Wraps gRPC channels so that calls carry a token and a deadline, are retried, and raise typed errors."""

import asyncio
import contextlib
import importlib
import json
import random
import sys
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import grpc

from wakeline import _errors
from wakeline._errors import ResourceExhausted
from wakeline._rpc_status_pb2 import BadRequest, ErrorInfo, RetryInfo, Status

Metadata = tuple[tuple[str, str], ...]

# A call is not retried with less than this left before its deadline.
_SHORTEST_ATTEMPT_SECONDS = 1
_FIRST_JITTER_SECONDS = 0.02
_LONGEST_JITTER_SECONDS = 1

# Every method is idempotent: it is a read, or a write with an id that the caller chose.
# protos/service_config.json has the same content, for other languages.
SERVICE_CONFIG = {
    "loadBalancingConfig": [{"round_robin": {}}],
    "methodConfig": [
        {
            "name": [{}],
            "retryPolicy": {
                "maxAttempts": 5,
                "initialBackoff": "0.2s",
                "maxBackoff": "2s",
                "backoffMultiplier": 2,
                # A replica that shuts down cancels the calls that it has not started. gRPC never retries a call that
                # its own caller cancelled.
                "retryableStatusCodes": ["UNAVAILABLE", "CANCELLED"],
            },
        }
    ],
}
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


def channel_options(*, is_local: bool) -> Sequence[tuple[str, str | int]]:
    return (
        ("grpc.service_config", json.dumps(SERVICE_CONFIG)),
        # gRPC retries only requests that fit in this buffer, whose default size is 256 KiB.
        ("grpc.per_rpc_retry_buffer_size", 48 * 2**20),
        # A value of a session's state may have 16 MiB, and gRPC's default limit is 4 MiB.
        ("grpc.max_receive_message_length", 20 * 2**20),
        ("grpc.initial_reconnect_backoff_ms", 200),
        ("grpc.max_reconnect_backoff_ms", 2000),
        # gRPC resolves the name again when a connection closes, but by default at most once in 30 seconds.
        # A rolling update replaces every replica sooner than that.
        ("grpc.dns_min_time_between_resolutions_ms", 1000),
        ("grpc.keepalive_time_ms", 30_000),
        ("grpc.enable_http_proxy", int(not is_local)),
        # Without this, a blocking stream hangs for ever, past its deadline, if its server dies before the first
        # response and stays down through all of gRPC's retries.
        ("SingleThreadedUnaryStream", 1),
    )


@dataclass(frozen=True, slots=True)
class _Channel:
    """Wraps a channel for a generated stub, and holds the settings that every call through it shares."""

    wrapped: Any
    service: str
    token: Callable[[], str]
    metadata: Metadata
    timeout: float
    limit_wait: float


class _Attempts:
    """The attempts at one RPC, which share its deadline. A RESOURCE_EXHAUSTED error with `RetryInfo` is retried."""

    def __init__(self, channel: _Channel, timeout: float | None = None, metadata: Metadata = (), **rest: Any) -> None:
        self._channel, self._metadata, self._rest = channel, metadata, rest
        started = time.monotonic()
        self._deadline = started + (channel.timeout if timeout is None else timeout)
        self._last_start = min(started + channel.limit_wait, self._deadline - _SHORTEST_ATTEMPT_SECONDS)
        self._jitter = _FIRST_JITTER_SECONDS
        # A stream is not retried after its first response, because the caller would get that response twice.
        self.has_responded = False

    def options(self) -> dict[str, Any]:
        headers = {"authorization": f"Bearer {self._channel.token()}"}
        # The client does not depend on OpenTelemetry, and a program that has not imported it has no trace to pass on.
        if "opentelemetry.context" in sys.modules:
            importlib.import_module("opentelemetry.propagate").inject(headers)
        return {
            "timeout": self._deadline - time.monotonic(),
            "metadata": (*headers.items(), *self._channel.metadata, *self._metadata),
            **self._rest,
        }

    def pause_after(self, failure: grpc.RpcError) -> float:
        """Returns the seconds to wait before retrying a failed RPC, or raises its typed error."""
        error = typed_error(failure, self._channel.service)
        if not isinstance(error, ResourceExhausted) or error.retry_after is None or self.has_responded:
            raise error from None
        # Callers that are refused together get the same delay, so jitter spreads out their retries.
        pause = error.retry_after + random.uniform(0, self._jitter)  # noqa: S311
        self._jitter = min(2 * self._jitter, _LONGEST_JITTER_SECONDS)
        if time.monotonic() + pause > self._last_start:
            raise error from None
        return pause


class BlockingChannel(_Channel):
    def unary_unary(self, *path: Any, **codecs: Any) -> Callable[..., Any]:
        method = self.wrapped.unary_unary(*path, **codecs)

        def call(request: Any, **options: Any) -> Any:
            attempts = _Attempts(self, **options)
            while True:
                try:
                    return method(request, **attempts.options())
                except grpc.RpcError as failure:
                    time.sleep(attempts.pause_after(failure))

        return call

    def unary_stream(self, *path: Any, **codecs: Any) -> Callable[..., Any]:
        method = self.wrapped.unary_stream(*path, **codecs)

        def call(request: Any, **options: Any) -> Iterator[Any]:
            attempts = _Attempts(self, **options)
            while True:
                stream = method(request, **attempts.options())
                try:
                    for response in stream:
                        attempts.has_responded = True
                        yield response
                    return
                except GeneratorExit:
                    _free(stream)
                    raise
                except grpc.RpcError as failure:
                    _free(stream)
                    time.sleep(attempts.pause_after(failure))
                finally:
                    stream.cancel()

        return call


def _free(stream: Any) -> None:
    """Cancels a blocking stream and reads its last events, without which the channel keeps the call until it closes.

    `SingleThreadedUnaryStream` leaves that to the reader, and has no public method for it. Do not call this after an
    interrupt inside gRPC, which has then freed the call itself.
    """
    stream.cancel()
    # The client has no upper bound on grpcio, and a leak is better than an error.
    with contextlib.suppress(AttributeError):
        while stream._state.due:
            stream._consume_next_event()


class AsyncChannel(_Channel):
    def unary_unary(self, *path: Any, **codecs: Any) -> Callable[..., Any]:
        method = self.wrapped.unary_unary(*path, **codecs)

        async def call(request: Any, **options: Any) -> Any:
            attempts = _Attempts(self, **options)
            while True:
                try:
                    return await method(request, **attempts.options())
                except grpc.RpcError as failure:
                    await asyncio.sleep(attempts.pause_after(failure))

        return call

    def unary_stream(self, *path: Any, **codecs: Any) -> Callable[..., Any]:
        method = self.wrapped.unary_stream(*path, **codecs)

        async def call(request: Any, **options: Any) -> AsyncIterator[Any]:
            attempts = _Attempts(self, **options)
            while True:
                stream = method(request, **attempts.options())
                try:
                    async for response in stream:
                        attempts.has_responded = True
                        yield response
                    return
                except grpc.RpcError as failure:
                    await asyncio.sleep(attempts.pause_after(failure))
                finally:
                    stream.cancel()

        return call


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
