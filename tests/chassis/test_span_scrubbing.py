"""No span carries a user's text, whoever made it."""

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from wakeline_chassis.telemetry.library_span_scrubbing import ScrubbingExporter


def test_a_librarys_span_keeps_its_place_and_loses_its_text():
    exported, provider = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(ScrubbingExporter(exported, "wakeline")))

    def call():
        with provider.get_tracer("library").start_as_current_span("call hunter2", attributes={"tool": "hunter2"}):
            provider.get_tracer("wakeline").start_span("ours").end()
            raise ValueError("hunter2")

    with pytest.raises(ValueError, match="hunter2"):
        call()

    ours, theirs = exported.get_finished_spans()
    assert (ours.name, ours.parent.span_id) == ("ours", theirs.context.span_id)
    assert not theirs.status.is_ok
    assert "hunter2" not in theirs.to_json()
