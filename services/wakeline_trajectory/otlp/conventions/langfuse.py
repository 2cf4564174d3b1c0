"""The Langfuse SDKs, from version 3."""

import re
from typing import Any

from wakeline.messages import parsed
from wakeline_trajectory.otlp.attributes import Attributes, count
from wakeline_trajectory.otlp.conventions.base import Convention, Role, role_by

_ROLES = {
    "generation": Role.GENERATION,
    "embedding": Role.EMBEDDING,
    "tool": Role.TOOL,
    "agent": Role.AGENT,
    "retriever": Role.RETRIEVAL,
}
_USAGE = "langfuse.observation.usage_details"
# The buckets that add up to each count. Those of the priority tier repeat tokens that other buckets have.
_BUCKETS = {
    "input_tokens": re.compile(r"^(?!input_priority).*input|^cached_modality"),
    "output_tokens": re.compile(r"^(?!output_priority).*output"),
    "cached_tokens": re.compile(r"cache_read|cached_(tokens|modality)|^input_cached$"),
    "cache_write_tokens": re.compile(r"cache_(creation|write)"),
    "cache_creation_input_tokens_above_1hr": re.compile(r"_1h"),
    "reasoning_tokens": re.compile(r"reasoning|thoughts"),
    "audio_tokens": re.compile(r"audio"),
}


def _prepare(span: Attributes) -> None:
    details = parsed(span.get(_USAGE))
    if isinstance(details, dict) and "input" in details:
        span[_USAGE] = _summed(details)


def _summed(details: dict[str, Any]) -> dict[str, int]:
    """Langfuse's own form puts each token in one bucket, so its `input` is without `input_cache_read`."""
    buckets = {key: value for key, given in details.items() if (value := count(given)) is not None}
    sums = {}
    for name, pattern in _BUCKETS.items():
        if parts := [value for key, value in buckets.items() if pattern.search(key)]:
            sums[name] = sum(parts)
    if (total := buckets.get("total")) and sums.keys() >= {"input_tokens", "output_tokens"}:
        # The total shows where a writer has counted a token in two buckets.
        if total == buckets.get("input", 0) + buckets.get("output", 0):
            sums["output_tokens"] = buckets.get("output", 0)
        sums["input_tokens"] = min(sums["input_tokens"], total - sums["output_tokens"])
    return sums | ({"total_tokens": total} if total else {})


def _observation(*names: str) -> list[str]:
    return [f"langfuse.observation.{name}" for name in names]


CONVENTION = Convention(
    role=role_by("langfuse.observation.type", _ROLES, others=None),
    facts={
        "usage": [_USAGE],
        "model": _observation("model.name"),
        "parameters": _observation("model.parameters"),
        "session_id": ["langfuse.session.id"],
        "owner": ["langfuse.user.id"],
        "given": _observation("input"),
        "returned": _observation("output"),
    },
    prepare=_prepare,
)
