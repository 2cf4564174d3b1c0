"""Normalizes the token usage that model providers report."""

from wakeline.type.v1.usage_pb2 import TokenCount, Usage
from wakeline_runtime.models.model_failure import MAX_REPORTED_TOKENS


def tokens(reported: object, *path: str) -> TokenCount | None:
    """Returns the token count at a path in a usage report, or None if missing or invalid. Missing is not zero."""
    for name in path:
        reported = reported.get(name) if isinstance(reported, dict) else None
    if isinstance(reported, str) and reported.isdecimal():
        reported = float(reported)
    if isinstance(reported, float) and reported.is_integer():
        reported = int(reported)
    return _known(reported) if type(reported) is int and 0 <= reported <= MAX_REPORTED_TOKENS else None


def openai_usage(reported: object, input_name: str, output_name: str) -> Usage:
    """Reads the usage of either OpenAI API. They differ in their names for input and output."""
    details = f"{input_name}_details"
    usage = Usage(
        input=tokens(reported, input_name),
        output=tokens(reported, output_name),
        cached=tokens(reported, details, "cached_tokens")
        or tokens(reported, "prompt_cache_hit_tokens")
        or tokens(reported, "cache_read_input_tokens")
        or tokens(reported, "cached_tokens"),
        cache_write=tokens(reported, details, "cache_write_tokens") or tokens(reported, "cache_creation_input_tokens"),
        reasoning=tokens(reported, f"{output_name}_details", "reasoning_tokens")
        or tokens(reported, "reasoning_tokens"),
    )
    if not (usage.input.value or usage.output.value):
        # No request is empty, so these zeros come from a server that did not count.
        return Usage()
    if one_hour := tokens(reported, details, "cache_creation_token_details", "ephemeral_1h_input_tokens"):
        usage.cache_write_1h = min(one_hour.value, usage.cache_write.value)
    if usage.input.known and usage.output.known:
        _include_parts(usage, (tokens(reported, "total_tokens") or TokenCount()).value)
    return usage


def _include_parts(usage: Usage, total: int) -> None:
    """Adds cached tokens to input and reasoning tokens to output, for servers that count them separately."""
    from_cache = usage.cached.value + usage.cache_write.value
    if from_cache > usage.input.value or from_cache == total - usage.input.value - usage.output.value:
        usage.input.value += from_cache
    # xAI and Gemini count reasoning in the total and not in the output, and Gemini may not name it at all.
    if (uncounted := total - usage.input.value - usage.output.value) > 0:
        usage.output.value += uncounted
        if not usage.reasoning.value:
            usage.reasoning.CopyFrom(_known(uncounted))
    elif usage.reasoning.value > usage.output.value:
        usage.output.value += usage.reasoning.value


def _known(value: int) -> TokenCount:
    return TokenCount(value=value, known=True, complete=True)
