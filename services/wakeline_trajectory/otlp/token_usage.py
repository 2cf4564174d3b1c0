"""Normalizes reported token counts, so that input includes cached tokens and output includes reasoning."""

import re
from collections.abc import Mapping
from typing import Any

from wakeline._call_usage import inclusive
from wakeline._usage_tally import CACHE_WRITE_1H, TOKENS
from wakeline_trajectory.domain.spans import OTHER_CHARGES, TOTAL
from wakeline_trajectory.otlp.attributes import parse_count

COUNTS = frozenset({*TOKENS, CACHE_WRITE_1H, TOTAL, OTHER_CHARGES})

# Each count's possible keys in a usage object, in order of preference. Case and underscores are ignored.
_NAMES = {
    "input": """
        billed_units.input_tokens prompt_tokens input_tokens prompt_token_count request_tokens prompt_eval_count
    """,
    "output": """
        billed_units.output_tokens completion_tokens output_tokens candidates_token_count response_tokens eval_count
    """,
    TOTAL: "total_tokens total_token_count",
    "cached": """
        prompt_tokens_details.cached_tokens input_tokens_details.cached_tokens input_token_details.cache_read
        input_token_details.priority_cache_read input_token_details.flex_cache_read cache_read_input_tokens
        cached_content_token_count prompt_cache_hit_tokens cache_read_tokens cached_input_tokens cached_tokens
    """,
    "cache_write": """
        prompt_tokens_details.cache_write_tokens prompt_tokens_details.cache_creation_tokens
        input_tokens_details.cache_write_tokens input_token_details.cache_creation cache_creation_input_tokens
        cache_write_input_tokens cache_write_tokens
    """,
    CACHE_WRITE_1H: """
        cache_creation.ephemeral_1h_input_tokens input_token_details.ephemeral_1h_input_tokens
        cache_creation_input_tokens_above_1hr
    """,
    "cache_write_5m": "input_token_details.ephemeral_5m_input_tokens",
    "reasoning": """
        completion_tokens_details.reasoning_tokens output_tokens_details.reasoning_tokens
        output_tokens_details.thinking_tokens output_token_details.reasoning output_token_details.priority_reasoning
        output_token_details.flex_reasoning thoughts_token_count reasoning_tokens
    """,
}
_ALIASES = {name: aliases.replace("_", "").split() for name, aliases in _NAMES.items()}
# Matches the usage keys of things that cost more than text tokens do.
_BILLED_SEPARATELY = re.compile(r"audio|websearchrequests|^(completion|output).*image")
# These models report reasoning tokens separately from output tokens.
_SEPARATE_THINKING = re.compile(r"gemini|grok", re.IGNORECASE)


def counts_in(usage: Mapping[str, Any]) -> dict[str, int]:
    """Reads the token counts from a usage object, in any provider's or framework's shape."""
    flat = _flattened(usage)
    counts = {}
    for name, aliases in _ALIASES.items():
        if (found := next((flat[alias] for alias in aliases if alias in flat), None)) is not None:
            counts[name] = found
    # LangChain gives cache writes by their lifetime instead of their sum.
    if by_lifetime := counts.pop("cache_write_5m", 0) + counts.get(CACHE_WRITE_1H, 0):
        counts["cache_write"] = max(counts.get("cache_write", 0), by_lifetime)
    if "prompttokencount" in flat:
        # Gemini leaves out every count that is zero, and reports what its own tools read apart from the prompt.
        counts = {"output": 0, "cached": 0, "reasoning": 0} | counts
        counts["input"] += flat.get("tooluseprompttokencount", 0)
        counts.setdefault(TOTAL, counts["input"] + counts["output"] + counts["reasoning"])
    elif "input" in counts and TOTAL not in counts and not any("details." in key and "cache" in key for key in flat):
        # In Anthropic's usage object there is no total, and the input excludes cached tokens.
        counts["input"] += flat.get("cachereadinputtokens", 0) + flat.get("cachecreationinputtokens", 0)
    if any(value and _BILLED_SEPARATELY.search(key) for key, value in flat.items()):
        counts[OTHER_CHARGES] = 1
    return counts


def reconcile(reported: Mapping[str, int], model: str) -> dict[str, int]:
    """Adds the cache or reasoning tokens that the reported total shows were omitted. Keeps an unexplained total."""
    counts = dict(reported)
    if {"input", "output", TOTAL} <= counts.keys():
        excess = counts[TOTAL] - counts["input"] - counts["output"]
        cache, reasoning = counts.get("cached", 0) + counts.get("cache_write", 0), counts.get("reasoning", 0)
        placements = [(0, 0), (0, reasoning), (cache, 0), (cache, reasoning)]
        # What a provider's own tools read is in its total too, and cannot be told from thinking.
        if excess > 0 and counts.keys().isdisjoint({"reasoning", OTHER_CHARGES}) and _SEPARATE_THINKING.search(model):
            placements.append((0, excess))
        for more_input, more_output in placements:
            if excess == more_input + more_output:
                counts["input"] += more_input
                counts["output"] += more_output
                if more_output:
                    counts["reasoning"] = more_output
                break
    counts = inclusive(counts)
    if counts.get(TOTAL, 0) <= counts.get("input", 0) + counts.get("output", 0):
        counts.pop(TOTAL, None)
    return counts


def combine(known: Mapping[str, int], more: Mapping[str, int]) -> dict[str, int]:
    """Completes a span's token counts from the provider's response, keeping the higher of two values.

    A model's answer may be JSON that looks like usage, so `more` must agree with `known` on the input or the output.
    """
    shared = [name for name in ("input", "output") if known.get(name) and name in more]
    if shared and not any(known[name] == more[name] for name in shared):
        return dict(known)
    return {name: max(known.get(name, 0), more.get(name, 0)) for name in (*known, *more)}


def _flattened(usage: Mapping[str, Any]) -> dict[str, int]:
    pairs: list[tuple[str, Any]] = []
    for key, value in usage.items():
        if isinstance(value, dict):
            pairs += [(f"{key}.{inner}", each) for inner, each in value.items()]
        elif isinstance(value, list):
            # Gemini lists its counts by modality.
            by_modality = (each for each in value if isinstance(each, dict))
            prefix = key.replace("candidates", "output")
            pairs += [
                (f"{prefix}.{each.get('modality')}", each.get("token_count", each.get("tokenCount")))
                for each in by_modality
            ]
        else:
            pairs.append((key, value))
    counted = ((key.replace("_", "").lower(), parse_count(value)) for key, value in pairs)
    return {key: value for key, value in counted if value is not None}
