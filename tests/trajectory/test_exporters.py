"""The real OpenTelemetry SDK can export to the service when configured only by the standard variables."""

import os
import subprocess
import sys

import pytest

from tests.trajectory.service_client import flags

AGENT = """
from opentelemetry import trace
from opentelemetry.sdk._configuration import _OTelSDKConfigurator

# What `opentelemetry-instrument` runs before the program.
_OTelSDKConfigurator().configure()
tracer = trace.get_tracer("agent")
call = {"openinference.span.kind": "LLM", "llm.model_name": "gpt-4o"}
usage = {"llm.token_count.prompt": 70, "llm.token_count.completion": 7}
with tracer.start_as_current_span("answer") as root:
    for messages in (1, 80):
        with tracer.start_as_current_span("chat", attributes=call) as span:
            for number in range(messages):
                span.set_attribute(f"llm.input_messages.{number}.message.role", "user")
                span.set_attribute(f"llm.input_messages.{number}.message.content", f"message {number}")
            span.set_attributes(usage)
print(f"{root.get_span_context().trace_id:032x}")
"""
LOGGING_AGENT = """
from opentelemetry import _logs, trace
from opentelemetry.sdk._configuration import _OTelSDKConfigurator

_OTelSDKConfigurator().configure()
with trace.get_tracer("agent").start_as_current_span("chat", attributes={"gen_ai.operation.name": "chat"}) as span:
    _logs.get_logger("agent").emit(event_name="gen_ai.choice", body={"message": {"content": "4 degrees"}})
print(f"{span.get_span_context().trace_id:032x}")
"""
exporters = pytest.mark.parametrize(("protocol", "compression"), [("grpc", "gzip"), ("http/protobuf", "deflate")])


def trace_of(program, author, protocol, compression):
    variables = {
        "PATH": os.environ["PATH"],
        "OTEL_SERVICE_NAME": "helpdesk",
        "OTEL_TRACES_EXPORTER": "otlp",
        "OTEL_METRICS_EXPORTER": "none",
        "OTEL_LOGS_EXPORTER": "otlp",
        "OTEL_EXPORTER_OTLP_PROTOCOL": protocol,
        "OTEL_EXPORTER_OTLP_COMPRESSION": compression,
        "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://{author.at.grpc}" if protocol == "grpc" else author.at.http,
        "OTEL_EXPORTER_OTLP_HEADERS": f"authorization=Bearer%20{author.token}",
    }
    agent = subprocess.run([sys.executable, "-c", program], env=variables, capture_output=True, text=True, timeout=120)
    assert agent.returncode == 0, agent.stderr
    return agent.stdout.strip()


@exporters
def test_both_exporters_send_logs(author, protocol, compression):
    (step,) = author.steps(trace_of(LOGGING_AGENT, author, protocol, compression))
    assert step.output.text == "4 degrees"


@exporters
def test_both_exporters_store_a_chat_that_passes_the_attribute_limit(author, protocol, compression):
    run = author.run(trace_of(AGENT, author, protocol, compression))
    assert (run.name, run.agent_id, run.owner, run.step_count, run.model_calls) == (
        "answer",
        "helpdesk",
        "author",
        3,
        2,
    )
    assert flags(run.usage.total) == (77, True, False)
    long_chat = author.steps(run.run_id)[2]
    assert long_chat.dropped_attributes == run.dropped_attributes == 4 + 160 - 128
    assert author.read_json(run.run_id, long_chat.step_id, "MESSAGES")[40] == {"role": "user", "content": "message 40"}
    assert not author.calls(run.run_id)[1].summary.usage.input.known
