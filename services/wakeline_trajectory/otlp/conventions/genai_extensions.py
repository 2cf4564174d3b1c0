"""What tracing libraries add to OpenTelemetry's GenAI conventions, or use instead in older versions."""

from wakeline_trajectory.otlp.attributes import Attributes
from wakeline_trajectory.otlp.conventions.base import Convention, SpanType, type_by

_ADK_RESPONSE = "gcp.vertex.agent.llm_response"


def _adk_type(span: Attributes) -> SpanType | None:
    """Recognizes an agent span of early ADK by its name. After a handoff it lies beneath the call that chose it."""
    return SpanType.AGENT if span.name.startswith("agent_run [") else None


def _fix_adk_counts(span: Attributes, counts: dict[str, int]) -> None:
    """Drops the output count, where early ADK versions put the total. The attached response has the true counts."""
    if '"usage_metadata"' in span.lowercase(_ADK_RESPONSE):
        counts.pop("output", None)


# Google's Agent Development Kit adds these attributes to OpenTelemetry's conventions.
ADK = Convention(
    span_type=_adk_type,
    facts={
        "session_id": ["gcp.vertex.agent.session_id"],
        # A tool's span also has an empty request and response.
        "input_text": ["gcp.vertex.agent.tool_call_args", "gcp.vertex.agent.llm_request"],
        "output_text": ["gcp.vertex.agent.tool_response", _ADK_RESPONSE],
    },
    fix_counts=_fix_adk_counts,
)


_AGENTOPS_TYPES = {"llm": SpanType.GENERATION, "tool": SpanType.TOOL, "agent": SpanType.AGENT}
_AGENTOPS_ENTITIES = ("entity", "tool", "agent", "task", "operation", "workflow", "session")

# AgentOps records its model calls in the form of OpenLLMetry's older versions.
AGENTOPS = Convention(
    span_type=type_by("agentops.span.kind", _AGENTOPS_TYPES, others=SpanType.OTHER),
    facts={
        "input_text": [f"agentops.{entity}.input" for entity in _AGENTOPS_ENTITIES],
        "output_text": [f"agentops.{entity}.output" for entity in _AGENTOPS_ENTITIES],
    },
)


_LITELLM_USAGE = "metadata.usage_object"


def _prepare_litellm(span: Attributes) -> None:
    if span.get("litellm.cache_hit") is True:
        # LiteLLM answered from its own cache, and repeats the usage of the call that filled it.
        for key in [key for key in span if key == _LITELLM_USAGE or key.startswith("gen_ai.usage.")]:
            del span[key]
    elif isinstance(text := span.get(_LITELLM_USAGE), str):
        # The usage is a Python dict of numbers, as `str` prints it.
        span[_LITELLM_USAGE] = text.replace("'", '"').replace("None", "null")


# LiteLLM's `otel` callback adds the provider's usage object to OpenTelemetry's conventions.
LITELLM = Convention(
    span_type=lambda span: SpanType.OTHER if span.get("litellm.cache_hit") is True else None,
    facts={"usage": [_LITELLM_USAGE]},
    prepare=_prepare_litellm,
)


_LOGFIRE_ANSWERED = ("response_data", "gen_ai.response.id", "gen_ai.usage.input_tokens")


def _logfire_type(span: Attributes) -> SpanType | None:
    if "async" not in span or not span.get("request_data"):
        return None
    # A stream has a span that ends when the response begins, and then a log with what the model said and used.
    opens_stream = (
        span.lowercase("logfire.span_type") == "span" and not span.failed and not any(map(span.get, _LOGFIRE_ANSWERED))
    )
    return SpanType.OTHER if opens_stream else SpanType.GENERATION


def _prepare_logfire(span: Attributes) -> None:
    """Maps the OpenAI Agents SDK's own fields to request and response, as Logfire's `request_data` holds both there."""
    if span.keys() >= {"logfire.span_type", "gen_ai.request.model"} and "response_data" not in span:
        span["request_data"] = span.get("input") or span.get("raw_input") or span.get("request_data")
        span["response_data"] = span.get("output") or span.get("response")


LOGFIRE = Convention(
    span_type=_logfire_type,
    prepare=_prepare_logfire,
    facts={"input_text": ["request_data"], "output_text": ["response_data"]},
)


_MASTRA_TYPES = ("agent_run", "model_generation", "model_step", "workflow_run", "workflow_step")

# Mastra records a model's answer on the step span that surrounds the call.
MASTRA = Convention(
    facts={
        "input_text": [f"mastra.{kind}.input" for kind in _MASTRA_TYPES],
        "output_text": [f"mastra.{kind}.output" for kind in _MASTRA_TYPES],
    }
)


_OPENLIT_TOTAL = "gen_ai.client.token.usage"


def _fix_openlit_counts(span: Attributes, counts: dict[str, int]) -> None:
    """Adds reasoning tokens to the output count, which OpenLIT reports without them for Gemini."""
    if _OPENLIT_TOTAL in span and counts.keys() >= {"output", "reasoning"}:
        provider = span.lowercase("gen_ai.provider.name") or span.lowercase("gen_ai.system")
        if "gemini" in provider or "vertex" in provider:
            counts["output"] += counts["reasoning"]


OPENLIT = Convention(
    facts={
        "total": [_OPENLIT_TOTAL],
        "input_text": ["gen_ai.content.prompt"],
        "output_text": ["gen_ai.content.completion"],
    },
    fix_counts=_fix_openlit_counts,
)


_OPENLLMETRY_TYPES = {"tool": SpanType.TOOL, "agent": SpanType.AGENT}
_OPENLLMETRY_REQUESTS = {"embedding": SpanType.EMBEDDING, "rerank": SpanType.RERANK}


def _openllmetry_type(span: Attributes) -> SpanType | None:
    if request := span.lowercase("llm.request.type") or span.lowercase("gen_ai.request.type"):
        return _OPENLLMETRY_REQUESTS.get(request, SpanType.GENERATION)
    if kind := span.lowercase("traceloop.span.kind"):
        return _OPENLLMETRY_TYPES.get(kind, SpanType.OTHER)
    # AgentOps gives these attributes to agents and tools too.
    has_messages = "agentops.span.kind" not in span and span.has_any("gen_ai.prompt.0.", "gen_ai.completion.0.")
    return SpanType.GENERATION if has_messages else None


OPENLLMETRY = Convention(
    span_type=_openllmetry_type,
    facts={
        "total": ["llm.usage.total_tokens"],
        "reasoning": ["llm.usage.reasoning_tokens"],
        "session_id": ["traceloop.association.properties.session_id"],
        "agent_id": ["traceloop.workflow.name"],
        "tool": ["traceloop.entity.name"],
        "input_text": ["traceloop.entity.input"],
        "output_text": ["traceloop.entity.output"],
    },
    sent=lambda span: span.unflattened("gen_ai.prompt."),
    reply=lambda span: span.unflattened("gen_ai.completion."),
)
