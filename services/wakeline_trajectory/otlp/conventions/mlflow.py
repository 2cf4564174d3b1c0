"""MLflow Tracing, versions 2 and 3."""

from wakeline._text import encodable
from wakeline.messages import as_text, parsed
from wakeline_trajectory.otlp.attributes import Attributes
from wakeline_trajectory.otlp.conventions.base import Convention, Role, role_by

_TYPE, _USAGE = "mlflow.spanType", "mlflow.chat.tokenUsage"
_ROLES = {
    "chat_model": Role.GENERATION,
    "llm": Role.GENERATION,
    "embedding": Role.EMBEDDING,
    "reranker": Role.RERANK,
    "tool": Role.TOOL,
    "agent": Role.AGENT,
    "retriever": Role.RETRIEVAL,
}


def _prepare(span: Attributes) -> None:
    """MLflow writes every value as JSON, so even a plain string is in quotes."""
    if _TYPE in span:
        for key, value in span.items():
            if isinstance(value, str) and (value.startswith('"') or value == "null"):
                span[key] = encodable(as_text(parsed(value)))
    # For Claude, LangChain reports cache writes by lifetime and a sum of zero. MLflow keeps only the zero.
    if span.word("mlflow.message.format") == "langchain" and "claude" in span.word("mlflow.llm.model"):
        usage = parsed(span.get(_USAGE))
        if isinstance(usage, dict) and usage.get("cache_creation_input_tokens") == 0:
            span[_USAGE] = usage | {"cache_creation_input_tokens": None}


CONVENTION = Convention(
    role=role_by(_TYPE, _ROLES, others=Role.OTHER),
    facts={
        "usage": [_USAGE],
        "model": ["mlflow.llm.model"],
        "backend": ["mlflow.llm.provider"],
        "given": ["mlflow.spanInputs"],
        "returned": ["mlflow.spanOutputs"],
    },
    prepare=_prepare,
)
