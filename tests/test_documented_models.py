"""Every model that the docs, the examples and the help name is one that its provider still offers."""

import re
import typing
from datetime import UTC, datetime
from pathlib import Path

import pytest
from anthropic.resources.messages.messages import DEPRECATED_MODELS
from anthropic.types import Model
from openai.types import ChatModel

from wakeline_chassis.prices import PriceList

ROOT = Path(__file__).parents[1]
DOCUMENTS = ("*.md", "docs/*.md", "examples/**/*.md", "deploy/**/*.toml", "deploy/**/*.yaml", "libs/*/commands/**/*.py")
KNOWN_TO_THE_SDK = {
    "openai": set(typing.get_args(ChatModel)),
    "anthropic": set(typing.get_args(typing.get_args(Model)[0])) - set(DEPRECATED_MODELS),
}
# Placeholders are in capitals, and a local server has whatever models its owner installed.
WITH_A_PROVIDER = re.compile(r"\b(openai|anthropic|gemini|openrouter|deepseek|xai):([a-z][\w./-]*\w)")
ALONE = re.compile(r"(?<![\w/:.-])((gpt|claude|gemini|grok)-[a-z]*-?\d[\w.-]*(?<!\.))")
PROVIDERS = {"gpt": "openai", "claude": "anthropic", "gemini": "gemini", "grok": "xai"}


def models_in(text):
    return {*WITH_A_PROVIDER.findall(text), *((PROVIDERS[family], model) for model, family in ALONE.findall(text))}


def is_current(provider, model):
    is_priced = PriceList(prices=[]).rates(provider, model, datetime.now(UTC), 1) is not None
    return is_priced and model in KNOWN_TO_THE_SDK.get(provider, {model})


def test_every_documented_model_is_known_to_its_sdk_and_to_the_price_list():
    named = {
        (*model, str(path.relative_to(ROOT)))
        for pattern in DOCUMENTS
        for path in ROOT.glob(pattern)
        if "node_modules" not in path.parts
        for model in models_in(path.read_text())
    }

    assert {provider for provider, _, _ in named} >= {"openai", "anthropic", "gemini", "openrouter"}
    assert sorted(each for each in named if not is_current(*each[:2])) == []


@pytest.mark.parametrize("text", ['model = "claude-sonnet-4-5"', "--model openai:gpt-99", "gemini:made-up"])
def test_a_retired_or_unknown_model_is_found_out(text):
    assert [is_current(*model) for model in models_in(text)] == [False]
