"""Tracing, metrics and logging for each call to a gRPC or HTTP endpoint."""

import functools
import math
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import structlog
from opentelemetry.trace import SpanKind
from prometheus_client import Counter, Histogram

from wakeline_chassis.errors import DomainError, Overloaded
from wakeline_chassis.telemetry import logs, metrics, traces

log = structlog.get_logger()

# When an overload was last logged, by method. A rate-limited tenant must not be able to flood the log.
_overload_logged_at: dict[str, float] = {}
_OVERLOAD_LOG_SECONDS = 1


@contextmanager
def instrument_call(method: str, headers: Mapping[str, str]) -> Iterator[None]:
    """Traces, counts and logs a call. Any exception other than a `DomainError` is logged and raised as `Internal`."""
    started = time.perf_counter()
    status = "CANCELLED"
    with traces.span(method, SpanKind.SERVER, headers.get("traceparent", "")):
        try:
            yield
            status = "OK"
        except DomainError as error:
            status = error.status
            if not isinstance(error, Overloaded) or _may_log_overload(method, started):
                log.info("call_refused", method=method, reason=error.reason)
            raise
        except Exception as error:
            status = "INTERNAL"
            raise logs.unexpected(error) from None
        finally:
            calls, seconds = _metrics_of(method, status)
            calls.inc()
            seconds.observe(time.perf_counter() - started)


@functools.cache
def _metrics_of(method: str, status: str) -> tuple[Counter, Histogram]:
    return metrics.CALLS.labels(method, status), metrics.CALL_SECONDS.labels(method)


def _may_log_overload(method: str, now: float) -> bool:
    if now - _overload_logged_at.get(method, -math.inf) < _OVERLOAD_LOG_SECONDS:
        return False
    _overload_logged_at[method] = now
    return True
