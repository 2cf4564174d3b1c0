"""Keeps regression sets in step with their runs, and tells session history which sessions retention must leave.

A run is held while any set that is exempt from retention has it. An event states each run's whole hold. It is timed
under the runs' locks, so session history can keep the latest in whatever order they arrive.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

import sqlalchemy as sa

from wakeline.trajectory.v1.events_pb2 import RetentionHoldsChanged
from wakeline.trajectory.v1.regression_set_pb2 import RetentionHold
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.protobuf_conversion import timestamp
from wakeline_trajectory.domain.pending_changes import Draft
from wakeline_trajectory.domain.regression_set import MAX_HELD_SESSIONS
from wakeline_trajectory.domain.run import Run
from wakeline_trajectory.store import regression_sets, runs, shared_runs

# An event is full once it has this many ids of runs and sessions.
_IDS_PER_EVENT = 1000


async def announce(tx: Transaction, ids: Collection[str]) -> None:
    """Emits the current holds of locked runs, after an exempt set has gained or lost them."""
    held = await regression_sets.held_among(tx, ids)
    found = (await runs.find(tx, ids)).values()
    released = {run.run_id: run.header.owner for run in found if run.run_id not in held}
    await _emit(tx, [run for run in found if run.run_id in held], released)


async def follow_runs(tx: Transaction, ids: Collection[str]) -> None:
    """Updates the sets and holds of locked runs that were removed, erased or changed."""
    if not (members := await regression_sets.memberships(tx, ids)):
        return
    readable = [run for run in (await runs.find(tx, members)).values() if not run.erased]
    gone = sorted(members.keys() - {run.run_id for run in readable})
    await regression_sets.remove_from_all(tx, gone)
    for run in readable:
        if run.header.owner != members[run.run_id].run_owner:
            await regression_sets.set_run_owner(tx, run)
    released = {run_id: members[run_id].run_owner for run_id in gone if members[run_id].is_held}
    await _emit(tx, [run for run in readable if members[run.run_id].is_held], released)


async def follow_drafts(tx: Transaction, saved: Iterable[Draft]) -> None:
    """Follows the saved parts that can change a hold, such as a late subrun or a span that names another session."""
    await follow_runs(tx, {draft.run.root_id for draft in saved if _may_change_hold(draft)})


def _may_change_hold(draft: Draft) -> bool:
    if draft.before is None:
        return bool(draft.run.header.root_run_id)
    before, after = ((r.header.owner, r.header.session_id, r.names_no_user) for r in (draft.before, draft.run))
    return before != after or draft.names_other_sessions


async def _emit(tx: Transaction, held: Collection[Run], released: dict[str, str]) -> None:
    """Emits the holds of the held runs, and the release of the others, which are given as their owners by run id."""
    if not (held or released):
        return
    by_owner = defaultdict[str, list[RetentionHold]](list)
    for run_id, owner in released.items():
        by_owner[owner].append(RetentionHold(run_id=run_id))
    further = defaultdict(list, await shared_runs.sessions_of(tx, [run.run_id for run in held]))
    async for run, subruns in runs.with_subruns(tx, held):
        further[run.run_id] += [each.header.session_id for each in subruns]
    for run in held:
        session_ids = [each for each in dict.fromkeys([run.header.session_id, *further[run.run_id]]) if each]
        # Deleting anybody's session of that id would erase such a run's text.
        any_owner = run.names_no_user or run.shared
        hold = RetentionHold(run_id=run.run_id, session_ids=session_ids[:MAX_HELD_SESSIONS], any_owner=any_owner)
        by_owner[run.header.owner].append(hold)
    now = timestamp((await tx.execute(sa.select(sa.func.clock_timestamp()))).scalar_one())
    for owner, holds in by_owner.items():
        for batch in _batches(holds):
            tx.emit(RetentionHoldsChanged(owner=owner, holds=batch, change_time=now))


def _batches(holds: Iterable[RetentionHold]) -> Iterator[list[RetentionHold]]:
    batch, ids = list[RetentionHold](), 0
    for hold in holds:
        if ids >= _IDS_PER_EVENT:
            yield batch
            batch, ids = [], 0
        batch.append(hold)
        ids += 1 + len(hold.session_ids)
    yield batch
