"""Finds a model in the `genai-prices` catalog, whichever provider prefix or alias the caller used for it."""

import functools
import re
from typing import NamedTuple

from genai_prices.data_snapshot import find_provider_by_id, get_snapshot
from genai_prices.types import ModelInfo, Provider

# Model makers. Their names also stand for an API or a model family, so they do not say who hosted a call.
_MAKERS = (
    *("openai", "anthropic", "google", "x-ai", "mistral", "cohere", "voyageai"),
    *("deepseek", "moonshotai", "minimax", "zhipuai", "meta"),
)
# Resellers offer these at their maker's list price. An open model's price depends on its host.
_PROPRIETARY = re.compile(r"claude|gemini|grok|(chat)?gpt-(?!oss)|o\d|text-embedding")
_SELF_HOSTED = re.compile(r"ollama|vllm|llama[._-]?cpp|lm[._-]?studio|llamafile")
# An Ollama tag, as in `deepseek-r1:8b`.
_LOCAL_TAG = re.compile(r":(latest|[\d.x]+b)\b")
# As in `us.anthropic.claude-sonnet-4-5-20250929-v1:0`, alone or at the end of an ARN.
_BEDROCK_ID = re.compile(
    r"([a-z-]+\.)?(anthropic|amazon|meta|mistral|cohere|ai21|deepseek|openai|qwen|google|writer|moonshot(ai)?)\.[a-z]"
)
# Words that gateways and SDKs put before a name, and that say nothing about the host.
_NEUTRAL_PREFIXES = frozenset({"models", "responses", "chat", "litellm", "litellm_proxy", "gateway"})
# The number of segments in the catalog's longest name, `accounts/fireworks/models/NAME`.
_MAX_SEGMENTS = 4


class CatalogEntry(NamedTuple):
    provider: Provider
    model: ModelInfo


def split_name(model: str) -> tuple[list[str], list[str]]:
    """Splits `a/b/c` into its prefixes, `a` and `b`, and the names to look up: `a/b/c`, `b/c` and `c`."""
    # Pydantic AI and LangChain write `provider:model`.
    head, colon, rest = model.partition(":")
    parts = [head, *rest.split("/")] if colon and _is_provider_name(head) else model.split("/")
    return parts[:-1], [model, *("/".join(parts[start:]) for start in range(1, len(parts))[-_MAX_SEGMENTS:])]


@functools.lru_cache(maxsize=4096)
def find(backend: str, model: str) -> CatalogEntry | None:
    """Returns the catalog entry whose price applies to a model call, if any. Pass both names in lower case."""
    prefixes, names = split_name(model)
    words, bare = [backend, *prefixes], names[-1]
    if any(map(_SELF_HOSTED.search, words)):
        return None
    named = list({provider.id: provider for word in words if (provider := _provider(word))}.values())
    hosts = [provider for provider in named if provider.id not in _MAKERS]
    if _BEDROCK_ID.match(bare):
        hosts += _providers("aws")
    if found := _first_match(hosts, names):
        return found
    has_unknown_prefix = not all(each in _NEUTRAL_PREFIXES or _provider(each) for each in prefixes)
    if (hosts or has_unknown_prefix or _LOCAL_TAG.search(bare)) and not _PROPRIETARY.match(bare):
        # The prefix may be part of the listed name, as in `accounts/fireworks/models/...`.
        return _first_match([*named, *_default_provider(model)], [model]) if has_unknown_prefix and not hosts else None
    return _first_match(named, names) or _first_match(
        [*_default_provider(bare), *_providers("openai", "cohere", "voyageai")], [bare]
    )


def _is_provider_name(word: str) -> bool:
    return (
        not set(word) & set("/.") and bool(_SELF_HOSTED.search(word) or _provider(word)) and not _default_provider(word)
    )


def _provider(word: str) -> Provider | None:
    """Looks up a provider by name, also in forms such as `azure.ai.openai`, `groq.chat`, `fireworks_ai` and `x_ai`."""
    stem = word.partition(".")[0]
    names = ["azure"] if stem.startswith("az") else [word, stem.replace("_", "-"), stem.removesuffix("ai").rstrip("_")]
    return next(filter(None, (find_provider_by_id(get_snapshot().providers, name) for name in names)), None)


def _providers(*ids: str) -> list[Provider]:
    return [provider for name in ids for provider in get_snapshot().providers if provider.id == name]


def _default_provider(name: str) -> list[Provider]:
    """Returns the provider whose naming pattern matches this model's name, as a list of at most one."""
    return [each for each in get_snapshot().providers if each.model_match and each.model_match.is_match(name)][:1]


def _first_match(providers: list[Provider], names: list[str]) -> CatalogEntry | None:
    for provider in providers:
        for name in names:
            if model := provider.find_model(name, all_providers=get_snapshot().providers):
                return CatalogEntry(provider, model)
    return None
