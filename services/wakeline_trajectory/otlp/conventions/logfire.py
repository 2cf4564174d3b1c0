"""What Logfire adds to OpenTelemetry's conventions, and what its older versions have instead."""

from wakeline_trajectory.otlp.attributes import Attributes
from wakeline_trajectory.otlp.convention import Convention, Role

_ANSWERED = ("response_data", "gen_ai.response.id", "gen_ai.usage.input_tokens")


def _role(span: Attributes) -> Role | None:
    if not span.keys() >= {"request_data", "async"}:
        return None
    # A stream has a span that ends when the response begins, and then a log with what the model said and used.
    opens_stream = span.word("logfire.span_type") == "span" and not span.failed and span.keys().isdisjoint(_ANSWERED)
    return Role.OTHER if opens_stream else Role.GENERATION


CONVENTION = Convention(role=_role, facts={"given": ["request_data"], "returned": ["response_data"]})
