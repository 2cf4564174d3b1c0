"""Stores the columnar tables in chunks, each of which holds the runs of one range of slots."""

from collections.abc import AsyncGenerator, Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from wakeline_chassis.database.transaction import Statement, Transaction
from wakeline_trajectory.columnar.frames import SCHEMAS, microseconds
from wakeline_trajectory.columnar.revision import Revised
from wakeline_trajectory.domain.run_filter import RunFilter
from wakeline_trajectory.store import bulk
from wakeline_trajectory.store.tables import run_chunks, run_slots

_IF_WANTED = ", ".join(f"CASE WHEN '{name}' = ANY(CAST(:tables AS text[])) THEN {name} END" for name in SCHEMAS)
_IN_PERIOD = "run_chunks WHERE tenant_id = :tenant AND last_time >= :start AND first_time < :end"
# A cursor reads every batch from one snapshot, so a reader takes no lock and never sees half of a refresh.
_OPEN = Statement(
    f"DECLARE chunks NO SCROLL CURSOR FOR SELECT last_time, {_IF_WANTED} FROM {_IN_PERIOD} ORDER BY last_time DESC"  # noqa: S608
)
_SIZE = Statement(f"SELECT coalesce(sum(size), 0) FROM {_IN_PERIOD}")  # noqa: S608
_FETCH = Statement("FETCH 12 FROM chunks")
_CLOSE = Statement("CLOSE chunks")
_END_OF_TIME = 2**62


class Chunk(NamedTuple):
    first_slot: int
    end_slot: int
    # The bytes that its tables take in memory.
    size: int


class Batch(NamedTuple):
    # By table, the encoded table of each chunk.
    encoded: dict[str, list[bytes]]
    # No run in a later batch has a sort time after this.
    later_time: int


async def batches(tx: Transaction, tables: Collection[str], filters: RunFilter) -> AsyncGenerator[Batch]:
    """Yields these tables of the chunks that overlap the filter's period, the newest first."""
    await tx.fetch(_OPEN, tables=list(tables), **_period(filters))
    while rows := await tx.fetch(_FETCH):
        columns = {name: index for index, name in enumerate(SCHEMAS, 1) if name in tables}
        yield Batch({name: [row[index] for row in rows] for name, index in columns.items()}, rows[-1]["last_time"])
    await tx.fetch(_CLOSE)


async def size_in_period(tx: Transaction, filters: RunFilter) -> int:
    ((size,),) = await tx.fetch(_SIZE, **_period(filters))
    return int(size)


def _period(filters: RunFilter) -> dict[str, int]:
    return {
        "start": microseconds(filters.start) if filters.start else -_END_OF_TIME,
        "end": microseconds(filters.end) if filters.end else _END_OF_TIME,
    }


async def in_order(tx: Transaction) -> list[Chunk]:
    query = sa.select(*run_chunks.c[Chunk._fields]).where(tx.in_tenant(run_chunks)).order_by(run_chunks.c.first_slot)
    return [Chunk._make(row) for row in await tx.all(query)]


async def read(tx: Transaction, chunks: Sequence[Chunk]) -> dict[str, list[bytes]]:
    rows = await bulk.find(tx, run_chunks, [(chunk.first_slot,) for chunk in chunks], *SCHEMAS)
    return {name: [getattr(row, name) for row in rows] for name in SCHEMAS}


async def replace(tx: Transaction, old: Sequence[Chunk], slots: range, new: Revised) -> None:
    """Replaces chunks with one that has the same first slot, or with none if it is empty."""
    await bulk.delete(tx, run_chunks, [(chunk.first_slot,) for chunk in (old[1:] if new.size else old)])
    if new.size and new.encoded:
        values = {"end_slot": slots.stop, "size": new.size, "first_time": new.times[0], "last_time": new.times[1]}
        if old:
            first = tx.in_tenant(run_chunks, first_slot=slots.start)
            await tx.execute(run_chunks.update().where(first).values(**values, **new.encoded))
        else:
            await tx.insert(run_chunks, {"first_slot": slots.start, **values, **new.encoded})


async def slots_of(tx: Transaction, run_ids: Iterable[str]) -> dict[str, int]:
    return {row.run_id: row.slot for row in await bulk.find(tx, run_slots, [(run_id,) for run_id in run_ids])}


async def change_slots(tx: Transaction, *, added: Mapping[str, int], removed: Iterable[str]) -> None:
    await bulk.insert(tx, run_slots, [{"run_id": run_id, "slot": slot} for run_id, slot in added.items()])
    await bulk.delete(tx, run_slots, [(run_id,) for run_id in removed])
