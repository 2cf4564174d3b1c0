"""Simulates the stand-in model's token counts, including prompt caching."""

from collections.abc import Iterable
from dataclasses import dataclass

from wakeline_sandbox.model.conversation_types import Reply

CHARACTERS_PER_TOKEN = 4
MIN_CACHED_TOKENS = 1024
CACHE_BLOCK_TOKENS = 128


@dataclass(frozen=True)
class Usage:
    input: int
    """All input tokens, including cache reads and cache writes."""
    output: int
    """All output tokens, including reasoning tokens."""
    cached: int = 0
    cache_write: int = 0
    reasoning: int = 0


def simulate(prompt: Iterable[tuple[bool, int]], reply: Reply, *, caches: bool, bills_writes: bool) -> Usage:
    """Estimates a call's token usage. Each item of `prompt` is (written by the model, size in characters).

    Everything before the model's latest response was in the previous request, so it counts as cached.
    """
    characters = earlier = 0
    was_model = False
    for is_model, size in prompt:
        if is_model and not was_model:
            earlier = characters
        characters += size
        was_model = is_model
    cached = _cacheable(_count(earlier)) if caches else 0
    written = len(reply.text) + sum(len(call.name) + len(call.arguments_text) for call in reply.calls)
    reasoning = _count(len(reply.thinking))
    return Usage(
        input=_count(characters),
        output=_count(written) + reasoning,
        cached=cached,
        cache_write=_cacheable(_count(characters)) - cached if caches and bills_writes else 0,
        reasoning=reasoning,
    )


def _count(characters: int) -> int:
    return -(-characters // CHARACTERS_PER_TOKEN)


def _cacheable(tokens: int) -> int:
    """Returns the number of tokens that can be cached: whole blocks only, and none for a short prompt."""
    return 0 if tokens < MIN_CACHED_TOKENS else tokens - tokens % CACHE_BLOCK_TOKENS
