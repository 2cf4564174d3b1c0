"""The Vercel AI SDK."""

from typing import Any

from wakeline.messages import parsed
from wakeline.trajectory.v1 import run_pb2
from wakeline_trajectory.otlp.attributes import Attributes, count
from wakeline_trajectory.otlp.convention import Convention


def _kind(span: Attributes) -> run_pb2.StepKind.ValueType | None:
    operation = span.word("ai.operationId")
    if operation.endswith((".dogenerate", ".dostream", ".doembed")):
        return run_pb2.STEP_KIND_MODEL_CALL
    if operation == "ai.toolcall":
        return run_pb2.STEP_KIND_TOOL_CALL
    return run_pb2.STEP_KIND_AGENT if operation else None


def _reply(span: Attributes) -> list[Any]:
    said = span.get("ai.response.text") or span.get("ai.response.object")
    calls = [{"type": "tool-call", **call} for call in span.messages("ai.response.toolCalls") if isinstance(call, dict)]
    return [{"role": "assistant", "content": said, "tool_calls": calls}] if said or calls else []


def _mend(span: Attributes, counts: dict[str, int]) -> None:
    """Before version 6, which brought the details, Anthropic's input is passed on as it is: without the cache."""
    if "anthropic" not in span.word("ai.model.provider") or span.has_any("ai.usage.inputTokenDetails."):
        return
    metadata = parsed(span.get("ai.response.providerMetadata"))
    reported = metadata.get("anthropic") if isinstance(metadata, dict) else None
    for name, key in (("cached", "cacheReadInputTokens"), ("cache_write", "cacheCreationInputTokens")):
        if isinstance(reported, dict) and (value := count(reported.get(key))) is not None:
            counts.setdefault(name, value)
    if "input" in counts:
        counts["input"] += counts.get("cached", 0) + counts.get("cache_write", 0)


def _usage(*names: str) -> list[str]:
    return [f"ai.usage.{name}" for name in names]


CONVENTION = Convention(
    kind=_kind,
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
        "tool": ["ai.toolCall.name"],
        "given": ["ai.toolCall.args", "ai.prompt"],
        "returned": ["ai.toolCall.result", "ai.response.text"],
    },
    sent=lambda span: span.messages("ai.prompt.messages"),
    reply=_reply,
    embeddings={"ai.operationId": ["ai.embed.doembed", "ai.embedmany.doembed"]},
    mend=_mend,
)
