"""LangSmith, which puts a run's inputs and outputs in `gen_ai.prompt` and `gen_ai.completion`."""

import re

from wakeline_trajectory.otlp.attributes import Attributes
from wakeline_trajectory.otlp.convention import Convention, Role, role_by

# Its `gen_ai.operation.name` calls a prompt template a chat, and a retriever an embedding.
_role = role_by(
    "langsmith.span.kind",
    {"llm": Role.GENERATION, "embedding": Role.EMBEDDING, "tool": Role.TOOL, "retriever": Role.RETRIEVAL},
    others=Role.OTHER,
)
# Before version 0.4, `wrap_anthropic` passes on the input without the cache, and gives reads and writes as one count.
_CACHE_LEFT_OUT = re.compile(
    r'"stop_sequence":[^{]{1,200}"usage_metadata":\{[^{]{1,200}"input_token_details":\{"cache_read":(\d{1,12})\}'
)


def _mend(span: Attributes, counts: dict[str, int]) -> None:
    """It reports usage for any run that returns a model's message, also one that only passes the message on."""
    if _role(span) not in (None, Role.GENERATION, Role.EMBEDDING):
        counts.clear()
    elif "input" in counts and (left_out := _CACHE_LEFT_OUT.search(span.word("gen_ai.completion"))):
        counts["input"] += int(left_out[1])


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
    mend=_mend,
)
