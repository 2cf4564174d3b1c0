"""Downloads each commit's snapshot once per replica, and keeps it while it is in use, within a limit on disk space."""

import asyncio
import threading
from contextlib import suppress
from functools import partial
from typing import IO, NamedTuple
from weakref import WeakValueDictionary

import cachetools

from wakeline_github_publisher.errors import FileTooLarge, RepositoryNotReady
from wakeline_github_publisher.github import archive_download
from wakeline_github_publisher.github.repository_client import Repository
from wakeline_github_publisher.snapshots.snapshot import Snapshot

MAX_BYTES = 2 * 2**30
IDLE_SECONDS = 600
MAX_DOWNLOADS = 3
MAX_DOWNLOADS_PER_TENANT = 2

# Each file is charged this much besides its text, which bounds the memory of the indexes.
_FILE_WEIGHT = 4096
# Each snapshot is charged at least this much, which bounds the number of open files.
_MIN_WEIGHT = 8 * 2**20
_SWEEP_SECONDS = 30


class Key(NamedTuple):
    tenant: str
    connection_id: str
    repository_id: int
    commit: str


class SnapshotCache:
    def __init__(self) -> None:
        self._snapshots = cachetools.TTLCache[Key, Snapshot](MAX_BYTES, IDLE_SECONDS, getsizeof=_weight)
        self._refusals = cachetools.TTLCache[Key, str](1000, IDLE_SECONDS)
        self._downloads: dict[Key, asyncio.Task[Snapshot]] = {}
        self._slots = asyncio.Semaphore(MAX_DOWNLOADS)
        self._tenant_slots = WeakValueDictionary[str, asyncio.Semaphore]()

    def peek(self, key: Key) -> Snapshot | None:
        """Returns the snapshot if it is here already, and restarts its idle time."""
        if snapshot := self._snapshots.get(key):
            self._snapshots[key] = snapshot
        return snapshot

    async def get(self, key: Key, repository: Repository, seconds: float) -> Snapshot:
        """Returns the snapshot, or raises `RepositoryNotReady` after `seconds` and lets the download go on."""
        if snapshot := self.peek(key):
            return snapshot
        if refusal := self._refusals.get(key):
            raise FileTooLarge(refusal)
        if key not in self._downloads:
            self._downloads[key] = asyncio.create_task(self._download(key, repository))
            self._downloads[key].add_done_callback(partial(self._finish, key))
        download = self._downloads[key]
        await asyncio.wait([download], timeout=seconds)
        if not download.done() or download.cancelled():
            raise RepositoryNotReady
        return download.result()

    async def erase(self, tenant: str, user: str) -> None:
        """Drops an erased tenant's snapshots. Other replicas drop theirs once idle. A user owns no snapshot."""
        if not user:
            for key in [key for key in (*self._downloads, *self._snapshots) if key.tenant == tenant]:
                self._snapshots.pop(key, None)
                if download := self._downloads.get(key):
                    download.cancel()

    async def sweep(self) -> None:
        """Drops idle snapshots until the service stops. The cache alone would keep them until its next write."""
        try:
            while True:
                await asyncio.sleep(_SWEEP_SECONDS)
                self._snapshots.expire()
        finally:
            for download in self._downloads.values():
                download.cancel()

    async def _download(self, key: Key, repository: Repository) -> Snapshot:
        tenant_slots = self._tenant_slots.setdefault(key.tenant, asyncio.Semaphore(MAX_DOWNLOADS_PER_TENANT))
        is_cancelled = threading.Event()
        try:
            async with tenant_slots, self._slots, archive_download.downloaded(repository, key.commit) as archive:
                snapshot = self._snapshots[key] = await asyncio.to_thread(_read, archive, is_cancelled)
        except FileTooLarge as refusal:
            self._refusals[key] = refusal.message
            raise
        finally:
            is_cancelled.set()
        return snapshot

    def _finish(self, key: Key, download: asyncio.Task[Snapshot]) -> None:
        del self._downloads[key]
        # A failure that nobody is still waiting for needs no report, since the next call downloads again.
        with suppress(asyncio.CancelledError):
            download.exception()


def _read(archive: IO[bytes], is_cancelled: threading.Event) -> Snapshot:
    with archive_download.read_files(archive, is_cancelled) as files:
        return Snapshot(files)


def _weight(snapshot: Snapshot) -> int:
    return max(_MIN_WEIGHT, snapshot.size + _FILE_WEIGHT * len(snapshot.entries))
