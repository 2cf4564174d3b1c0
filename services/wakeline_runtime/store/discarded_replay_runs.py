"""Finds the runs of replays by their sources, and marks them as discarded."""

from collections.abc import Collection
from typing import TypeAlias

import sqlalchemy as sa

from wakeline_chassis.database.columns import is_one_of
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.erasure import batches
from wakeline_runtime.store.tables import replay_runs, replays, runs

Condition: TypeAlias = sa.ColumnElement[bool]

_run = replay_runs.c


def of_sources(run_ids: Collection[str]) -> Condition:
    return is_one_of(_run.source_run_id, run_ids)


async def roots_of(tx: Transaction, run_ids: Collection[str]) -> set[str]:
    """Returns the runs at the top of these child runs' trees. Ids that the runtime did not make are ignored."""
    turns = sa.select(runs.c.run_id).where(tx.in_tenant(runs), is_one_of(runs.c.run_id, run_ids))
    return {run_id.partition(".")[0] for run_id in (await tx.execute(turns)).scalars()}


def of_source_owner(owner: str) -> Condition:
    return _run.source_owner == owner


async def recorded_as(tx: Transaction, run_ids: Collection[str]) -> Condition:
    """Builds the condition for the rows whose own run, and not whose source, has one of these ids."""
    turns = sa.select(runs.c.execution_id).where(tx.in_tenant(runs), is_one_of(runs.c.run_id, run_ids))
    return is_one_of(_run.execution_id, (await tx.execute(turns)).scalars())


async def discard(tx: Transaction, where: Condition) -> list[str]:
    """Marks the matching runs as discarded, and returns the ids of their replays."""
    kept = tx.in_tenant(replay_runs, discarded=False) & where
    ids = list((await tx.execute(sa.select(_run.replay_id).where(kept).distinct())).scalars())
    if ids:
        locked = sa.select(replays.c.replay_id).where(tx.in_tenant(replays), is_one_of(replays.c.replay_id, ids))
        await tx.execute(locked.order_by(replays.c.replay_id).with_for_update(key_share=True))
        await tx.execute(replay_runs.update().where(kept, is_one_of(_run.replay_id, ids)).values(discarded=True))
    return ids


async def source_ids(tx: Transaction, owner: str) -> list[str]:
    query = sa.select(_run.source_run_id).where(tx.in_tenant(replay_runs, source_owner=owner, discarded=False))
    return list((await tx.execute(query.distinct())).scalars())


async def is_any_left(tx: Transaction, source_owner: str) -> bool:
    """Says whether any discarded run of this owner's sources is still to be deleted."""
    return await batches.exists(tx, replay_runs, of_source_owner(source_owner), _run.discarded)
