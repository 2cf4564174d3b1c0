"""Refuses work quickly when there is too much, so that one tenant cannot starve the others."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import cachetools

from wakeline_chassis.errors import Overloaded

_BUSY_RETRY_SECONDS = 0.25


class Admission:
    """A token bucket for each tenant, which holds one second's calls, and bounds on the calls in flight."""

    def __init__(self, *, tenant_rate: float, tenant_concurrency: int, concurrency: int) -> None:
        self._rate = tenant_rate
        # Of the tenants whose settings replace `tenant_rate`.
        self.own_rates: Mapping[str, float] = {}
        self._tenant_concurrency = tenant_concurrency
        self._concurrency = concurrency
        self._buckets = cachetools.LRUCache[str, tuple[float, float]](maxsize=100_000)
        self._in_flight = Counter[str]()
        self._total = 0

    @contextmanager
    def admit(self, tenant: str) -> Iterator[None]:
        if self._in_flight[tenant] >= self._tenant_concurrency:
            raise Overloaded(
                f"A tenant may have {self._tenant_concurrency} calls in flight.",
                retry_after=_BUSY_RETRY_SECONDS,
            )
        if self._total >= self._concurrency:
            raise Overloaded(f"A replica takes {self._concurrency} calls at once.", retry_after=_BUSY_RETRY_SECONDS)
        self._take_token(tenant)
        self._in_flight[tenant] += 1
        self._total += 1
        try:
            yield
        finally:
            self._total -= 1
            self._in_flight[tenant] -= 1
            if not self._in_flight[tenant]:
                del self._in_flight[tenant]

    def charge(self, tenant: str, calls: int) -> None:
        """For an admitted call that does the work of so many more. The tenant's next calls wait off the debt."""
        if tenant in self._buckets:
            tokens, counted_at = self._buckets[tenant]
            self._buckets[tenant] = (tokens - calls, counted_at)

    def _take_token(self, tenant: str) -> None:
        now = time.monotonic()
        rate = self.own_rates.get(tenant, self._rate)
        burst = max(rate, 1)
        tokens, counted_at = self._buckets.get(tenant, (burst, now))
        tokens = min(burst, tokens + (now - counted_at) * rate)
        if tokens < 1:
            raise Overloaded(f"A tenant may make {rate:g} calls a second.", retry_after=(1 - tokens) / rate)
        self._buckets[tenant] = (tokens - 1, now)
