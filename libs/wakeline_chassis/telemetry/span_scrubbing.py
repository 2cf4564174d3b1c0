"""Sends spans on without their free text."""

from collections.abc import Sequence

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult
from opentelemetry.trace import Status


class ScrubbingExporter(SpanExporter):
    """Libraries make spans too, such as MCP's. They record an error's text, which may quote a user or a secret."""

    def __init__(self, exporter: SpanExporter, own_scope: str) -> None:
        self._exporter = exporter
        self._own_scope = own_scope

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        return self._exporter.export([span if self._is_own(span) else _bare(span) for span in spans])

    def shutdown(self) -> None:
        self._exporter.shutdown()

    def _is_own(self, span: ReadableSpan) -> bool:
        return span.instrumentation_scope is not None and span.instrumentation_scope.name == self._own_scope


def _bare(span: ReadableSpan) -> ReadableSpan:
    """It stays in the trace, because our own spans may hang from it. Even its name can hold what a model wrote."""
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
