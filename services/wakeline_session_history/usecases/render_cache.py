"""Caches a replica's recent renderings, so that an agent's next step loads and normalizes only the new entries.

The cache only saves work. An item is used only after the store confirms that the caller reaches the same entries.
"""

import asyncio
from typing import NamedTuple

import cachetools

from wakeline.history.v1.service_pb2 import RenderContextRequest
from wakeline_session_history.domain.rendering.normalize import Normalizer
from wakeline_session_history.domain.segment_tree import Checkpoint

_MAX_BYTES = 64 * 2**20
# The time to live exceeds most agent steps. It also bounds how long a deleted session's text stays in memory.
_SECONDS = 120
# What an entry costs in memory besides its text, which is held twice.
_ENTRY_BYTES = 2048


class CachedRendering(NamedTuple):
    end: Checkpoint
    normalizer: Normalizer
    loaded_bytes: int

    @property
    def memory_bytes(self) -> int:
        return 2 * self.loaded_bytes + _ENTRY_BYTES * len(self.normalizer.window.entries)


class RenderCache:
    def __init__(self) -> None:
        self._entries = cachetools.TTLCache[tuple[str, bytes], CachedRendering](
            _MAX_BYTES, _SECONDS, getsizeof=lambda cached: cached.memory_bytes
        )
        self._sweep: asyncio.TimerHandle | None = None

    def has(self, tenant: str, request: RenderContextRequest) -> bool:
        return _key(tenant, request) in self._entries

    def pop(self, tenant: str, request: RenderContextRequest) -> CachedRendering | None:
        """Removes and returns the cached rendering. It cannot be shared, because resuming from it mutates it."""
        return self._entries.pop(_key(tenant, request), None)

    def put(self, tenant: str, request: RenderContextRequest, cached: CachedRendering) -> None:
        if cached.memory_bytes <= _MAX_BYTES // 4:
            self._entries[_key(tenant, request)] = cached
            if self._sweep is None:
                self._expire()

    def _expire(self) -> None:
        """Evicts expired items on a timer, because an idle replica's `TTLCache` would never evict them."""
        self._entries.expire()
        self._sweep = asyncio.get_running_loop().call_later(_SECONDS, self._expire) if self._entries else None


def _key(tenant: str, request: RenderContextRequest) -> tuple[str, bytes]:
    without_checkpoint = RenderContextRequest()
    without_checkpoint.CopyFrom(request)
    without_checkpoint.ClearField("checkpoint_id")
    return tenant, without_checkpoint.SerializeToString(deterministic=True)
