"""The span conventions of the tracing built into Haystack, LlamaIndex and the Vercel AI SDK."""

import re
from typing import Any

from wakeline._chat_messages import as_text, parsed
from wakeline._ids_and_utf8 import encodable
from wakeline_trajectory.otlp.attributes import Attributes, nested, parse_count
from wakeline_trajectory.otlp.conventions.base import Convention, SpanType

_HAYSTACK_SPANS = {
    "haystack.agent.run": SpanType.AGENT,
    "haystack.agent.step.llm": SpanType.GENERATION,
    "haystack.agent.step.tool": SpanType.TOOL,
}
# A component is known by the name of its class. Most rankers only sort, and ask no model.
_HAYSTACK_COMPONENTS = {
    re.compile(r"Generator$"): SpanType.GENERATION,
    re.compile(r"Embedder$"): SpanType.EMBEDDING,
    re.compile(r"(Cohere|Jina|Voyage|Nvidia|Bedrock|TEI)Ranker$"): SpanType.RERANK,
    re.compile(r"Retriever$"): SpanType.RETRIEVAL,
    re.compile(r"^ToolInvoker$"): SpanType.TOOL,
}


def _haystack_type(span: Attributes) -> SpanType | None:
    if isinstance(component := span.get("haystack.component.type"), str):
        return next(
            (kind for pattern, kind in _HAYSTACK_COMPONENTS.items() if pattern.search(component)), SpanType.OTHER
        )
    return _HAYSTACK_SPANS.get(span.name)


_HAYSTACK_HOLDERS = [f"haystack.{name}" for name in ("component", "agent.step.llm", "agent.step.tool", "agent")]

# Haystack records usage and messages only if its content tracing is on.
HAYSTACK = Convention(
    span_type=_haystack_type,
    facts={
        "tool": ["haystack.tool.name", "haystack.component.name"],
        "input_text": [*(f"{holder}.input" for holder in _HAYSTACK_HOLDERS), "haystack.pipeline.input_data"],
        "output_text": [*(f"{holder}.output" for holder in _HAYSTACK_HOLDERS), "haystack.pipeline.output_data"],
    },
)


_LLAMAINDEX_TYPES = {
    "LLMChatStartEvent": SpanType.GENERATION,
    "LLMCompletionStartEvent": SpanType.GENERATION,
    "EmbeddingStartEvent": SpanType.EMBEDDING,
    "ReRankStartEvent": SpanType.RERANK,
    "RetrievalStartEvent": SpanType.RETRIEVAL,
}
_LLAMAINDEX_ENDS = ("LLMChatEndEvent", "LLMCompletionEndEvent")
_LLAMA_MODEL, _LLAMA_REQUEST, _LLAMA_RESPONSE = "llamaindex.model", "llamaindex.request", "llamaindex.response"


def _llamaindex_type(span: Attributes) -> SpanType | None:
    if span.name.endswith(("Tool.call", "Tool.acall")):
        return SpanType.TOOL
    return next((_LLAMAINDEX_TYPES[name] for name, _ in span.events if name in _LLAMAINDEX_TYPES), None)


def _prepare_llamaindex(span: Attributes) -> None:
    for name, event in span.events:
        if name in _LLAMAINDEX_TYPES:
            span[_LLAMA_MODEL] = (
                event.get("model_dict.model") or event.get("model_dict.model_name") or event.get("model_name")
            )
            if messages := parsed(event.get("messages")) or event.get("prompt"):
                span[_LLAMA_REQUEST] = encodable(as_text({"messages": messages}))
        elif name in _LLAMAINDEX_ENDS:
            # An event's objects are flattened into dotted keys, and its lists are JSON.
            lists = {key: parsed(value) for key, value in event.items() if key.endswith((".blocks", ".choices"))}
            span[_LLAMA_RESPONSE] = encodable(as_text(nested((event | lists).items()).get("response")))


# The spans of LlamaIndex's own OpenTelemetry integration have events in place of attributes.
LLAMAINDEX = Convention(
    span_type=_llamaindex_type,
    facts={"model": [_LLAMA_MODEL], "input_text": [_LLAMA_REQUEST], "output_text": [_LLAMA_RESPONSE]},
    prepare=_prepare_llamaindex,
)


_VERCEL_TYPES = {
    "dogenerate": SpanType.GENERATION,
    "dostream": SpanType.GENERATION,
    "doembed": SpanType.EMBEDDING,
    "dorerank": SpanType.RERANK,
    "toolcall": SpanType.TOOL,
}
_VERCEL_METADATA = "ai.response.providerMetadata"
_VERCEL_PROVIDERS_COUNTS = {
    "cacheReadInputTokens": "cached",
    "cachedPromptTokens": "cached",
    "cacheCreationInputTokens": "cache_write",
    "cacheWriteInputTokens": "cache_write",
    "reasoningTokens": "reasoning",
}


def _vercel_type(span: Attributes) -> SpanType | None:
    operation = span.lowercase("ai.operationId")
    return _VERCEL_TYPES.get(operation.rpartition(".")[2], SpanType.AGENT) if operation else None


def _vercel_reply(span: Attributes) -> list[Any]:
    said = span.get("ai.response.text") or span.get("ai.response.object")
    calls = [{"type": "tool-call", **call} for call in span.messages("ai.response.toolCalls") if isinstance(call, dict)]
    return [{"role": "assistant", "content": said, "tool_calls": calls}] if said or calls else []


def _fix_vercel_counts(span: Attributes, counts: dict[str, int]) -> None:
    """Reads cache counts from the provider's metadata, which may be their only source before AI SDK version 6."""
    if "ai.model.provider" not in span or span.has_any("ai.usage.inputTokenDetails."):
        return
    metadata = parsed(span.get(_VERCEL_METADATA))
    for provider, reported in metadata.items() if isinstance(metadata, dict) else ():
        reported = reported.get("usage") if provider == "bedrock" and isinstance(reported, dict) else reported
        for key, name in _VERCEL_PROVIDERS_COUNTS.items():
            if isinstance(reported, dict) and (value := parse_count(reported.get(key))) is not None:
                counts.setdefault(name, value)
    # For Anthropic and Bedrock, the reported input excludes cached tokens.
    if "input" in counts and any(name in span.lowercase("ai.model.provider") for name in ("anthropic", "bedrock")):
        counts["input"] += counts.get("cached", 0) + counts.get("cache_write", 0)


def _vercel_usage(*names: str) -> list[str]:
    return [f"ai.usage.{name}" for name in names]


VERCEL = Convention(
    span_type=_vercel_type,
    facts={
        "input": _vercel_usage("inputTokens", "promptTokens", "tokens"),
        "output": _vercel_usage("outputTokens", "completionTokens"),
        "total": _vercel_usage("totalTokens"),
        "cached": _vercel_usage("inputTokenDetails.cacheReadTokens", "cachedInputTokens"),
        "cache_write": _vercel_usage("inputTokenDetails.cacheWriteTokens"),
        "reasoning": _vercel_usage("outputTokenDetails.reasoningTokens", "reasoningTokens"),
        "model": ["ai.response.model", "ai.model.id"],
        "backend": ["ai.model.provider"],
        "response_id": ["ai.response.id"],
        "session_id": ["ai.telemetry.metadata.sessionId"],
        "agent_id": ["ai.telemetry.functionId"],
        "details": [_VERCEL_METADATA],
        "tool": ["ai.toolCall.name"],
        "input_text": ["ai.toolCall.args", "ai.prompt"],
        "output_text": ["ai.toolCall.result", "ai.response.text"],
    },
    sent=lambda span: span.messages("ai.prompt.messages"),
    reply=_vercel_reply,
    fix_counts=_fix_vercel_counts,
)
