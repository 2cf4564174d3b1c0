"""Loads what the columnar tables hold of some runs, from the runs' own rows."""

import asyncio
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace

from wakeline_chassis.database.transaction import Transaction
from wakeline_trajectory.columnar.frames import Frames
from wakeline_trajectory.columnar.run_rows import frames_of
from wakeline_trajectory.domain import tool_usage
from wakeline_trajectory.domain.run import Run
from wakeline_trajectory.store import feedback, runs, steps

_STEPS_AT_ONCE = 20_000


async def with_families(tx: Transaction, ids: Collection[str]) -> dict[str, Run]:
    """Returns those of these runs that exist, with their roots and all their roots' subruns."""
    found = await runs.find(tx, ids)
    found |= await runs.find(tx, {run.root_id for run in found.values()} - set(ids))
    families = [
        each async for _, each in runs.with_subruns(tx, [r for r in found.values() if not r.header.root_run_id])
    ]
    # The subruns of a root that has expired, or is still to arrive.
    orphans = {run.root_id for run in found.values()} - found.keys()
    families += [await runs.below(tx, root_id, root_id) for root_id in orphans]
    return found | {run.run_id: run for family in families for run in family}


async def frames(tx: Transaction, found: Collection[Run], slots: Mapping[str, int]) -> Frames:
    counted = await with_tool_usage(tx, found)
    return await asyncio.to_thread(frames_of, counted, slots, await feedback.value_counts(tx, slots))


async def with_tool_usage(tx: Transaction, found: Collection[Run]) -> list[Run]:
    """Fills in `by_tool` from the steps, for the runs that have none stored."""
    counted = [run for run in found if run.by_tool is not None]
    for batch in _in_batches(run for run in found if run.by_tool is None):
        by_run = await steps.of_runs(tx, [run.run_id for run in batch if run.step_count])
        counted += [replace(run, by_tool=tool_usage.with_steps({}, by_run[run.run_id])) for run in batch]
    return counted


def _in_batches(found: Iterable[Run]) -> Iterator[list[Run]]:
    batch, count = [], 0
    for run in found:
        batch.append(run)
        if (count := count + run.step_count) >= _STEPS_AT_ONCE:
            yield batch
            batch, count = [], 0
    yield batch
