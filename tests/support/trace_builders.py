"""Small traces, and the captures of real ones."""

import json
import uuid
from pathlib import Path

import pytest
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.proto.trace.v1.trace_pb2 import Span

# 1 July 2025, so that the tests' public prices are history, and no update changes them.
SECONDS = 1_751_328_000
CAPTURES = Path(__file__).parents[3] / "shared" / "otlp"

_USAGE = {
    "input": "input_tokens",
    "output": "output_tokens",
    "total": "total_tokens",
    "cached": "cache_read.input_tokens",
    "cache_write": "cache_creation.input_tokens",
    "reasoning": "reasoning.output_tokens",
}


def capture(name):
    if not (CAPTURES / name).exists():
        pytest.skip(f"The captures of real agents' traces are not in {CAPTURES}.")
    return (CAPTURES / name).read_bytes()


def expected(name):
    return json.loads(capture("expected.json"))[name]


class Trace:
    """Spans are numbered. One with a higher number begins later."""

    def __init__(self):
        self.id = uuid.uuid4().hex

    def span(self, number, parent=0, attributes=None, name="work", **fields):
        return Span(
            trace_id=bytes.fromhex(self.id),
            span_id=number.to_bytes(8),
            parent_span_id=parent.to_bytes(8) if parent else b"",
            name=name,
            start_time_unix_nano=(SECONDS + number) * 10**9,
            end_time_unix_nano=(SECONDS + number + 1) * 10**9,
            attributes=key_values(attributes or {}),
            **fields,
        )

    def chat(self, number, parent=0, attributes=None, *, model="gpt-4o", response="", **counts):
        about = {"gen_ai.operation.name": "chat", "gen_ai.request.model": model, "gen_ai.response.id": response}
        return self.span(number, parent, about | usage(**counts) | (attributes or {}), name="chat")

    def agent(self, number, parent=0, attributes=None, **counts):
        about = {"gen_ai.operation.name": "invoke_agent"}
        return self.span(number, parent, about | usage(**counts) | (attributes or {}), name="agent")

    def tool(self, number, parent=0, result="done"):
        about = {"operation.name": "execute_tool", "tool.name": "look", "tool.call.result": result}
        return self.span(number, parent, {f"gen_ai.{key}": value for key, value in about.items()})

    def log(self, number, event_name, body=None, attributes=None, order=0):
        """A log record of the span with that number."""
        return LogRecord(
            trace_id=bytes.fromhex(self.id),
            span_id=number.to_bytes(8),
            event_name=event_name,
            observed_time_unix_nano=(SECONDS + number) * 10**9 + order,
            body=None if body is None else _any_value(body),
            attributes=key_values(attributes or {}),
        )

    def adopt(self, spans):
        """Copies of another trace's spans, or of its log records."""
        copies = [type(span).FromString(span.SerializeToString()) for span in spans]
        for span in copies:
            span.trace_id = bytes.fromhex(self.id)
        return copies


def during(span, start, end):
    """Gives the span other times, in seconds."""
    span.start_time_unix_nano, span.end_time_unix_nano = (SECONDS * 10**9 + int(time * 10**9) for time in (start, end))
    return span


def step_id(number):
    return f"{number:016x}"


def usage(**counts):
    return {f"gen_ai.usage.{_USAGE[name]}": count for name, count in counts.items()}


def key_values(attributes):
    return [{"key": key, "value": _any_value(value)} for key, value in attributes.items()]


def request(*spans):
    resource = {"attributes": key_values({"service.name": "shop"})}
    return ExportTraceServiceRequest(resource_spans=[{"resource": resource, "scope_spans": [{"spans": spans}]}])


def logs_request(*records):
    return ExportLogsServiceRequest(resource_logs=[{"scope_logs": [{"log_records": records}]}])


def _any_value(value):
    if isinstance(value, dict):
        return {"kvlist_value": {"values": key_values(value)}}
    if isinstance(value, list):
        return {"array_value": {"values": [_any_value(each) for each in value]}}
    kinds = {str: "string", bool: "bool", int: "int", float: "double", bytes: "bytes"}
    return {f"{kinds[type(value)]}_value": value}
