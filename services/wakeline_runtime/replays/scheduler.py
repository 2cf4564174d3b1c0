"""The worker that drives a replay: starts its runs as places come free, notes their ends, and ends the replay.

It acts on stored state alone, so any replica can resume it. Each execution of the replay wakes it when it ends.
"""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal

import wakeline
from wakeline.runtime.v1.execution_pb2 import ExecutionError
from wakeline.runtime.v1.replay_pb2 import REPLAY_STATUS_COMPLETED, REPLAY_STATUS_STOPPED
from wakeline.type.v1.termination_pb2 import TERMINATION_COMPLETED, TERMINATION_COST_LIMIT
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.work.lease import Lease
from wakeline_runtime.config.agents_schema import Agents, ModelChoice
from wakeline_runtime.executions import lifecycle, resume_and_stop
from wakeline_runtime.executions.event_stream import Notifiers
from wakeline_runtime.replays import deletion, reasons
from wakeline_runtime.replays.run_starter import RunStarter, current_profile
from wakeline_runtime.store import quotas, replays
from wakeline_runtime.store.queries import executions, runs
from wakeline_runtime.store.replay_records import COMPLETED, FAILED, PENDING, RUNNING, Replay, ReplayRun

# How soon a replay looks again for a place, if other replays or other executions have taken them all.
_PLACE_POLL_INTERVAL = timedelta(seconds=1)


def share_for_replays(slots: int) -> int:
    """Returns how many of a tenant's, a replica's or a provider's slots replays may take, so that other runs go on."""
    return max(1, slots // 4)


@dataclass(frozen=True, slots=True)
class ReplayScheduler:
    agents: Agents
    client: wakeline.AsyncClient
    notifiers: Notifiers
    # The most turns of one tenant's replays that one replica runs at once.
    replica_slots: int

    async def __call__(self, lease: Lease) -> None:
        async with lease.transaction() as tx:
            replay = await replays.replays.find(tx, replay_id=lease.subject, lock=True)
            if replay is None:
                return
            starting: list[ReplayRun] = []
            if not replay.end_time:
                replay, starting = await self._advance(tx, replay)
            discarded = await replays.first_runs(tx, replay, discarded=True, limit=deletion.BATCH)
            if starting or discarded:
                tx.schedule(lifecycle.REPLAY_WORK, replay.replay_id)
        await deletion.delete_discarded(lease, self.client, replay, discarded)
        if replay.error and replay.error.reason == reasons.CANCELLED.reason and not replay.end_time:
            await self._stop_runs(lease, replay, replay.error)
        for run in starting:
            await RunStarter(self.agents, self.client).start(lease, replay, run)

    async def _advance(self, tx: Transaction, replay: Replay) -> tuple[Replay, list[ReplayRun]]:
        """Brings the replay up to date with its executions. Returns it, and the runs to start."""
        running, was_cut_short = await _settle_ended_runs(tx, replay)
        pending = await replays.first_runs(tx, replay, status=PENDING, discarded=False, limit=replay.concurrency)
        if not replay.error and (pending or was_cut_short) and (why := await self._why_stop(tx, replay)):
            replay = await replays.replays.update(tx, replay, error=why)
            await replays.skip_unstarted(tx, replay, why)
            running, pending = [run for run in running if run.execution_id], []
        if not (running or pending):
            status = REPLAY_STATUS_STOPPED if replay.error else REPLAY_STATUS_COMPLETED
            return await replays.replays.update(tx, replay, status=status, end_time=tx.now), []
        running += await self._take_places(tx, replay, running, pending[: replay.concurrency - len(running)])
        return replay, [run for run in running if not run.execution_id]

    async def _why_stop(self, tx: Transaction, replay: Replay) -> ExecutionError | None:
        budget = self.agents.limits(tx.tenant).budget_for_replays
        if replay.has_reached_cost_limit:
            return reasons.COST_LIMIT
        if budget is not None and await quotas.spent_today(tx) >= budget:
            return reasons.BUDGET_SPENT
        return None if current_profile(self.agents, tx.tenant, replay) else reasons.PROFILE_CHANGED

    async def _take_places(
        self, tx: Transaction, replay: Replay, running: Sequence[ReplayRun], wanted: Sequence[ReplayRun]
    ) -> list[ReplayRun]:
        """Marks as RUNNING as many of the wanted runs as the slots and the cost limit have room for."""
        if not wanted:
            return []
        provider = ModelChoice.parse(replay.model).provider
        calls = share_for_replays(self.agents.providers[provider].concurrent_calls)
        wanted = wanted[: max(calls - len(running), 0)]
        slots = min(share_for_replays(self.agents.limits(tx.tenant).concurrent_executions), self.replica_slots)
        by_model = await replays.lock_and_count_running_runs(tx)
        on_provider = sum(count for model, count in by_model.items() if ModelChoice.parse(model).provider == provider)
        free = min(slots - sum(by_model.values()), calls - on_provider)
        if await quotas.is_any_waiting(tx):
            free = 0
        if free < len(wanted):
            tx.schedule(lifecycle.REPLAY_WORK, replay.replay_id, tx.now + _PLACE_POLL_INTERVAL)
        average, taken = await _average_cost(tx, replay), list[ReplayRun]()
        for run in wanted[: max(free, 0)]:
            if not fit_cost_limit(replay, [*running, *taken, run], average):
                break
            taken.append(await replays.replay_runs.update(tx, run, status=RUNNING, session_id=uuid.uuid4().hex))
        return taken

    async def _stop_runs(self, lease: Lease, replay: Replay, why: ExecutionError) -> None:
        async with lease.transaction() as tx:
            running = await replays.first_runs(tx, replay, status=RUNNING)
        for run in running:
            async with lease.transaction() as tx:
                if execution := await executions.find(tx, execution_id=run.execution_id, lock=True):
                    await resume_and_stop.stop(tx, execution, why)
            self.notifiers.announce(lease.tenant, run.execution_id)


def fit_cost_limit(replay: Replay, together: Sequence[ReplayRun], average: Decimal | None) -> bool:
    """Whether runs may be under way together. Each could pass the limit by one call, so near it only one is."""
    if replay.max_cost is None or len(together) == 1:
        return True
    expected = Decimal()
    for run in together:
        if run.estimated_cost is None and average is None:
            return False
        expected += max(run.estimated_cost or 0, average or 0)
    return (replay.cost or 0) + expected <= replay.max_cost


async def _average_cost(tx: Transaction, replay: Replay) -> Decimal | None:
    """Returns about what each ended run has cost, or None if none has ended or the replay has no cost limit."""
    if replay.max_cost is None or replay.cost is None:
        return None
    progress = (await replays.progress(tx, [replay]))[replay.replay_id]
    ended = progress.completed + progress.failed
    return replay.cost / ended if ended else None


async def _settle_ended_runs(tx: Transaction, replay: Replay) -> tuple[list[ReplayRun], bool]:
    """Notes which runs have ended. Returns those still running, and whether a cost limit cut one short."""
    running, was_cut_short = [], False
    for run in await replays.first_runs(tx, replay, status=RUNNING, discarded=False):
        turn = await runs.find(tx, run_id=run.run_id) if run.run_id else None
        if turn and turn.termination:
            status = COMPLETED if turn.termination == TERMINATION_COMPLETED else FAILED
            await replays.replay_runs.update(tx, run, status=status, termination=turn.termination)
            was_cut_short |= turn.termination == TERMINATION_COST_LIMIT
        else:
            running.append(run)
    return running, was_cut_short
