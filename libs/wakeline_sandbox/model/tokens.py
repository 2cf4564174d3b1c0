"""Simulated token counts."""

CHARACTERS_PER_TOKEN = 4
MIN_CACHED_TOKENS = 1024
CACHE_BLOCK_TOKENS = 128


def count(characters: int) -> int:
    return -(-characters // CHARACTERS_PER_TOKEN)


def cached(earlier_prompt_tokens: int) -> int:
    """How much of an earlier prompt a provider would have cached: whole blocks, of a long enough prompt."""
    if earlier_prompt_tokens < MIN_CACHED_TOKENS:
        return 0
    return earlier_prompt_tokens - earlier_prompt_tokens % CACHE_BLOCK_TOKENS
