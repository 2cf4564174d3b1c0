"""Runs a turn until it finishes, is stopped or times out, and completes its transcript in each case."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import UTC, datetime

import wakeline
from wakeline.runtime.v1.execution_pb2 import ExecutionError
from wakeline.type.v1.termination_pb2 import TERMINATION_FAILED, TERMINATION_TIME_LIMIT
from wakeline_chassis.errors import DomainError
from wakeline_chassis.identity.caller import service_caller
from wakeline_chassis.retry import OUTAGE_ERRORS, retry_on_outage
from wakeline_chassis.stream_wakeups import ChangeNotifier
from wakeline_chassis.telemetry import logs
from wakeline_chassis.work.lease import Lease, LeaseLost
from wakeline_runtime.config.agents_schema import Agents, Profile
from wakeline_runtime.errors import ProfileNotFound, TurnFailed
from wakeline_runtime.executions import admission, resume_and_stop
from wakeline_runtime.executions.event_stream import Notifiers
from wakeline_runtime.store.queries import executions
from wakeline_runtime.store.records import RUNNING, SESSION_DELETED, Execution, TurnResult, failed, stopped
from wakeline_runtime.turn.context import TurnContext
from wakeline_runtime.turn.setup import TurnSetup
from wakeline_runtime.turn.state import Phase
from wakeline_runtime.turn.store import TurnStore
from wakeline_runtime.turn.transcript_writer import TranscriptWriter

# An agent continues from the turn's transcript, and returns the turn's result or raises `TurnFailed`.
Agent = Callable[[TurnContext], Awaitable[TurnResult]]
# A turn's work, given its transcript, its profile, and the event that is set on a stop or a timeout.
Work = Callable[[TranscriptWriter, Profile, asyncio.Event], Awaitable[TurnResult]]

# These errors do not end the turn: this replica or another one retries it.
_RETRY_TURN = (*OUTAGE_ERRORS, LeaseLost, wakeline.Unauthenticated)
# After a restore, the session may already hold another entry under the same id.
_SESSION_ERRORS = (
    TurnFailed,
    wakeline.NotFound,
    wakeline.InvalidArgument,
    wakeline.FailedPrecondition,
    wakeline.AlreadyExists,
)


@dataclass(frozen=True, slots=True)
class TurnRunner:
    """The work of an execution's turn: its setup, and then its profile's agent."""

    setup: TurnSetup
    built_in: Agent
    acp: Agent

    async def __call__(self, transcript: TranscriptWriter, profile: Profile, interrupted: asyncio.Event) -> TurnResult:
        async with self.setup.prepare(transcript, profile, interrupted) as turn:
            turn.state.mark_running()
            return await (self.acp if profile.is_acp else self.built_in)(turn)


@dataclass(frozen=True, slots=True)
class TurnSupervisor:
    """Runs a turn's work until it ends or is interrupted, and completes the transcript."""

    client: wakeline.AsyncClient
    new_commands: ChangeNotifier

    async def run(self, store: TurnStore, profile: Profile | None, work: Work) -> TurnResult:
        transcript = TranscriptWriter(store, self.client.acting_for(store.lease.tenant, store.state.execution.owner))
        try:
            if store.state.phase is not Phase.OPENING:
                await transcript.take_over()
            if profile is None:
                raise ProfileNotFound(store.state.execution.profile)
            result = await self._run_until_interrupted(transcript, profile, work)
        except Exception as error:
            result = _result_of(error)
        try:
            # The session may be why the turn failed.
            with contextlib.suppress(*_SESSION_ERRORS):
                await transcript.close()
            await store.commit()
        except Exception as error:
            # This write can never succeed, so end the turn. Each retry would pay for the last model call again.
            failure = _result_of(error)
            return result if result.error else failure
        return result

    async def _run_until_interrupted(self, transcript: TranscriptWriter, profile: Profile, work: Work) -> TurnResult:
        store, interrupted = transcript.store, asyncio.Event()
        if store.state.execution.stop:
            return stopped(store.state.execution.stop)
        working = asyncio.ensure_future(work(transcript, profile, interrupted))
        flushing = asyncio.create_task(store.flush_in_background())
        watching = asyncio.create_task(self._wait_for_interruption(store, profile))
        try:
            await asyncio.wait([working, flushing, watching], return_when=asyncio.FIRST_COMPLETED)
            if working.done():
                return working.result()
            if flushing.done():
                flushing.result()
            result = watching.result()
            interrupted.set()
            if profile.is_acp and store.state.execution.status == RUNNING:
                await asyncio.wait([working], timeout=_grace_seconds(store.state.execution))
            return result
        finally:
            for task in (working, flushing, watching):
                task.cancel()
            await asyncio.gather(working, flushing, watching, return_exceptions=True)

    async def _wait_for_interruption(self, store: TurnStore, profile: Profile) -> TurnResult:
        """Waits for a stop or the time limit. Refreshes the execution meanwhile, so a mode change applies at once."""
        lease, execution_id = store.lease, store.state.execution.execution_id

        async def read() -> Execution:
            async with lease.database.transaction(service_caller(lease.tenant)) as tx:
                execution = await executions.find(tx, execution_id=execution_id)
            if execution is None:
                raise LeaseLost
            return execution

        with self.new_commands.subscribe(lease.tenant, execution_id) as subscription:
            subscription.revision = store.state.execution.commands
            while (left := profile.max_seconds - store.stopwatch.seconds) > 0:
                await subscription.wakeup.wait(max(left, 0.05))
                execution = await retry_on_outage(read)
                if execution.end_time:
                    raise LeaseLost
                # Without a new command, the turn's own commits may have overtaken this read.
                if execution.commands > store.state.execution.commands:
                    store.state.refresh_execution(execution)
                subscription.revision = store.state.execution.commands
                if store.state.execution.stop:
                    return stopped(store.state.execution.stop)
        message = f"The run took the {profile.max_seconds:g} seconds that its profile allows."
        return failed(TurnFailed("TIME_LIMIT", message, termination=TERMINATION_TIME_LIMIT))


def _grace_seconds(execution: Execution) -> float:
    if execution.stop_deadline is None:
        return resume_and_stop.DEFAULT_GRACE.total_seconds()
    return min(execution.stop_deadline - datetime.now(UTC), resume_and_stop.MAX_GRACE).total_seconds()


def _result_of(error: Exception) -> TurnResult:
    match error:
        case TurnFailed():
            return failed(error)
        case _ if isinstance(error, _RETRY_TURN):
            raise error
        case wakeline.WakelineError(reason="SESSION_NOT_FOUND" | "SESSION_DELETED"):
            return stopped(SESSION_DELETED)
        case wakeline.WakelineError() if not isinstance(error, wakeline.ConfigurationError):
            reason, message = error.reason, f"Another service refused the runtime: {error.message}"
        case DomainError():
            reason, message = error.reason, error.message
        case _:
            reason, message = "INTERNAL", logs.unexpected(error).message
    return TurnResult(TERMINATION_FAILED, error=ExecutionError(reason=reason, message=message))


@dataclass(frozen=True, slots=True)
class TurnWorker:
    """Claims an execution's next turn, or resumes an interrupted one, and runs it to its end."""

    agents: Agents
    notifiers: Notifiers
    supervisor: TurnSupervisor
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
            result = await self.supervisor.run(store, profile, self.runner)
            await store.finish(result, idle_seconds=profile.idle_seconds if profile else 0)
            self.notifiers.new_events.announce(lease.tenant, lease.subject)
