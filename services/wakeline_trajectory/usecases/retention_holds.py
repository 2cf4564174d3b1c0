"""Tells session history which sessions retention must leave alone: those of the runs in exempt regression sets."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from datetime import UTC

from wakeline.history.v1.events_pb2 import RetentionHoldsRequested
from wakeline.trajectory.v1.events_pb2 import RetentionHoldsListed
from wakeline.trajectory.v1.regression_set_pb2 import RetentionHold
from wakeline_chassis.database.transaction import Transaction
from wakeline_trajectory.domain.regression_set import MAX_HELD_SESSIONS
from wakeline_trajectory.store import regression_sets, runs, shared_runs

_RUNS_PER_READ = 1000
# An event is full once it has this many ids of runs and sessions.
_IDS_PER_EVENT = 1000


async def on_holds_requested(tx: Transaction, request: RetentionHoldsRequested) -> None:
    """Emits all of the tenant's holds. Each part of the answer has one owner's, so that an erasure can find it."""
    if request.expire_time.ToDatetime(UTC) <= tx.now:
        return
    ids, by_owner = await regression_sets.held_run_ids(tx), defaultdict[str, list[RetentionHold]](list)
    for start in range(0, len(ids), _RUNS_PER_READ):
        for owner, hold in await _holds_of(tx, ids[start : start + _RUNS_PER_READ]):
            by_owner[owner].append(hold)
    parts = [(owner, batch) for owner, holds in by_owner.items() for batch in _batches(holds)] or [("", [])]
    for owner, batch in parts:
        tx.emit(
            RetentionHoldsListed(owner=owner, holds=batch, request_time=request.request_time, part_count=len(parts))
        )


async def _holds_of(tx: Transaction, ids: Collection[str]) -> list[tuple[str, RetentionHold]]:
    """Returns each run's owner and hold."""
    held, holds = (await runs.find(tx, ids)).values(), []
    further = defaultdict(list, await shared_runs.sessions_of(tx, [run.run_id for run in held]))
    async for run, subruns in runs.with_subruns(tx, held):
        further[run.run_id] += [each.header.session_id for each in subruns]
    for run in held:
        session_ids = [each for each in dict.fromkeys([run.header.session_id, *further[run.run_id]]) if each]
        # Deleting anybody's session of that id would erase such a run's text.
        any_owner = run.names_no_user or run.shared
        hold = RetentionHold(run_id=run.run_id, session_ids=session_ids[:MAX_HELD_SESSIONS], any_owner=any_owner)
        holds.append((run.header.owner, hold))
    return holds


def _batches(holds: Iterable[RetentionHold]) -> Iterator[list[RetentionHold]]:
    batch, ids = list[RetentionHold](), 0
    for hold in holds:
        if ids >= _IDS_PER_EVENT:
            yield batch
            batch, ids = [], 0
        batch.append(hold)
        ids += 1 + len(hold.session_ids)
    yield batch
