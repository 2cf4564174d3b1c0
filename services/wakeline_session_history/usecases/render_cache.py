"""Where a replica's latest renderings ended, so that an agent's next step loads and mends only what it added.

It only saves work. Nothing here is used before the store has shown that the caller reaches the same entries.
"""

import asyncio
from typing import NamedTuple

import cachetools

from wakeline.history.v1.service_pb2 import RenderContextRequest
from wakeline_session_history.domain.rendering.normalize import Mending
from wakeline_session_history.domain.segment_tree import Checkpoint

_MAX_BYTES = 64 * 2**20
# Longer than most steps. It also bounds how long a deleted session's text stays in memory.
_SECONDS = 120
# What an entry costs in memory besides its text, which is held twice.
_ENTRY_BYTES = 1536


class Recent(NamedTuple):
    end: Checkpoint
    mending: Mending
    loaded_bytes: int

    @property
    def memory_bytes(self) -> int:
        return 2 * self.loaded_bytes + _ENTRY_BYTES * len(self.mending.window.entries)


class RecentRenderings:
    def __init__(self) -> None:
        self._kept = cachetools.TTLCache[tuple[str, bytes], Recent](
            _MAX_BYTES, _SECONDS, getsizeof=lambda recent: recent.memory_bytes
        )
        self._sweep: asyncio.TimerHandle | None = None

    def take(self, tenant: str, request: RenderContextRequest) -> Recent | None:
        """It is the taker's alone, because going on from it changes it."""
        return self._kept.pop(_key(tenant, request), None)

    def keep(self, tenant: str, request: RenderContextRequest, recent: Recent) -> None:
        if recent.memory_bytes <= _MAX_BYTES // 4:
            self._kept[_key(tenant, request)] = recent
            if self._sweep is None:
                self._expire()

    def _expire(self) -> None:
        """The cache frees what has expired only when it is used, which an idle replica's is not."""
        self._kept.expire()
        self._sweep = asyncio.get_running_loop().call_later(_SECONDS, self._expire) if self._kept else None


def _key(tenant: str, request: RenderContextRequest) -> tuple[str, bytes]:
    wherever = RenderContextRequest()
    wherever.CopyFrom(request)
    wherever.ClearField("checkpoint_id")
    return tenant, wherever.SerializeToString(deterministic=True)
