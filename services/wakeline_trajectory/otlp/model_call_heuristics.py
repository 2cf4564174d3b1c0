"""Detects spans that look like model calls, so that usage is marked unknown if no convention finds a call."""

import re

from wakeline_trajectory.otlp.attributes import Attributes

# The namespaces of tracing libraries for models and agents, and the usual names of token counts.
_KEY = re.compile(
    r"""
    (gen_?ai|llm|ai|openai|anthropic|openinference|traceloop|langfuse|langsmith|langchain|langtrace|mlflow|haystack
        |llama_?index|litellm|lmnr|braintrust|weave|agentops|genkit|mastra|crewai|autogen|spring\.ai|lk|gcp\.vertex)[.:]
    | .{0,64}((prompt|completion|input|output|total)[._]?tokens|token[._]?(usage|count))
    """,
    re.IGNORECASE | re.VERBOSE,
)
_NAME = re.compile(
    r"(?<![a-z])(llm|openai|anthropic|claude|gemini|bedrock|ollama|chat.?completion|generate.?content)", re.IGNORECASE
)
_MODEL_KEYS = ("model", "model_name", "model.name", "model_id", "model.id")
_MODEL = re.compile(r"gpt-|claude|gemini|llama|mistral|deepseek|qwen|grok|\bo[1-9]\b")
_ADDRESS_KEYS = ("url.full", "http.url", "url.path", "http.target", "server.address", "net.peer.name", "rpc.service")
_ADDRESS = re.compile(
    r"""
    /chat/completions | /v1/(completions|messages|responses|embeddings|rerank) | /api/(chat|generate|embed)\b
    | :(stream)?generatecontent | bedrock[ -]?runtime | openai\.(azure\.)?com | api\.anthropic\.com
    | (generativelanguage|aiplatform)\.googleapis\.com | openrouter\.ai
    """,
    re.VERBOSE,
)


def suggests_model_call(span: Attributes) -> bool:
    return (
        any(map(_KEY.match, span))
        or any(map(_NAME.search, (span.name, *(name for name, _ in span.events))))
        or any(name.startswith("gen_ai.") for name, _ in span.events)
        or any(_MODEL.search(span.lowercase(key)) for key in _MODEL_KEYS)
        or any(_ADDRESS.search(span.lowercase(key)) for key in _ADDRESS_KEYS)
    )
