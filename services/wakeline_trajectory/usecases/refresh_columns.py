"""Brings the columnar tables up to date with the runs that changed, in the background and before each read."""

import asyncio
import bisect
import time
import weakref
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import asynccontextmanager

from wakeline_chassis.database.database import Database
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.identity.caller import Caller
from wakeline_trajectory.columnar import revision
from wakeline_trajectory.columnar.frames import Frames
from wakeline_trajectory.store import changed_runs, chunks
from wakeline_trajectory.store.changed_runs import BACKFILL, Change
from wakeline_trajectory.store.chunks import Chunk
from wakeline_trajectory.usecases import load_frames
from wakeline_trajectory.usecases.watch_spend import SpendWatcher

# A reader catches up by itself, so this bounds only the delay of the metrics and of the spend threshold's event.
POLL_SECONDS = 3

_RUNS_PER_BATCH = 2000
_CHUNKS_PER_BATCH = 16
# In memory. The largest chunk holds about 20,000 runs, and one below the smaller size is always merged with the next.
_MAX_CHUNK_BYTES, _MIN_CHUNK_BYTES = 12 * 2**20, 2**17
_CATCH_UP_SECONDS = 5
# The largest kind of read takes nearly 300 MiB for a million runs.
_READS_PER_TENANT, _READS = 2, 3

EraseUser = Callable[[Transaction, str], Awaitable[int]]


class ColumnRefresher:
    """Each batch is one transaction under the tenant's lock, so a crash loses nothing and counts nothing twice."""

    def __init__(self, database: Database, spend: SpendWatcher) -> None:
        self._database = database
        self._spend = spend
        self._readers = weakref.WeakValueDictionary[str, asyncio.Semaphore]()
        self._all_readers = asyncio.Semaphore(_READS)

    async def refresh_unless_busy(self, tx: Transaction) -> bool:
        """Refreshes a batch, unless another transaction is doing so. Returns whether more changes are waiting."""
        return await changed_runs.try_lock(tx) and await self._refresh(tx)

    @asynccontextmanager
    async def reading(self, caller: Caller) -> AsyncIterator[tuple[Transaction, bool]]:
        """Opens a transaction for reading the tables, and says whether they hold every change committed before."""
        # A read takes much memory and processor time, so reads take turns, and no tenant has every turn.
        async with self._readers.setdefault(caller.tenant, asyncio.Semaphore(_READS_PER_TENANT)), self._all_readers:
            deadline, newest = time.monotonic() + _CATCH_UP_SECONDS, None
            while True:
                async with self._database.transaction(caller) as tx:
                    waiting = await changed_runs.id_range(tx)
                    newest = waiting[1] if waiting and newest is None else newest
                    is_current = not waiting or waiting[0] > (newest or BACKFILL)
                    if is_current or time.monotonic() > deadline:
                        yield tx, is_current
                        return
                    await changed_runs.lock(tx)
                    await self._refresh(tx)

    def erasing_too(self, erase_user: EraseUser) -> EraseUser:
        """Extends the erasure of a user, so that it ends only when the tables have nothing of what it deleted."""

        async def erase(tx: Transaction, user: str) -> int:
            if count := await erase_user(tx, user):
                return count
            await changed_runs.lock(tx)
            return int(await self._refresh(tx, backfill=False))

        return erase

    async def _refresh(self, tx: Transaction, *, backfill: bool = True) -> bool:
        """Takes in a batch of changes. Returns False if that was all of them. The caller must hold the lock."""
        waiting = await changed_runs.oldest(tx, _RUNS_PER_BATCH)
        if not waiting:
            return False
        marker = waiting.pop(0) if waiting[0].change_id == BACKFILL else None
        stored = await chunks.in_order(tx)
        slots = await chunks.slots_of(tx, {each.run_id for each in waiting})
        changes = _in_few_chunks(waiting, slots, stored)
        changed = {each.run_id for each in changes}
        old = await changed_runs.advance_backfill(tx, marker, _RUNS_PER_BATCH) if marker and backfill else []

        ids = changed.union(old)
        found = await load_frames.with_families(tx, ids)
        slots = {key: slots[key] for key in changed & slots.keys()}
        slots |= await chunks.slots_of(tx, (ids | found.keys()) - changed)
        end = stored[-1].end_slot if stored else 0
        added = {run_id: slot for slot, run_id in enumerate(sorted(found.keys() - slots.keys()), end)}
        new = await load_frames.frames(tx, found.values(), slots | added)

        replaced = []
        for merged, covered in _chunks_to_write(stored, slots.values(), new, range(end, end + len(added))):
            encoded = await chunks.read(tx, merged)
            revised = await asyncio.to_thread(revision.revise, encoded, new, list(slots.values()), covered)
            await chunks.replace(tx, merged, covered, revised)
            replaced.append(revised.replaced)
        await chunks.change_slots(tx, added=added, removed=slots.keys() - found.keys())
        await changed_runs.finish(tx, [each.change_id for each in changes])
        backfilled = [added[run_id] for run_id in added.keys() & set(old) - changed]
        await self._spend.add(tx, await asyncio.to_thread(revision.usage_changes, new["usage"], replaced, backfilled))
        return bool(old) or len(changes) < len(waiting) or len(waiting) >= _RUNS_PER_BATCH - 1


def _position(stored: Sequence[Chunk], slot: int) -> int:
    return bisect.bisect_right(stored, slot, key=lambda chunk: chunk.first_slot) - 1


def _in_few_chunks(waiting: Sequence[Change], slots: Mapping[str, int], stored: Sequence[Chunk]) -> list[Change]:
    """Returns the oldest changes that lie in a bounded number of chunks, and all that add a run."""
    positions = {each.run_id: _position(stored, slots[each.run_id]) for each in waiting if each.run_id in slots}
    chosen = set(list(dict.fromkeys(positions.values()))[:_CHUNKS_PER_BATCH])
    return [each for each in waiting if each.run_id not in positions or positions[each.run_id] in chosen]


def _chunks_to_write(
    stored: Sequence[Chunk], changed: Collection[int], new: Frames, added: range
) -> list[tuple[Sequence[Chunk], range]]:
    """Returns the slots of each chunk to write, with the stored chunks that it replaces.

    New runs make a new chunk, which absorbs the last ones while they are of about its size or smaller. So chunks stay
    few, and a run is rewritten only a few times before its chunk is full.
    """
    kept, writes = len(stored), list[tuple[Sequence[Chunk], range]]()
    if added:
        size = sum(frame.estimated_size() for frame in new.values()) * len(added) / new["ids"].height
        while kept and stored[kept - 1].size <= min(max(2 * size, _MIN_CHUNK_BYTES), _MAX_CHUNK_BYTES - size):
            kept -= 1
            size += stored[kept].size
        writes.append((stored[kept:], range(stored[kept].first_slot if stored[kept:] else added.start, added.stop)))
    touched = [stored[index] for index in {_position(stored, slot) for slot in changed} if index < kept]
    return writes + [([chunk], range(chunk.first_slot, chunk.end_slot)) for chunk in touched]
