"""AgentOps, whose model calls are in the form of OpenLLMetry's older versions."""

from wakeline_trajectory.otlp.conventions.base import Convention, Role, role_by

_ROLES = {"llm": Role.GENERATION, "tool": Role.TOOL, "agent": Role.AGENT}
_ENTITIES = ("entity", "tool", "agent", "task", "operation", "workflow", "session")

CONVENTION = Convention(
    role=role_by("agentops.span.kind", _ROLES, others=Role.OTHER),
    facts={
        "given": [f"agentops.{entity}.input" for entity in _ENTITIES],
        "returned": [f"agentops.{entity}.output" for entity in _ENTITIES],
    },
)
