"""Creates, changes and deletes regression sets. Each change locks the set first, and then its runs."""

from collections.abc import Collection
from typing import Protocol

from wakeline.trajectory.v1 import regression_set_pb2 as pb
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.errors import InvalidArgument
from wakeline_trajectory.domain.errors import RunNotFound, TextErased
from wakeline_trajectory.domain.regression_set import (
    MAX_RUNS_PER_SET,
    MAX_SETS_PER_USER,
    RegressionSet,
    RegressionSetExists,
    RegressionSetFull,
    RunOfReplay,
    TooManyRegressionSets,
)
from wakeline_trajectory.domain.run import Run
from wakeline_trajectory.store import regression_sets as store
from wakeline_trajectory.store import runs


class NamesSet(Protocol):
    name: str
    owner: str


async def get(tx: Transaction, request: NamesSet, *, lock: bool = False) -> RegressionSet:
    return await store.records.get(tx, lock=lock, owner=_owner(tx, request), name=request.name)


async def create(tx: Transaction, request: pb.CreateRegressionSetRequest) -> RegressionSet:
    if "/" in request.name:
        raise InvalidArgument({"name": "cannot have a slash, which separates an owner from the name of their set"})
    owner = tx.caller.owner_for(request.owner)
    count = await store.lock_and_count(tx, owner)
    if existing := await store.records.find(tx, owner=owner, name=request.name):
        if existing.description != request.description:
            raise RegressionSetExists
        return existing
    if count >= MAX_SETS_PER_USER:
        raise TooManyRegressionSets
    # Retention is the operators' policy, so a member cannot keep data past it.
    new = RegressionSet(owner, request.name, request.description, tx.caller.sees_whole_tenant, tx.now)
    await store.records.insert_new(tx, new)
    return new


async def update(tx: Transaction, request: pb.UpdateRegressionSetRequest) -> RegressionSet:
    found = await get(tx, request, lock=True)
    if not request.HasField("exempt_from_retention") or request.exempt_from_retention == found.exempt_from_retention:
        return found
    # Retention decides under a run's lock whether the run is held.
    await runs.lock(tx, await store.run_ids(tx, found))
    return await store.records.update(tx, found, exempt_from_retention=request.exempt_from_retention)


async def delete(tx: Transaction, request: pb.DeleteRegressionSetRequest) -> bool:
    if found := await store.records.find(tx, lock=True, owner=_owner(tx, request), name=request.name):
        await _delete_locked(tx, found)
    return found is not None


async def delete_one_of_owner(tx: Transaction, owner: str) -> int:
    """Deletes one of a user's sets. Returns the number of its rows, which is 0 if the user has no set."""
    found = await store.first_of_owner(tx, owner)
    return 1 + await _delete_locked(tx, found) if found else 0


async def add_runs(tx: Transaction, to: RegressionSet, ids: Collection[str]) -> int:
    """Adds runs to a locked set, and returns how many of them it lacked."""
    root_ids = {run.root_id for run in await _all_visible(tx, ids)}
    await runs.lock(tx, root_ids)
    present = await store.run_ids(tx, to)
    new = [run for run in await _all_visible(tx, root_ids) if run.run_id not in present]
    for run in new:
        if run.erased:
            raise TextErased(f"The text of the run {run.run_id} has been erased, so it cannot be replayed.")
        if run.header.source_run_id:
            raise RunOfReplay(run.run_id, run.header.source_run_id)
    if len(present) + len(new) > MAX_RUNS_PER_SET:
        raise RegressionSetFull
    await store.add_runs(tx, to, new)
    return len(new)


async def remove_runs(tx: Transaction, of: RegressionSet, ids: Collection[str]) -> int:
    """Removes runs from a locked set, and returns how many of them it had."""
    root_ids = {run.root_id for run in (await runs.find(tx, ids)).values() if tx.caller.sees(run.header.owner)}
    removed = root_ids & await store.run_ids(tx, of, visible_only=True)
    await runs.lock(tx, removed)
    await store.remove_runs(tx, of, removed)
    return len(removed)


async def _delete_locked(tx: Transaction, found: RegressionSet) -> int:
    ids = await store.run_ids(tx, found)
    await runs.lock(tx, ids)
    await store.delete(tx, found)
    return len(ids)


async def _all_visible(tx: Transaction, ids: Collection[str]) -> Collection[Run]:
    found = await runs.find(tx, ids)
    for run_id in ids:
        if run_id not in found or not tx.caller.sees(found[run_id].header.owner):
            raise RunNotFound(f"No run has the id {run_id}.")
    return found.values()


def _owner(tx: Transaction, request: NamesSet) -> str:
    # A member who names another owner finds nothing, as for a set that does not exist.
    return tx.caller.owner_for(request.owner) if tx.caller.sees_whole_tenant else request.owner or tx.caller.user
