"""Chooses the API, token limits and workarounds for a model, and adjusts them when the server rejects a request."""

import re
from dataclasses import dataclass, replace
from typing import Self

from wakeline_runtime.config.agents_schema import Api, ModelChoice, Provider
from wakeline_runtime.models import dialects
from wakeline_runtime.models.call_types import Workaround
from wakeline_runtime.models.model_failure import Cause, ModelFailure


@dataclass(frozen=True, slots=True)
class ModelSettings:
    api: Api
    # The configuration names no API, so another may be tried.
    may_change_api: bool
    context_tokens: int
    # The part of the context that is kept free for the reply.
    output_tokens: int
    # Whether requests state `output_tokens` as their limit. Otherwise the server uses the model's own.
    sends_output_limit: bool
    workarounds: tuple[Workaround, ...]

    @classmethod
    def initial(cls, provider: Provider, model: ModelChoice) -> Self:
        context = provider.context_tokens or _listed_context(model)
        usual = (output for smallest, output in dialects.OUTPUT_TOKENS_BY_CONTEXT if context >= smallest)
        return cls(
            api=provider.api or "chat_completions",
            may_change_api=provider.api is None,
            context_tokens=context,
            output_tokens=min(provider.max_output_tokens or next(usual, context // 4), context // 2),
            sends_output_limit=provider.max_output_tokens is not None or provider.api == "anthropic_messages",
            # OpenAI refuses `max_tokens` and says so, but DeepSeek and Ollama silently ignore the newer name.
            workarounds=(Workaround.MAX_TOKENS_FIELD,),
        )

    @property
    def input_tokens(self) -> int:
        return self.context_tokens - self.output_tokens

    def after_rejection(self, failure: ModelFailure, *, effort: str) -> Self | None:
        """Returns the settings to retry with after a rejection, or None if there are none. Settings never repeat."""
        match failure.cause:
            case Cause.OUTPUT_LIMIT_TOO_HIGH if 0 < int(failure.detail) < self.output_tokens:
                return replace(self, output_tokens=int(failure.detail), sends_output_limit=True)
            case Cause.NEEDS_RESPONSES_API if self.may_change_api and self.api == "chat_completions":
                return replace(self, api="responses")
            case Cause.NO_SUCH_ENDPOINT if self.may_change_api and self.api == "responses" and not effort:
                # The gateway has only Chat Completions, where OpenAI takes tools if reasoning is off.
                workarounds = (*self.workarounds, Workaround.REASONING_OFF)
                return replace(self, api="chat_completions", may_change_api=False, workarounds=workarounds)
            case Cause.MAX_TOKENS_REFUSED if Workaround.MAX_TOKENS_FIELD in self.workarounds:
                others = (each for each in self.workarounds if each is not Workaround.MAX_TOKENS_FIELD)
                return replace(self, workarounds=tuple(others))
            case cause if cause in dialects.WORKAROUNDS and dialects.WORKAROUNDS[cause] not in self.workarounds:
                return replace(self, workarounds=(*self.workarounds, dialects.WORKAROUNDS[cause]))
        return None


def _listed_context(model: ModelChoice) -> int:
    # Imported lazily: the price list is slow to load, and is not needed if the provider sets `context_tokens`.
    from wakeline_chassis.prices import context_window

    by_family = (tokens for family, tokens in dialects.CONTEXT_TOKENS_BY_FAMILY if re.search(family, model.model))
    return context_window(*model) or next(by_family)
