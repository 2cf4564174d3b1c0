"""Exponential backoff, and retrying through an outage of the database, the broker or another service."""

import asyncio
import itertools
import random
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeVar

import wakeline
from wakeline_chassis import errors

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Backoff:
    """A retry delay that doubles from `first` to `longest` seconds, with jitter to spread out replicas."""

    first: float
    longest: float

    def delay(self, failures: int) -> float:
        ceiling = min(self.longest, self.first * 2.0 ** min(failures - 1, 32))
        return ceiling * random.uniform(0.75, 1)  # noqa: S311


# The backoff while PostgreSQL, RabbitMQ or another service is down. It stays short, to notice recovery soon.
OUTAGE = Backoff(first=0.1, longest=2)
# The errors that mean an outage, raised in this service or returned by another.
OUTAGE_ERRORS = (
    errors.Unavailable,
    errors.Overloaded,
    wakeline.Unavailable,
    wakeline.ResourceExhausted,
    wakeline.DeadlineExceeded,
)


async def retry_on_outage(action: Callable[[], Awaitable[T]]) -> T:
    """Retries `action` with backoff while it fails with an outage error. Only cancellation makes it give up."""
    failures = itertools.count(1)
    while True:
        try:
            return await action()
        except OUTAGE_ERRORS as error:
            await asyncio.sleep(max(OUTAGE.delay(next(failures)), getattr(error, "retry_after", None) or 0))
