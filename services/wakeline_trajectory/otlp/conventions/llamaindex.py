"""LlamaIndex's own OpenTelemetry integration, whose spans have events in place of attributes."""

from wakeline._text import encodable
from wakeline.messages import as_text, parsed
from wakeline_trajectory.otlp.attributes import Attributes, nested
from wakeline_trajectory.otlp.conventions.base import Convention, Role

_ROLES = {
    "LLMChatStartEvent": Role.GENERATION,
    "LLMCompletionStartEvent": Role.GENERATION,
    "EmbeddingStartEvent": Role.EMBEDDING,
    "ReRankStartEvent": Role.RERANK,
    "RetrievalStartEvent": Role.RETRIEVAL,
}
_ENDS = ("LLMChatEndEvent", "LLMCompletionEndEvent")
_MODEL, _REQUEST, _RESPONSE = "llamaindex.model", "llamaindex.request", "llamaindex.response"


def _role(span: Attributes) -> Role | None:
    if span.name.endswith(("Tool.call", "Tool.acall")):
        return Role.TOOL
    return next((_ROLES[name] for name, _ in span.events if name in _ROLES), None)


def _prepare(span: Attributes) -> None:
    for name, event in span.events:
        if name in _ROLES:
            span[_MODEL] = (
                event.get("model_dict.model") or event.get("model_dict.model_name") or event.get("model_name")
            )
            if messages := parsed(event.get("messages")) or event.get("prompt"):
                span[_REQUEST] = encodable(as_text({"messages": messages}))
        elif name in _ENDS:
            # An event's objects are flattened into dotted keys, and its lists are JSON.
            lists = {key: parsed(value) for key, value in event.items() if key.endswith((".blocks", ".choices"))}
            span[_RESPONSE] = encodable(as_text(nested((event | lists).items()).get("response")))


CONVENTION = Convention(
    role=_role, facts={"model": [_MODEL], "given": [_REQUEST], "returned": [_RESPONSE]}, prepare=_prepare
)
