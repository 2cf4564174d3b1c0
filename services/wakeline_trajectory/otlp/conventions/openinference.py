"""OpenInference, which flattens each message into attributes."""

from wakeline.trajectory.v1 import run_pb2
from wakeline_trajectory.otlp.attributes import Attributes
from wakeline_trajectory.otlp.convention import Convention

_KINDS = {
    "llm": run_pb2.STEP_KIND_MODEL_CALL,
    "embedding": run_pb2.STEP_KIND_MODEL_CALL,
    "tool": run_pb2.STEP_KIND_TOOL_CALL,
    "agent": run_pb2.STEP_KIND_AGENT,
    "retriever": run_pb2.STEP_KIND_RETRIEVAL,
}
_SENT, _REPLY = "llm.input_messages.", "llm.output_messages."
_WRAPPERS = ("message", "message_content", "tool_call")


def _kind(span: Attributes) -> run_pb2.StepKind.ValueType | None:
    if kind := span.word("openinference.span.kind"):
        return _KINDS.get(kind, run_pb2.STEP_KIND_OTHER)
    # A long chat passes the SDK's limit on attributes, and may lose even the one that says what it is.
    return run_pb2.STEP_KIND_MODEL_CALL if span.has_any(_SENT, _REPLY) else None


CONVENTION = Convention(
    kind=_kind,
    facts={
        "input": ["llm.token_count.prompt"],
        "output": ["llm.token_count.completion"],
        "total": ["llm.token_count.total"],
        "cached": ["llm.token_count.prompt_details.cache_read"],
        "cache_write": ["llm.token_count.prompt_details.cache_write"],
        "reasoning": ["llm.token_count.completion_details.reasoning"],
        "model": ["llm.model_name", "embedding.model_name"],
        "backend": ["llm.provider", "llm.system"],
        "agent_id": ["agent.name"],
        "tool": ["tool.name"],
        "given": ["input.value"],
        "returned": ["output.value"],
    },
    sent=lambda span: span.unflattened(_SENT, _WRAPPERS),
    reply=lambda span: span.unflattened(_REPLY, _WRAPPERS),
    embeddings={"openinference.span.kind": ["embedding"]},
)
