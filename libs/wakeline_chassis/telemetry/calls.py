"""What every door does around a call."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import structlog
from opentelemetry.trace import SpanKind

from wakeline_chassis.errors import DomainError
from wakeline_chassis.telemetry import logs, metrics, traces

log = structlog.get_logger()


@contextmanager
def observed(method: str, headers: Mapping[str, str]) -> Iterator[None]:
    """Traces, counts and logs a call, and lets no exception out but a `DomainError`."""
    started = time.perf_counter()
    status = "CANCELLED"
    with traces.span(method, SpanKind.SERVER, headers.get("traceparent", "")):
        try:
            yield
            status = "OK"
        except DomainError as error:
            status = error.status
            log.info("call_refused", method=method, reason=error.reason)
            raise
        except Exception as error:
            status = "INTERNAL"
            raise logs.unexpected(error) from None
        finally:
            metrics.CALLS.labels(method, status).inc()
            metrics.CALL_SECONDS.labels(method).observe(time.perf_counter() - started)
