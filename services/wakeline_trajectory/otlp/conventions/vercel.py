"""The Vercel AI SDK."""

from typing import Any

from wakeline.messages import parsed
from wakeline_trajectory.otlp.attributes import Attributes, count
from wakeline_trajectory.otlp.conventions.base import Convention, Role

_ROLES = {
    "dogenerate": Role.GENERATION,
    "dostream": Role.GENERATION,
    "doembed": Role.EMBEDDING,
    "dorerank": Role.RERANK,
    "toolcall": Role.TOOL,
}
_METADATA = "ai.response.providerMetadata"
_PROVIDERS_COUNTS = {
    "cacheReadInputTokens": "cached",
    "cachedPromptTokens": "cached",
    "cacheCreationInputTokens": "cache_write",
    "cacheWriteInputTokens": "cache_write",
    "reasoningTokens": "reasoning",
}


def _role(span: Attributes) -> Role | None:
    operation = span.word("ai.operationId")
    return _ROLES.get(operation.rpartition(".")[2], Role.AGENT) if operation else None


def _reply(span: Attributes) -> list[Any]:
    said = span.get("ai.response.text") or span.get("ai.response.object")
    calls = [{"type": "tool-call", **call} for call in span.messages("ai.response.toolCalls") if isinstance(call, dict)]
    return [{"role": "assistant", "content": said, "tool_calls": calls}] if said or calls else []


def _mend(span: Attributes, counts: dict[str, int]) -> None:
    """Before version 6, which brought the details, cache counts may be only in the provider's metadata."""
    if "ai.model.provider" not in span or span.has_any("ai.usage.inputTokenDetails."):
        return
    metadata = parsed(span.get(_METADATA))
    for provider, reported in metadata.items() if isinstance(metadata, dict) else ():
        reported = reported.get("usage") if provider == "bedrock" and isinstance(reported, dict) else reported
        for key, name in _PROVIDERS_COUNTS.items():
            if isinstance(reported, dict) and (value := count(reported.get(key))) is not None:
                counts.setdefault(name, value)
    # Anthropic's and Bedrock's input is passed on as it is: without the cache.
    if "input" in counts and any(name in span.word("ai.model.provider") for name in ("anthropic", "bedrock")):
        counts["input"] += counts.get("cached", 0) + counts.get("cache_write", 0)


def _usage(*names: str) -> list[str]:
    return [f"ai.usage.{name}" for name in names]


CONVENTION = Convention(
    role=_role,
    facts={
        "input": _usage("inputTokens", "promptTokens", "tokens"),
        "output": _usage("outputTokens", "completionTokens"),
        "total": _usage("totalTokens"),
        "cached": _usage("inputTokenDetails.cacheReadTokens", "cachedInputTokens"),
        "cache_write": _usage("inputTokenDetails.cacheWriteTokens"),
        "reasoning": _usage("outputTokenDetails.reasoningTokens", "reasoningTokens"),
        "model": ["ai.response.model", "ai.model.id"],
        "backend": ["ai.model.provider"],
        "response_id": ["ai.response.id"],
        "session_id": ["ai.telemetry.metadata.sessionId"],
        "agent_id": ["ai.telemetry.functionId"],
        "details": [_METADATA],
        "tool": ["ai.toolCall.name"],
        "given": ["ai.toolCall.args", "ai.prompt"],
        "returned": ["ai.toolCall.result", "ai.response.text"],
    },
    sent=lambda span: span.messages("ai.prompt.messages"),
    reply=_reply,
    mend=_mend,
)
