"""Runs a turn's child runs. Each has its own execution, session and record, and works under its parent's lease.

So a child never waits for a slot that its parent holds, and the replica that takes over the parent resumes it.
"""

import asyncio
import contextlib
from dataclasses import dataclass, replace

import wakeline
from wakeline.history.v1.entry_pb2 import ENTRY_KIND_TOOL_RESULT
from wakeline.runtime.v1.execution_pb2 import ExecutionError
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.stream_wakeups import ChangeNotifier
from wakeline_chassis.work.lease import LeaseLost
from wakeline_runtime.config.agents_schema import Profile
from wakeline_runtime.executions import lifecycle
from wakeline_runtime.store import turns
from wakeline_runtime.store.queries import executions, runs
from wakeline_runtime.store.records import SESSION_DELETED, Execution, Run, TurnResult, child_run_id
from wakeline_runtime.transcript.entries import envelope_of
from wakeline_runtime.turn.context import TurnContext
from wakeline_runtime.turn.runner import Agent, TurnSupervisor
from wakeline_runtime.turn.state import Phase
from wakeline_runtime.turn.store import TurnStore
from wakeline_runtime.turn.transcript_writer import TranscriptWriter

_LAST_COMMIT_SECONDS = 2
_NO_RESULT = ExecutionError(reason="MODEL_NO_REVIEW", message="The child run ended without a result.")


@dataclass(frozen=True, slots=True)
class ChildRuns:
    supervisor: TurnSupervisor
    new_events: ChangeNotifier

    async def exists(self, parent: TurnContext, name: str) -> bool:
        run_id = child_run_id(parent.state.run, name)
        return await parent.store.read(lambda tx: runs.find(tx, run_id=run_id)) is not None

    async def load_usage(self, parent: TurnContext) -> None:
        """Counts what the children used before a takeover towards the limits that they share with their parent."""
        for run in await parent.store.read(lambda tx: turns.descendants(tx, parent.state.run)):
            parent.store.shared_usage.add_stored(run)

    async def run(self, parent: TurnContext, name: str, prompt: str, agent: Agent) -> str | ExecutionError:
        """Starts or resumes the child with this name. Returns the data of its last tool result, or why it has none."""

        async def find_or_start(tx: Transaction) -> tuple[Execution, Run]:
            return await _find_or_start(tx, parent.state.run, name, prompt, parent.profile)

        execution, run = await parent.store.transact(find_or_start)
        if not run.termination:
            try:
                await self._run_to_end(parent, parent.store.for_child(execution, run), agent)
            except LeaseLost:
                # If the lease is still held, someone stopped the child by force.
                await parent.store.retry_on_outage(parent.store.lease.renew)
            self.new_events.announce(parent.store.lease.tenant, execution.execution_id)
            execution, run = await parent.store.transact(find_or_start)
        try:
            data = await parent.store.retry_on_outage(lambda: _result_data(parent.transcript.client, execution, run))
        except wakeline.NotFound:
            return SESSION_DELETED
        return data or execution.error or _NO_RESULT

    async def _run_to_end(self, parent: TurnContext, store: TurnStore, agent: Agent) -> None:
        async def work(transcript: TranscriptWriter, profile: Profile, interrupted: asyncio.Event) -> TurnResult:
            store.state.mark_running()
            is_taken_over = store.state.phase is not Phase.OPENING
            own = replace(parent, state=store.state, store=store, transcript=transcript, interrupted=interrupted)
            return await agent(replace(own, is_taken_over=is_taken_over))

        try:
            result = await self.supervisor.run(store, parent.profile, work)
        except asyncio.CancelledError:
            # The parent is stopping, and its end ends the child. What the child has spent must still be recorded.
            with contextlib.suppress(LeaseLost, TimeoutError):
                await asyncio.wait_for(store.commit(), _LAST_COMMIT_SECONDS)
            raise
        await store.finish(result, idle_seconds=0)


async def _find_or_start(
    tx: Transaction, parent_run: Run, name: str, prompt: str, profile: Profile
) -> tuple[Execution, Run]:
    parent = await executions.get(tx, execution_id=parent_run.execution_id, lock=True)
    if parent.end_time:
        raise LeaseLost
    if run := await runs.find(tx, run_id=child_run_id(parent_run, name)):
        return await executions.get(tx, execution_id=run.execution_id), run
    return await lifecycle.start_child(tx, parent, parent_run, name, prompt, profile)


async def _result_data(client: wakeline.AsyncClient, execution: Execution, run: Run) -> str:
    """Reads at the run's own checkpoint, so that nothing that the session's owner did afterwards counts."""
    if run.head_checkpoint_id:
        entries = client.entries(execution.session_id, checkpoint_id=run.head_checkpoint_id, newest_first=True)
        async for entry in entries:
            if entry.kind == ENTRY_KIND_TOOL_RESULT and (data := envelope_of(entry)):
                return data
    return ""
