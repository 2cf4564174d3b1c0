"""Takes up an execution's next turn, from wherever it stands, and sees it to its end."""

from dataclasses import dataclass
from datetime import timedelta

from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.work.lease import Lease
from wakeline_runtime.config.profiles import Agents, Profile
from wakeline_runtime.executions import erasure, lifecycle, work_kinds
from wakeline_runtime.executions.subscription import Notices
from wakeline_runtime.store import quotas, turns
from wakeline_runtime.store.queries import executions
from wakeline_runtime.store.records import COMPLETED, PENDING, SESSION_DELETED, Execution, Run, TurnResult
from wakeline_runtime.turn.runner import Supervisor
from wakeline_runtime.turn.store import Ledger

# Whoever frees a slot wakes an execution that awaits one. This is for a limit that was raised.
_AWAITING_SLOT = timedelta(seconds=60)


@dataclass(frozen=True, slots=True)
class Driver:
    agents: Agents
    notices: Notices
    supervisor: Supervisor

    async def __call__(self, lease: Lease) -> None:
        async with lease.transaction() as tx:
            execution = await executions.find(tx, execution_id=lease.subject, lock=True)
            if execution is None or execution.end_time:
                return
            profile = self.agents.for_tenant(tx.tenant).get(execution.profile)
            taken = await self._take(tx, execution, profile)
        self.notices.logged.announce(lease.tenant, lease.subject)
        if taken:
            ledger = Ledger(lease, self.notices.logged, *taken)
            ending = await self.supervisor.see_through(ledger, profile)
            await ledger.read(lambda tx: _finish(tx, ledger.run, ending, profile))
            self.notices.logged.announce(lease.tenant, lease.subject)

    async def _take(
        self, tx: Transaction, execution: Execution, profile: Profile | None
    ) -> tuple[Execution, Run] | None:
        if execution.idle_deadline:
            if execution.idle_deadline <= tx.now:
                await lifecycle.end(tx, execution, COMPLETED)
            else:
                tx.schedule(work_kinds.EXECUTION, execution.execution_id, execution.idle_deadline)
            return None
        run, *_ = await turns.unfinished(tx, execution)
        if execution.status != PENDING:
            return execution, run
        if await quotas.has_room(tx, execution, self.agents.limits(tx.tenant).concurrent_executions):
            return await lifecycle.start_turn(tx, execution, run, profile)
        await executions.update(tx, execution, awaits_slot=True)
        tx.schedule(work_kinds.EXECUTION, execution.execution_id, tx.now + _AWAITING_SLOT)
        return None


async def _finish(tx: Transaction, run: Run, ending: TurnResult, profile: Profile | None) -> None:
    execution = await executions.get(tx, execution_id=run.execution_id, lock=True)
    # It is over already if it was stopped by force, or if the answer to this very commit was lost.
    if run.run_id not in [each.run_id for each in await turns.unfinished(tx, execution)]:
        return
    execution = await lifecycle.finish_turn(tx, execution, ending, idle_seconds=profile.idle_seconds if profile else 0)
    if ending.error == SESSION_DELETED:
        await erasure.erase(tx, execution)
