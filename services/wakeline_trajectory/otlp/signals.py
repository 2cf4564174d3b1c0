"""The two kinds of OTLP export that are received. Both nest their items in a scope, and their scopes in a resource."""

from typing import Any, NamedTuple

from opentelemetry.proto.collector.logs.v1 import logs_service_pb2
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2


class Signal(NamedTuple):
    # What an export holds, in the words of a message to its sender.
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
