"""Strips free text from third-party libraries' OpenTelemetry spans before they are exported."""

from collections.abc import Sequence

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult
from opentelemetry.trace import Status


class ScrubbingExporter(SpanExporter):
    """Exports spans, scrubbing those that libraries such as MCP made: their error text may quote a user or a secret."""

    def __init__(self, exporter: SpanExporter, own_scope: str) -> None:
        self._exporter = exporter
        self._own_scope = own_scope

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        return self._exporter.export([span if self._is_own(span) else _scrubbed(span) for span in spans])

    def shutdown(self) -> None:
        self._exporter.shutdown()

    def _is_own(self, span: ReadableSpan) -> bool:
        return span.instrumentation_scope is not None and span.instrumentation_scope.name == self._own_scope


def _scrubbed(span: ReadableSpan) -> ReadableSpan:
    """Copies a span without its name, attributes or events. It is kept because Wakeline's spans may be its children."""
    scope = span.instrumentation_scope
    return ReadableSpan(
        scope.name if scope else "library",
        span.context,
        span.parent,
        span.resource,
        kind=span.kind,
        status=Status(span.status.status_code),
        start_time=span.start_time,
        end_time=span.end_time,
        instrumentation_scope=scope,
    )
