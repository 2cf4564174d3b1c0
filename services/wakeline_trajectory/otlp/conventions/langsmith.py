"""LangSmith, which puts a run's inputs and outputs in `gen_ai.prompt` and `gen_ai.completion`."""

import re

from wakeline_trajectory.otlp.attributes import Attributes
from wakeline_trajectory.otlp.conventions.base import Convention, Role, role_by

_KIND = "langsmith.span.kind"
# Its `gen_ai.operation.name` calls a prompt template a chat, and a retriever an embedding.
_role = role_by(
    _KIND,
    {"llm": Role.GENERATION, "embedding": Role.EMBEDDING, "tool": Role.TOOL, "retriever": Role.RETRIEVAL},
    others=Role.OTHER,
)
_CACHE_LEFT_OUT = re.compile(
    r'"stop_sequence":[^{]{1,200}"usage_metadata":\{"input_tokens":(?P<input>\d{1,12}),'
    r'[^{]{1,200}"input_token_details":\{"cache_read":(?P<cache>\d{1,12})\}'
)


def _mend(span: Attributes, counts: dict[str, int]) -> None:
    """It reports usage for any run that returns a model's message, also one that only passes the message on."""
    if _role(span) not in (None, Role.GENERATION, Role.EMBEDDING):
        counts.clear()


def _prepare(span: Attributes) -> None:
    """In version 0.3, `wrap_anthropic` leaves the cache out of the input, and counts its writes as reads."""
    response = span.get("gen_ai.completion")
    if _KIND in span and isinstance(response, str) and (found := _CACHE_LEFT_OUT.search(response)):
        span["gen_ai.usage.input_tokens"] = int(found["input"]) + int(found["cache"])
        span["gen_ai.completion"] = response[: found.start("cache")] + "null" + response[found.end("cache") :]


def _metadata(*names: str) -> list[str]:
    return [f"langsmith.metadata.{name}" for name in names]


CONVENTION = Convention(
    role=_role,
    facts={
        "usage": _metadata("usage_metadata"),
        # Its `gen_ai.system` is only a guess from the model's name.
        "backend": _metadata("ls_provider"),
        "requested_tier": _metadata("service_tier"),
        "session_id": _metadata("session_id", "thread_id", "conversation_id"),
    },
    prepare=_prepare,
    mend=_mend,
)
