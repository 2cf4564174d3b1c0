"""OpenTelemetry's semantic conventions for generative AI (`gen_ai.*`)."""

from typing import Any

from wakeline._chat_messages import as_text, parsed, role_of
from wakeline_trajectory.otlp.attributes import Attributes
from wakeline_trajectory.otlp.conventions.base import Convention, SpanType, type_by

# The conventions' operations, and those that Semantic Kernel, OpenLIT, LiteLLM and Mastra write in their place.
_OPERATIONS = {
    SpanType.GENERATION: """
        chat generate_content text_completion text_completions text.completions chat.completions
        chat.streaming_completions completion acompletion responses aresponses generate tool_selection
        image audio speech_to_text text_to_speech realtime
    """,
    SpanType.EMBEDDING: "embeddings embedding embed aembedding",
    SpanType.RERANK: "rerank arerank",
    SpanType.AGENT: "invoke_agent invoke_workflow agent.run",
    SpanType.TOOL: "execute_tool tool.execute",
    SpanType.RETRIEVAL: "retrieval",
}
_type = type_by(
    "gen_ai.operation.name",
    {name: kind for kind, names in _OPERATIONS.items() for name in names.split()},
    others=SpanType.OTHER,
)
# Earlier versions of the conventions have an event for each message.
_MESSAGE_ROLES = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}


def _events(span: Attributes) -> list[tuple[str, dict[str, Any]]]:
    """Returns a span's events, including those that Logfire and Pydantic AI before version 1 list in an attribute."""
    listed = (dict(event) for event in span.messages("events") if isinstance(event, dict))
    return [*span.events, *((as_text(event.pop("event.name", "")), event) for event in listed)]


def _sent(span: Attributes) -> list[Any]:
    instructions = span.messages("gen_ai.system_instructions")
    messages = span.messages("gen_ai.input.messages") or [
        {"role": _MESSAGE_ROLES[name], **event} for name, event in _events(span) if name in _MESSAGE_ROLES
    ]
    # Some instrumentations repeat the instructions as the first message.
    is_apart = instructions and not (messages and role_of(messages[0]) == "system")
    return [{"role": "system", "parts": instructions}, *messages] if is_apart else messages


def _reply(span: Attributes) -> list[Any]:
    return span.messages("gen_ai.output.messages") or [
        {"role": "assistant", "content": parsed(event.get("message"))}
        for name, event in _events(span)
        if name == "gen_ai.choice"
    ]


def _fix_counts(span: Attributes, counts: dict[str, int]) -> None:
    """Adds cached tokens to the input count, which botocore's instrumentation of Bedrock reports without them."""
    if span.lowercase("rpc.service") == "bedrock runtime" and "input" in counts:
        counts["input"] += counts.get("cached", 0) + counts.get("cache_write", 0)


def _usage(*names: str) -> list[str]:
    return [f"gen_ai.usage.{name}" for name in names]


_TIER_PREFIXES = ("openai", "gen_ai.openai", "gen_ai")

GENAI = Convention(
    span_type=_type,
    facts={
        "input": _usage("input_tokens", "prompt_tokens"),
        "output": _usage("output_tokens", "completion_tokens"),
        "total": _usage("total_tokens"),
        "cached": _usage(
            "cache_read.input_tokens",
            "cache_read_input_tokens",
            "cached_input_tokens",
            "input_cached_tokens",
            "cached_tokens",
            "prompt_tokens_details.cached_tokens",
            "details.cache_read_tokens",
            "details.cache_read_input_tokens",
            "details.cached_tokens",
            "details.cached_content_tokens",
        ),
        "cache_write": _usage(
            "cache_write.input_tokens",
            "cache_creation.input_tokens",
            "cache_creation_input_tokens",
            "cache_write_input_tokens",
            "prompt_tokens_details.cache_creation_tokens",
            "details.cache_write_tokens",
            "details.cache_creation_input_tokens",
        ),
        "reasoning": _usage(
            "reasoning.output_tokens",
            "reasoning_tokens",
            "reasoning_output_tokens",
            "thinking_tokens",
            "completion_tokens_details.reasoning_tokens",
            "details.reasoning_tokens",
            "details.thoughts_tokens",
        ),
        "other_charges": _usage(
            "audio.input_tokens",
            "audio.output_tokens",
            "image.output_tokens",
            "input_audio_tokens",
            "output_audio_tokens",
            "completion_tokens_details.audio_tokens",
            "details.audio_tokens",
            "details.input_audio_tokens",
            "details.output_audio_tokens",
        ),
        "usage": _usage("raw"),
        "service_tier": [f"{prefix}.response.service_tier" for prefix in _TIER_PREFIXES],
        "requested_tier": [f"{prefix}.request.service_tier" for prefix in _TIER_PREFIXES],
        "model": ["gen_ai.response.model", "gen_ai.request.model"],
        "backend": ["gen_ai.provider.name", "gen_ai.system"],
        "response_id": ["gen_ai.response.id"],
        "session_id": ["gen_ai.conversation.id", "session.id"],
        "owner": ["user.id"],
        "agent_id": ["gen_ai.agent.name", "gen_ai.agent.id"],
        "agent_version": ["gen_ai.agent.version"],
        "tool": ["gen_ai.tool.name"],
        "input_text": ["gen_ai.tool.call.arguments", "gen_ai.tool.input", "gen_ai.prompt"],
        "output_text": ["gen_ai.tool.call.result", "gen_ai.tool.output", "gen_ai.completion"],
    },
    sent=_sent,
    reply=_reply,
    fix_counts=_fix_counts,
)
