"""Copies of real agents' traces, each under ids of its own."""

import itertools
import os
from collections import defaultdict
from dataclasses import dataclass

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.trace_builders import CAPTURES, expected
from wakeline_trajectory.otlp.http_bodies import Format


@dataclass
class Exports:
    bodies: list
    spans: int = 0
    traces: int = 0
    model_calls: int = 0


class Copier:
    def __init__(self):
        files = sorted(
            path for path in CAPTURES.iterdir() if path.suffix in (".pb", ".json") and path.stem != "expected"
        )
        self._captures = itertools.cycle([(_read(path), expected(path.name)["model_calls"]) for path in files])

    def exports(self, count, spans_in_each):
        """Traces stay whole, so an export ends with the one that brings it to its size."""
        made = Exports([])
        for _ in range(count):
            export, full_at = ExportTraceServiceRequest(), made.spans + spans_in_each
            while made.spans < full_at:
                capture, model_calls = next(self._captures)
                made.spans += _add_copy(export, capture)
                made.traces += 1
                made.model_calls += model_calls
            made.bodies.append(export.SerializeToString())
        return made


def _read(path):
    return (Format.JSON if path.suffix == ".json" else Format.PROTOBUF).read(path.read_bytes())[0]


def _add_copy(export, capture):
    trace_id, span_ids, first = os.urandom(16), defaultdict(lambda: os.urandom(8)), len(export.resource_spans)
    export.MergeFrom(capture)
    spans = [span for each in export.resource_spans[first:] for scope in each.scope_spans for span in scope.spans]
    for span in spans:
        span.trace_id, span.span_id = trace_id, span_ids[span.span_id]
        span.parent_span_id = span.parent_span_id and span_ids[span.parent_span_id]
    return len(spans)
