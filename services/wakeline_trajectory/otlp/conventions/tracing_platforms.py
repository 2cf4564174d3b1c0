"""The span conventions of Laminar, Langfuse, LangSmith, MLflow and OpenInference."""

import re
from typing import Any

from wakeline._chat_messages import as_text, parsed
from wakeline._ids_and_utf8 import encodable
from wakeline_trajectory.otlp.attributes import Attributes, parse_count
from wakeline_trajectory.otlp.conventions.base import Convention, SpanType, type_by

LAMINAR = Convention(
    span_type=type_by("lmnr.span.type", {"llm": SpanType.GENERATION, "tool": SpanType.TOOL}, others=None),
    facts={
        "service_tier": ["anthropic.response.service_tier"],
        "session_id": ["lmnr.association.properties.session_id"],
        "input_text": ["lmnr.span.input"],
        "output_text": ["lmnr.span.output"],
        "details": ["lmnr.sdk.raw.response"],
    },
)


_LANGFUSE_TYPES = {
    "generation": SpanType.GENERATION,
    "embedding": SpanType.EMBEDDING,
    "tool": SpanType.TOOL,
    "agent": SpanType.AGENT,
    "retriever": SpanType.RETRIEVAL,
}
_LANGFUSE_USAGE = "langfuse.observation.usage_details"
# The buckets that add up to each count. Those of the priority tier repeat tokens that other buckets have.
_LANGFUSE_BUCKETS = {
    "input_tokens": re.compile(r"^(?!input_priority).*input|^cached_modality"),
    "output_tokens": re.compile(r"^(?!output_priority).*output"),
    "cached_tokens": re.compile(r"cache_read|cached_(tokens|modality)|^input_cached$"),
    "cache_write_tokens": re.compile(r"cache_(creation|write)"),
    "cache_creation_input_tokens_above_1hr": re.compile(r"_1h"),
    "reasoning_tokens": re.compile(r"reasoning|thoughts"),
    "audio_tokens": re.compile(r"audio"),
}


def _prepare_langfuse(span: Attributes) -> None:
    details = parsed(span.get(_LANGFUSE_USAGE))
    if isinstance(details, dict) and "input" in details:
        span[_LANGFUSE_USAGE] = _langfuse_summed(details)


def _langfuse_summed(details: dict[str, Any]) -> dict[str, int]:
    """Sums Langfuse's usage buckets. Each token is in one bucket, so its `input` excludes `input_cache_read`."""
    buckets = {key: value for key, given in details.items() if (value := parse_count(given)) is not None}
    sums = {}
    for name, pattern in _LANGFUSE_BUCKETS.items():
        if parts := [value for key, value in buckets.items() if pattern.search(key)]:
            sums[name] = sum(parts)
    if (total := buckets.get("total")) and sums.keys() >= {"input_tokens", "output_tokens"}:
        # The total shows where a writer has counted a token in two buckets.
        if total == buckets.get("input", 0) + buckets.get("output", 0):
            sums["output_tokens"] = buckets.get("output", 0)
        sums["input_tokens"] = min(sums["input_tokens"], total - sums["output_tokens"])
    return sums | ({"total_tokens": total} if total else {})


def _langfuse_observation(*names: str) -> list[str]:
    return [f"langfuse.observation.{name}" for name in names]


# This is the convention of the Langfuse SDKs from version 3.
LANGFUSE = Convention(
    span_type=type_by("langfuse.observation.type", _LANGFUSE_TYPES, others=None),
    facts={
        "usage": [_LANGFUSE_USAGE],
        "model": _langfuse_observation("model.name"),
        "parameters": _langfuse_observation("model.parameters"),
        "session_id": ["langfuse.session.id"],
        "owner": ["langfuse.user.id"],
        "agent_version": ["langfuse.version", "langfuse.release"],
        "input_text": _langfuse_observation("input"),
        "output_text": _langfuse_observation("output"),
    },
    prepare=_prepare_langfuse,
)


_LANGSMITH_KIND = "langsmith.span.kind"
# LangSmith's `gen_ai.operation.name` is unreliable: a prompt template is a chat, and a retriever an embedding.
_langsmith_type = type_by(
    _LANGSMITH_KIND,
    {
        "llm": SpanType.GENERATION,
        "embedding": SpanType.EMBEDDING,
        "tool": SpanType.TOOL,
        "retriever": SpanType.RETRIEVAL,
    },
    others=SpanType.OTHER,
)
_LANGSMITH_CACHE_LEFT_OUT = re.compile(
    r'"stop_sequence":[^{]{1,200}"usage_metadata":\{"input_tokens":(?P<input>\d{1,12}),'
    r'[^{]{1,200}"input_token_details":\{"cache_read":(?P<cache>\d{1,12})\}'
)


def _fix_langsmith_counts(span: Attributes, counts: dict[str, int]) -> None:
    """Drops the usage of spans that are not model calls, since LangSmith reports it wherever a reply is passed on."""
    if _langsmith_type(span) not in (None, SpanType.GENERATION, SpanType.EMBEDDING):
        counts.clear()


def _prepare_langsmith(span: Attributes) -> None:
    """Fixes LangSmith 0.3's `wrap_anthropic`, which omits the cache from the input and counts writes as reads."""
    response = span.get("gen_ai.completion")
    if _LANGSMITH_KIND in span and isinstance(response, str) and (found := _LANGSMITH_CACHE_LEFT_OUT.search(response)):
        span["gen_ai.usage.input_tokens"] = int(found["input"]) + int(found["cache"])
        span["gen_ai.completion"] = response[: found.start("cache")] + "null" + response[found.end("cache") :]


def _langsmith_metadata(*names: str) -> list[str]:
    return [f"langsmith.metadata.{name}" for name in names]


# LangSmith puts a run's inputs and outputs in `gen_ai.prompt` and `gen_ai.completion`.
LANGSMITH = Convention(
    span_type=_langsmith_type,
    facts={
        "usage": _langsmith_metadata("usage_metadata"),
        # LangSmith's `gen_ai.system` is only a guess from the model's name.
        "backend": _langsmith_metadata("ls_provider"),
        "requested_tier": _langsmith_metadata("service_tier"),
        "session_id": _langsmith_metadata("session_id", "thread_id", "conversation_id"),
    },
    prepare=_prepare_langsmith,
    fix_counts=_fix_langsmith_counts,
)


_MLFLOW_TYPE, _MLFLOW_USAGE = "mlflow.spanType", "mlflow.chat.tokenUsage"
_MLFLOW_TYPES = {
    "chat_model": SpanType.GENERATION,
    "llm": SpanType.GENERATION,
    "embedding": SpanType.EMBEDDING,
    "reranker": SpanType.RERANK,
    "tool": SpanType.TOOL,
    "agent": SpanType.AGENT,
    "retriever": SpanType.RETRIEVAL,
}


def _prepare_mlflow(span: Attributes) -> None:
    """Decodes MLflow's attributes, which are all JSON, so that even a plain string is in quotes."""
    if _MLFLOW_TYPE in span:
        for key, value in span.items():
            if isinstance(value, str) and (value.startswith('"') or value == "null"):
                span[key] = encodable(as_text(parsed(value)))
    # For Claude, LangChain reports cache writes by lifetime and a sum of zero. MLflow keeps only the zero.
    if span.lowercase("mlflow.message.format") == "langchain" and "claude" in span.lowercase("mlflow.llm.model"):
        usage = parsed(span.get(_MLFLOW_USAGE))
        if isinstance(usage, dict) and usage.get("cache_creation_input_tokens") == 0:
            span[_MLFLOW_USAGE] = usage | {"cache_creation_input_tokens": None}


# This covers MLflow Tracing versions 2 and 3.
MLFLOW = Convention(
    span_type=type_by(_MLFLOW_TYPE, _MLFLOW_TYPES, others=SpanType.OTHER),
    facts={
        "usage": [_MLFLOW_USAGE],
        "model": ["mlflow.llm.model"],
        "backend": ["mlflow.llm.provider"],
        "input_text": ["mlflow.spanInputs"],
        "output_text": ["mlflow.spanOutputs"],
    },
    prepare=_prepare_mlflow,
)


_OPENINFERENCE_TYPES = {
    "llm": SpanType.GENERATION,
    "embedding": SpanType.EMBEDDING,
    "reranker": SpanType.RERANK,
    "tool": SpanType.TOOL,
    "agent": SpanType.AGENT,
    "retriever": SpanType.RETRIEVAL,
}
_OPENINFERENCE_SENT, _OPENINFERENCE_REPLY = "llm.input_messages.", "llm.output_messages."
_OPENINFERENCE_WRAPPERS = ("message", "message_content", "tool_call")


def _openinference_type(span: Attributes) -> SpanType | None:
    if kind := span.lowercase("openinference.span.kind"):
        return _OPENINFERENCE_TYPES.get(kind, SpanType.OTHER)
    # A long chat passes the SDK's limit on attributes, and may lose even the one that says what it is.
    return SpanType.GENERATION if span.has_any(_OPENINFERENCE_SENT, _OPENINFERENCE_REPLY) else None


# OpenInference flattens each message into attributes.
OPENINFERENCE = Convention(
    span_type=_openinference_type,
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
        "input_text": ["input.value"],
        "output_text": ["output.value"],
    },
    sent=lambda span: span.unflattened(_OPENINFERENCE_SENT, _OPENINFERENCE_WRAPPERS),
    reply=lambda span: span.unflattened(_OPENINFERENCE_REPLY, _OPENINFERENCE_WRAPPERS),
)
