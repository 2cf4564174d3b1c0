"""Laminar."""

from wakeline_trajectory.otlp.conventions.base import Convention, Role, role_by

CONVENTION = Convention(
    role=role_by("lmnr.span.type", {"llm": Role.GENERATION, "tool": Role.TOOL}, others=None),
    facts={
        "service_tier": ["anthropic.response.service_tier"],
        "session_id": ["lmnr.association.properties.session_id"],
        "given": ["lmnr.span.input"],
        "returned": ["lmnr.span.output"],
        "details": ["lmnr.sdk.raw.response"],
    },
)
