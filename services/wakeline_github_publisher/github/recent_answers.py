"""Remembers what GitHub last said about a repository, for callers that can accept an answer of a moment ago."""

from dataclasses import dataclass, field
from typing import Any

import cachetools

MAX_AGE_SECONDS = 60

AnswerCache = cachetools.TTLCache[tuple[object, ...], Any]


def new_cache() -> AnswerCache:
    return AnswerCache(maxsize=2000, ttl=MAX_AGE_SECONDS)


@dataclass(frozen=True, slots=True)
class RecentAnswers:
    """The part of a replica's cache that belongs to one repository of one tenant's connection."""

    cache: AnswerCache = field(default_factory=new_cache)
    scope: tuple[object, ...] = ()

    def get(self, question: object) -> Any:
        return self.cache.get((*self.scope, question))

    def put(self, question: object, answer: object) -> None:
        self.cache[*self.scope, question] = answer
