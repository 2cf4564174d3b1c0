"""What Google's Agent Development Kit adds to OpenTelemetry's conventions."""

from wakeline_trajectory.otlp.attributes import Attributes
from wakeline_trajectory.otlp.conventions.base import Convention, Role

_RESPONSE = "gcp.vertex.agent.llm_response"


def _role(span: Attributes) -> Role | None:
    """Early versions give an agent's span only a name. One that takes over runs beneath the call that chose it."""
    return Role.AGENT if span.name.startswith("agent_run [") else None


def _mend(span: Attributes, counts: dict[str, int]) -> None:
    """Early versions give the total as the output. The response that they attach has the true counts."""
    if '"usage_metadata"' in span.word(_RESPONSE):
        counts.pop("output", None)


CONVENTION = Convention(
    role=_role,
    facts={
        "session_id": ["gcp.vertex.agent.session_id"],
        # A tool's span also has an empty request and response.
        "given": ["gcp.vertex.agent.tool_call_args", "gcp.vertex.agent.llm_request"],
        "returned": ["gcp.vertex.agent.tool_response", _RESPONSE],
    },
    mend=_mend,
)
