"""Erases the runs of replays with their sources. A replay belongs to whoever asked, but copies another's text.

The trajectory service removes its own part, and its `RunsDeleted` event brings the rest here. The erasure of a user
does not rely on that event, because it must know when the copies are gone.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import wakeline
from wakeline.trajectory.v1.events_pb2 import RunsDeleted
from wakeline.trajectory.v1.service_pb2 import GetRunRequest
from wakeline_chassis.database import erasure_tombstones
from wakeline_chassis.database.database import Database
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.erasure.hooks import ErasureMustWait
from wakeline_chassis.identity.caller import service_caller
from wakeline_runtime.errors import RunNotFound
from wakeline_runtime.executions import erasure, lifecycle
from wakeline_runtime.replays.sources import Source
from wakeline_runtime.store import discarded_replay_runs as store

_COPIES = "the replays of the user's runs to be deleted"
# The `source_owner` of a trace that names several users.
_SHARED = ""


async def on_runs_deleted(tx: Transaction, deleted: RunsDeleted) -> None:
    """Discards the replays of deleted runs, and what is left of a replay's own run once that is deleted or expires."""
    # A replay also copies the tool results of its source's child runs.
    await _discard(tx, store.of_sources({*deleted.run_ids, *await store.roots_of(tx, deleted.run_ids)}))
    if not deleted.text_only:
        await _discard(tx, await store.recorded_as(tx, deleted.run_ids))


async def erase_user(tx: Transaction, user: str) -> int:
    """Erases a batch of the user's own data. Then discards other users' replays of their runs, and waits for that."""
    if count := await erasure.erase_user(tx, user) or await _discard(tx, store.of_source_owner(user)):
        return count
    if await store.is_any_left(tx, user):
        raise ErasureMustWait(_COPIES)
    return 0


async def check_sources_remain(tx: Transaction, found: Sequence[Source], read_time: datetime) -> None:
    """Refuses sources whose owner's erasure has overlapped their reading. That erasure may have missed this replay."""
    ends = await erasure_tombstones.latest_ends(tx, {each.run.owner for each in found})
    for run in (each.run for each in found):
        if run.owner in ends and ends[run.owner] >= read_time:
            raise RunNotFound(f"No such run: {run.run_id}")


@dataclass(frozen=True, slots=True)
class SharedSourceEraser:
    """Erases the replays of traces that an erased user shared with others. Only trajectory knows a trace's users."""

    database: Database
    client: wakeline.AsyncClient

    async def __call__(self, tenant: str) -> None:
        service = service_caller(tenant)
        async with self.database.transaction(service, during_erasure=True) as tx:
            run_ids = await store.source_ids(tx, _SHARED)
        gone = [run_id for run_id in run_ids if not await self._exists(tenant, run_id)]
        async with self.database.transaction(service, during_erasure=True) as tx:
            await _discard(tx, store.of_sources(gone))
            must_wait = await store.is_any_left(tx, _SHARED)
        if must_wait:
            raise ErasureMustWait(_COPIES)

    async def _exists(self, tenant: str, run_id: str) -> bool:
        try:
            await self.client.acting_for(tenant).trajectory.GetRun(GetRunRequest(run_id=run_id))
        except wakeline.NotFound:
            return False
        except (wakeline.Unavailable, wakeline.ResourceExhausted, wakeline.DeadlineExceeded):
            raise ErasureMustWait("the trajectory service to answer") from None
        return True


async def _discard(tx: Transaction, where: store.Condition) -> int:
    """Hides runs of replays at once, and has each replay's worker delete them. Returns the number of replays."""
    replay_ids = await store.discard(tx, where)
    for replay_id in replay_ids:
        tx.schedule(lifecycle.REPLAY_WORK, replay_id)
    return len(replay_ids)
