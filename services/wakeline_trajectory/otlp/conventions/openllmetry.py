"""What OpenLLMetry adds to OpenTelemetry's conventions, and what its older versions have instead."""

from wakeline.trajectory.v1 import run_pb2
from wakeline_trajectory.otlp.attributes import Attributes
from wakeline_trajectory.otlp.convention import Convention

_KINDS = {"tool": run_pb2.STEP_KIND_TOOL_CALL, "agent": run_pb2.STEP_KIND_AGENT}


def _kind(span: Attributes) -> run_pb2.StepKind.ValueType | None:
    if span.word("llm.request.type"):
        return run_pb2.STEP_KIND_MODEL_CALL
    if kind := span.word("traceloop.span.kind"):
        return _KINDS.get(kind, run_pb2.STEP_KIND_OTHER)
    return run_pb2.STEP_KIND_MODEL_CALL if span.has_any("gen_ai.prompt.0.", "gen_ai.completion.0.") else None


CONVENTION = Convention(
    kind=_kind,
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
    embeddings={"llm.request.type": ["embedding"]},
)
