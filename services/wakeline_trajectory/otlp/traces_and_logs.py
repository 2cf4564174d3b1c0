"""Describes the two OTLP signals that are received, traces and logs, and limits the size of an export."""

from typing import Any, NamedTuple

from opentelemetry.proto.collector.logs.v1 import logs_service_pb2
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2

from wakeline_chassis.http_server import BodyTooLarge


class Signal(NamedTuple):
    # The word for one item of an export, as error messages use it.
    item: str
    path: str
    service: Any
    request: Any
    response: Any
    # The names of the repeated fields that lead from a request to its items.
    resources: str
    scopes: str
    items: str


TRACES = Signal(
    item="span",
    path="/v1/traces",
    service=trace_service_pb2.DESCRIPTOR.services_by_name["TraceService"],
    request=trace_service_pb2.ExportTraceServiceRequest,
    response=trace_service_pb2.ExportTraceServiceResponse,
    resources="resource_spans",
    scopes="scope_spans",
    items="spans",
)
LOGS = Signal(
    item="log record",
    path="/v1/logs",
    service=logs_service_pb2.DESCRIPTOR.services_by_name["LogsService"],
    request=logs_service_pb2.ExportLogsServiceRequest,
    response=logs_service_pb2.ExportLogsServiceResponse,
    resources="resource_logs",
    scopes="scope_logs",
    items="log_records",
)


_MAX_ITEMS = 50_000
_MAX_ORIGIN_BYTES = 128 * 2**20


def check_items(signal: Signal, count: int) -> None:
    if count > _MAX_ITEMS:
        raise BodyTooLarge(f"An export may have {_MAX_ITEMS:,} {signal.item}s.")


def check_origins(size: int) -> None:
    """Limits the size of resources and scopes. Each is sent once, but every run that its spans start stores a copy."""
    if size > _MAX_ORIGIN_BYTES:
        raise BodyTooLarge(f"Resources and scopes, counted once for each span, may have {_MAX_ORIGIN_BYTES:,} bytes.")
