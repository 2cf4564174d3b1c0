"""The worker that claims an execution's next turn, or resumes an interrupted one, and runs it to its end."""

from dataclasses import dataclass

from wakeline_chassis.work.lease import Lease
from wakeline_runtime.config.profiles import Agents
from wakeline_runtime.executions import admission
from wakeline_runtime.executions.subscription import Notifiers
from wakeline_runtime.store.queries import executions
from wakeline_runtime.turn.runner import TurnRunner
from wakeline_runtime.turn.store import TurnStore


@dataclass(frozen=True, slots=True)
class TurnWorker:
    agents: Agents
    notifiers: Notifiers
    runner: TurnRunner

    async def __call__(self, lease: Lease) -> None:
        async with lease.transaction() as tx:
            execution = await executions.find(tx, execution_id=lease.subject, lock=True)
            if execution is None or execution.end_time:
                return
            profile = self.agents.for_tenant(tx.tenant).get(execution.profile)
            admitted = await admission.admit_next_turn(tx, self.agents, execution, profile)
        self.notifiers.new_events.announce(lease.tenant, lease.subject)
        if admitted:
            store = TurnStore(lease, self.notifiers.new_events, *admitted)
            result = await self.runner.run(store, profile)
            await store.finish(result, idle_seconds=profile.idle_seconds if profile else 0)
            self.notifiers.new_events.announce(lease.tenant, lease.subject)
