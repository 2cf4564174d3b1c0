"""What OpenLLMetry adds to OpenTelemetry's conventions, and what its older versions have instead."""

from wakeline_trajectory.otlp.attributes import Attributes
from wakeline_trajectory.otlp.conventions.base import Convention, Role

_ROLES = {"tool": Role.TOOL, "agent": Role.AGENT}
_REQUESTS = {"embedding": Role.EMBEDDING, "rerank": Role.RERANK}


def _role(span: Attributes) -> Role | None:
    if request := span.word("llm.request.type") or span.word("gen_ai.request.type"):
        return _REQUESTS.get(request, Role.GENERATION)
    if kind := span.word("traceloop.span.kind"):
        return _ROLES.get(kind, Role.OTHER)
    # AgentOps gives these attributes to agents and tools too.
    has_messages = "agentops.span.kind" not in span and span.has_any("gen_ai.prompt.0.", "gen_ai.completion.0.")
    return Role.GENERATION if has_messages else None


CONVENTION = Convention(
    role=_role,
    facts={
        "total": ["llm.usage.total_tokens"],
        "reasoning": ["llm.usage.reasoning_tokens"],
        "session_id": ["traceloop.association.properties.session_id"],
        "agent_id": ["traceloop.workflow.name"],
        "tool": ["traceloop.entity.name"],
        "given": ["traceloop.entity.input"],
        "returned": ["traceloop.entity.output"],
    },
    sent=lambda span: span.unflattened("gen_ai.prompt."),
    reply=lambda span: span.unflattened("gen_ai.completion."),
)
