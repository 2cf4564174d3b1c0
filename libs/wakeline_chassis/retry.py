"""Retry policies."""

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
    """Doubles from `first` to `longest` seconds. Jitter spreads out the replicas that failed together."""

    first: float
    longest: float

    def delay(self, failures: int) -> float:
        ceiling = min(self.longest, self.first * 2.0 ** min(failures - 1, 32))
        return ceiling * random.uniform(0.75, 1)  # noqa: S311


# For PostgreSQL, RabbitMQ or another service being down: it never gives up, and notices a return soon.
OUTAGE = Backoff(first=0.1, longest=2)
# How an outage shows: in this service, or in the answer of another.
OUTAGE_ERRORS = (
    errors.Unavailable,
    errors.Overloaded,
    wakeline.Unavailable,
    wakeline.ResourceExhausted,
    wakeline.DeadlineExceeded,
)


async def retry_on_outage(action: Callable[[], Awaitable[T]]) -> T:
    """Repeats `action` until the outage is over, or the caller is cancelled."""
    failures = itertools.count(1)
    while True:
        try:
            return await action()
        except OUTAGE_ERRORS as error:
            await asyncio.sleep(max(OUTAGE.delay(next(failures)), getattr(error, "retry_after", None) or 0))
