"""What Logfire adds to OpenTelemetry's conventions, and what its older versions have instead."""

from wakeline_trajectory.otlp.attributes import Attributes
from wakeline_trajectory.otlp.conventions.base import Convention, Role

_ANSWERED = ("response_data", "gen_ai.response.id", "gen_ai.usage.input_tokens")


def _role(span: Attributes) -> Role | None:
    if "async" not in span or not span.get("request_data"):
        return None
    # A stream has a span that ends when the response begins, and then a log with what the model said and used.
    opens_stream = span.word("logfire.span_type") == "span" and not span.failed and not any(map(span.get, _ANSWERED))
    return Role.OTHER if opens_stream else Role.GENERATION


def _prepare(span: Attributes) -> None:
    """For the OpenAI Agents SDK, it keeps that SDK's own fields, and puts the answer into `request_data` too."""
    if span.keys() >= {"logfire.span_type", "gen_ai.request.model"} and "response_data" not in span:
        span["request_data"] = span.get("input") or span.get("raw_input") or span.get("request_data")
        span["response_data"] = span.get("output") or span.get("response")


CONVENTION = Convention(role=_role, prepare=_prepare, facts={"given": ["request_data"], "returned": ["response_data"]})
