"""Refuses work quickly when there is too much, so that one tenant cannot starve the others."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

import cachetools

from wakeline_chassis.errors import Overloaded

DEFAULT_TENANT_STREAMS, DEFAULT_STREAMS = 128, 512
DEFAULT_BYTES_IN_FLIGHT = 256 * 2**20
# The number of calls bounds these well enough, and they must get through while large ones are refused.
SMALL_CALL_BYTES = 64 * 2**10
# Whoever is not yet known to be a tenant. No tenant can have this name, and all strangers share its limits.
STRANGERS = "\0strangers"

_BUSY_RETRY_SECONDS = 0.25

Hold = Callable[[int], None]


class Quota:
    """So much of something for a replica, of which a tenant has a part."""

    def __init__(self, unit: str, *, tenant_limit: int, limit: int) -> None:
        self._unit = unit
        self._tenant_limit = tenant_limit
        self._limit = limit
        self._held = Counter[str]()
        self._total = 0

    def take(self, tenant: str, amount: int, *, holding: int = 0) -> None:
        """A lone taker is never refused, because no wait would help it. Its own limits bound it."""
        held = self._held[tenant]
        if held > holding and held + amount > self._tenant_limit:
            raise Overloaded(f"A tenant may have {self._tenant_limit:,} {self._unit}.", retry_after=_BUSY_RETRY_SECONDS)
        if self._total > holding and self._total + amount > self._limit:
            raise Overloaded(f"A replica may have {self._limit:,} {self._unit}.", retry_after=_BUSY_RETRY_SECONDS)
        self._held[tenant] = held + amount
        self._total += amount

    def give_back(self, tenant: str, amount: int) -> None:
        self._total -= amount
        self._held[tenant] -= amount
        if not self._held[tenant]:
            del self._held[tenant]


class Admission:
    """A token bucket for each tenant, which holds one second's calls, and quotas of calls, streams and bytes."""

    def __init__(
        self,
        *,
        tenant_rate: float,
        tenant_concurrency: int,
        concurrency: int,
        tenant_streams: int = DEFAULT_TENANT_STREAMS,
        streams: int = DEFAULT_STREAMS,
        bytes_in_flight: int = DEFAULT_BYTES_IN_FLIGHT,
    ) -> None:
        self._rate = tenant_rate
        # Of the tenants whose settings replace `tenant_rate`.
        self.own_rates: Mapping[str, float] = {}
        self._buckets = cachetools.LRUCache[str, tuple[float, float]](maxsize=100_000)
        self._calls = Quota("calls in flight", tenant_limit=tenant_concurrency, limit=concurrency)
        self._streams = Quota("open streams", tenant_limit=tenant_streams, limit=streams)
        self._bytes = Quota("bytes in flight", tenant_limit=bytes_in_flight // 2, limit=bytes_in_flight)

    @contextmanager
    def admit(self, tenant: str, *, follows: bool = False) -> Iterator[Hold]:
        """Gives a function that the call tells of the bytes that it comes to hold, and that may refuse them.

        A stream that follows has a quota of its own, or watchers would keep out the writes that they wait for.
        """
        places = self._streams if follows else self._calls
        places.take(tenant, 1)
        try:
            self._take_token(tenant)
            with self.reserve_bytes(tenant) as hold:
                yield hold
        finally:
            places.give_back(tenant, 1)

    @contextmanager
    def reserve_bytes(self, tenant: str) -> Iterator[Hold]:
        """For bytes that are not the request's, such as an answer that is built in memory."""
        size = taken = 0

        def hold(more: int) -> None:
            nonlocal size, taken
            size += more
            if size > SMALL_CALL_BYTES:
                self._bytes.take(tenant, size - taken, holding=taken)
                taken = size

        try:
            yield hold
        finally:
            if taken:
                self._bytes.give_back(tenant, taken)

    @contextmanager
    def authenticating(self, known_as: str | None) -> Iterator[None]:
        """Around a query that tells who is calling, which a flood must not reach.

        `known_as` is the tenant that the same credential proved before. A caller who is identified gets the call
        back, to spend on being admitted.
        """
        with self.admit(known_as or STRANGERS):
            yield
        self.charge(known_as or STRANGERS, -1)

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
