"""OpenInference, which flattens each message into attributes."""

from wakeline_trajectory.otlp.attributes import Attributes
from wakeline_trajectory.otlp.conventions.base import Convention, Role

_ROLES = {
    "llm": Role.GENERATION,
    "embedding": Role.EMBEDDING,
    "reranker": Role.RERANK,
    "tool": Role.TOOL,
    "agent": Role.AGENT,
    "retriever": Role.RETRIEVAL,
}
_SENT, _REPLY = "llm.input_messages.", "llm.output_messages."
_WRAPPERS = ("message", "message_content", "tool_call")


def _role(span: Attributes) -> Role | None:
    if kind := span.word("openinference.span.kind"):
        return _ROLES.get(kind, Role.OTHER)
    # A long chat passes the SDK's limit on attributes, and may lose even the one that says what it is.
    return Role.GENERATION if span.has_any(_SENT, _REPLY) else None


CONVENTION = Convention(
    role=_role,
    facts={
        "input": ["llm.token_count.prompt"],
        "output": ["llm.token_count.completion"],
        "total": ["llm.token_count.total"],
        "cached": ["llm.token_count.prompt_details.cache_read"],
        "cache_write": ["llm.token_count.prompt_details.cache_write"],
        "reasoning": ["llm.token_count.completion_details.reasoning"],
        "other_charges": ["llm.token_count.prompt_details.audio", "llm.token_count.completion_details.audio"],
        "model": ["llm.model_name", "embedding.model_name", "reranker.model_name"],
        "parameters": ["llm.invocation_parameters"],
        "backend": ["llm.provider", "llm.system"],
        "agent_id": ["agent.name"],
        "tool": ["tool.name"],
        "given": ["input.value"],
        "returned": ["output.value"],
    },
    sent=lambda span: span.unflattened(_SENT, _WRAPPERS),
    reply=lambda span: span.unflattened(_REPLY, _WRAPPERS),
)
