"""Rate and concurrency limits that reject excess calls at once, so that one tenant cannot starve the others."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

import cachetools

from wakeline_chassis.errors import Overloaded

DEFAULT_TENANT_STREAMS, DEFAULT_STREAMS = 128, 512
DEFAULT_BYTES_IN_FLIGHT = 256 * 2**20
# Calls up to this size skip the byte quota. The call quota bounds them, and they must pass while large ones fail.
SMALL_CALL_BYTES = 64 * 2**10
# The pseudo-tenant whose limits all unauthenticated callers share. No real tenant can have this name.
UNAUTHENTICATED = "\0strangers"

_BUSY_RETRY_SECONDS = 0.25

Hold = Callable[[int], None]


class Quota:
    """Counts a resource, such as calls in flight, against a limit for each tenant and a limit for the replica."""

    def __init__(self, unit: str, *, tenant_limit: int, limit: int) -> None:
        self._unit = unit
        self._tenant_limit = tenant_limit
        self._limit = limit
        self._held = Counter[str]()
        self._total = 0

    def acquire(self, tenant: str, amount: int, *, holding: int = 0) -> None:
        """Reserves `amount`, or raises `Overloaded`. `holding` is what the same call has already reserved.

        The only call that uses the resource is never refused, because waiting would not help it.
        """
        held = self._held[tenant]
        if held > holding and held + amount > self._tenant_limit:
            raise Overloaded(f"A tenant may have {self._tenant_limit:,} {self._unit}.", retry_after=_BUSY_RETRY_SECONDS)
        if self._total > holding and self._total + amount > self._limit:
            raise Overloaded(f"A replica may have {self._limit:,} {self._unit}.", retry_after=_BUSY_RETRY_SECONDS)
        self._held[tenant] = held + amount
        self._total += amount

    def release(self, tenant: str, amount: int) -> None:
        self._total -= amount
        self._held[tenant] -= amount
        if not self._held[tenant]:
            del self._held[tenant]


class Admission:
    """Limits each tenant's call rate with a one-second token bucket, and its calls, streams and bytes with quotas."""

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
        # Calls per second, for the tenants whose settings override `tenant_rate`.
        self.rate_overrides: Mapping[str, float] = {}
        self._buckets = cachetools.LRUCache[str, tuple[float, float]](maxsize=100_000)
        self._calls = Quota("calls in flight", tenant_limit=tenant_concurrency, limit=concurrency)
        self._streams = Quota("open streams", tenant_limit=tenant_streams, limit=streams)
        self._bytes = Quota("bytes in flight", tenant_limit=bytes_in_flight // 2, limit=bytes_in_flight)

    @contextmanager
    def admit(self, tenant: str, *, follows: bool = False) -> Iterator[Hold]:
        """Admits a call or raises `Overloaded`. Yields a function that reserves bytes, as `reserve_bytes` does.

        Streams that follow live changes have their own quota, or they could block the writes that they wait for.
        """
        quota = self._streams if follows else self._calls
        quota.acquire(tenant, 1)
        try:
            self._take_token(tenant)
            with self.reserve_bytes(tenant) as hold:
                yield hold
        finally:
            quota.release(tenant, 1)

    @contextmanager
    def reserve_bytes(self, tenant: str) -> Iterator[Hold]:
        """Yields a function that counts more bytes against the tenant's quota until the block ends."""
        size = taken = 0

        def hold(more: int) -> None:
            nonlocal size, taken
            size += more
            if size > SMALL_CALL_BYTES:
                self._bytes.acquire(tenant, size - taken, holding=taken)
                taken = size

        try:
            yield hold
        finally:
            if taken:
                self._bytes.release(tenant, taken)

    @contextmanager
    def authenticating(self, known_as: str | None) -> Iterator[None]:
        """Rate-limits a database query that authenticates a caller, so that a flood of bad credentials cannot reach it.

        `known_as` is the tenant that the same credential last proved. On success the rate token is refunded, because
        the call spends another when it is admitted.
        """
        with self.admit(known_as or UNAUTHENTICATED):
            yield
        self.charge(known_as or UNAUTHENTICATED, -1)

    def charge(self, tenant: str, calls: int) -> None:
        """Takes `calls` extra tokens from the tenant's bucket, for a batch. A deficit delays its next calls."""
        if tenant in self._buckets:
            tokens, counted_at = self._buckets[tenant]
            self._buckets[tenant] = (tokens - calls, counted_at)

    def _take_token(self, tenant: str) -> None:
        now = time.monotonic()
        rate = self.rate_overrides.get(tenant, self._rate)
        burst = max(rate, 1)
        tokens, counted_at = self._buckets.get(tenant, (burst, now))
        tokens = min(burst, tokens + (now - counted_at) * rate)
        if tokens < 1:
            raise Overloaded(f"A tenant may make {rate:g} calls a second.", retry_after=(1 - tokens) / rate)
        self._buckets[tenant] = (tokens - 1, now)
