"""OpenTelemetry spans, carried across calls, events and background work by `traceparent`."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from opentelemetry import trace
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

_propagator = TraceContextTextMapPropagator()
_SCOPE = "wakeline"
_tracer = trace.get_tracer(_SCOPE)


def configure(service: str) -> None:
    """Enables tracing, but only if the standard `OTEL_*` variables name an endpoint to export to."""
    if not (os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT") or os.environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")):
        return
    from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    from wakeline_chassis.telemetry.library_span_scrubbing import ScrubbingExporter

    provider = TracerProvider(resource=Resource.create({"service.name": f"wakeline-{service}"}))
    provider.add_span_processor(BatchSpanProcessor(ScrubbingExporter(OTLPSpanExporter(), _SCOPE)))
    trace.set_tracer_provider(provider)


def span(name: str, kind: trace.SpanKind, traceparent: str = "") -> AbstractContextManager[None]:
    # With tracing off and no trace to pass on, a span would do nothing, slowly.
    is_needed = traceparent or not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider)
    return _span(name, kind, traceparent) if is_needed else nullcontext()


@contextmanager
def _span(name: str, kind: trace.SpanKind, traceparent: str) -> Iterator[None]:
    parent = _propagator.extract({"traceparent": traceparent}) if traceparent else None
    # The SDK would record an exception's text, which may quote a user.
    with _tracer.start_as_current_span(
        name, parent, kind, record_exception=False, set_status_on_exception=False
    ) as current:
        try:
            yield
        except Exception as error:
            current.set_status(trace.StatusCode.ERROR, type(error).__name__)
            raise


def traceparent() -> str:
    carrier: dict[str, str] = {}
    _propagator.inject(carrier)
    return carrier.get("traceparent", "")
