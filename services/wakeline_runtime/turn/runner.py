"""Runs a turn until it ends, is stopped or runs out of time, and leaves its record whole in each case."""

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
from wakeline_chassis.notifications import ChangeNotifier
from wakeline_chassis.retry import OUTAGE_ERRORS, retry_on_outage
from wakeline_chassis.telemetry import logs
from wakeline_chassis.work.lease import LeaseLost
from wakeline_runtime.config.profiles import Profile
from wakeline_runtime.errors import ProfileNotFound, TurnFailed
from wakeline_runtime.executions import commands, lifecycle
from wakeline_runtime.store.queries import executions
from wakeline_runtime.store.records import RUNNING, SESSION_DELETED, Execution, TurnResult, stopped
from wakeline_runtime.turn.context import Turn
from wakeline_runtime.turn.setup import Outfitter
from wakeline_runtime.turn.store import Ledger
from wakeline_runtime.turn.transcript_writer import Journal

# It goes on from what the turn's journal holds, and returns how the turn ended or raises `TurnFailed`.
Agent = Callable[[Turn], Awaitable[TurnResult]]

# After these the turn is not over: this replica or another takes it up again.
_NOT_AN_ENDING = (*OUTAGE_ERRORS, LeaseLost, wakeline.Unauthenticated)
# After a restore, the session may already hold another entry under the same id.
_SESSION_REFUSES = (
    TurnFailed,
    wakeline.NotFound,
    wakeline.InvalidArgument,
    wakeline.FailedPrecondition,
    wakeline.AlreadyExists,
)


@dataclass(frozen=True, slots=True)
class Supervisor:
    client: wakeline.AsyncClient
    commanded: ChangeNotifier
    outfitter: Outfitter
    built_in: Agent
    outside: Agent

    async def see_through(self, ledger: Ledger, profile: Profile | None) -> TurnResult:
        journal = Journal(ledger, self.client.acting_for(ledger.lease.tenant, ledger.execution.owner))
        try:
            if ledger.run.first_position:
                await journal.take_over()
            if profile is None:
                raise ProfileNotFound(ledger.execution.profile)
            ending = await self._until_interrupted(journal, profile)
        except Exception as error:
            ending = _ending_of(error)
        try:
            # The session may be why the turn failed.
            with contextlib.suppress(*_SESSION_REFUSES):
                await journal.close()
            await ledger.commit()
        except Exception as error:
            # What cannot be written now never can. Taken up again, the turn would pay for its last call for ever.
            failure = _ending_of(error)
            return ending if ending.error else failure
        return ending

    async def _until_interrupted(self, journal: Journal, profile: Profile) -> TurnResult:
        ledger, interrupted = journal.ledger, asyncio.Event()
        if ledger.execution.stop:
            return stopped(ledger.execution.stop)
        working = asyncio.create_task(self._work(journal, profile, interrupted))
        telling = asyncio.create_task(ledger.keep_subscribers_told())
        watching = asyncio.create_task(self._interruption(ledger, profile))
        try:
            await asyncio.wait([working, telling, watching], return_when=asyncio.FIRST_COMPLETED)
            if working.done():
                return working.result()
            if telling.done():
                telling.result()
            ending = watching.result()
            interrupted.set()
            if profile.is_acp and ledger.execution.status == RUNNING:
                await asyncio.wait([working], timeout=_grace_seconds(ledger.execution))
            return ending
        finally:
            for task in (working, telling, watching):
                task.cancel()
            await asyncio.gather(working, telling, watching, return_exceptions=True)

    async def _work(self, journal: Journal, profile: Profile, interrupted: asyncio.Event) -> TurnResult:
        async with self.outfitter.outfitted(journal, profile, interrupted) as turn:
            if journal.ledger.execution.status != RUNNING:
                journal.ledger.change_execution(status=RUNNING)
                journal.ledger.tell(lifecycle.status_event(RUNNING))
            return await (self.outside if profile.is_acp else self.built_in)(turn)

    async def _interruption(self, ledger: Ledger, profile: Profile) -> TurnResult:
        """Meanwhile it keeps the ledger's execution current, so that a change of mode applies at once."""
        lease = ledger.lease

        async def read() -> Execution:
            async with lease.database.transaction(service_caller(lease.tenant)) as tx:
                execution = await executions.find(tx, execution_id=lease.subject)
            if execution is None:
                raise LeaseLost
            return execution

        with self.commanded.subscribe(lease.tenant, lease.subject) as subscription:
            subscription.revision = ledger.execution.commands
            while (left := profile.max_seconds - ledger.stopwatch.seconds) > 0:
                await subscription.wakeup.wait(max(left, 0.05))
                ledger.see(await retry_on_outage(read))
                subscription.revision = ledger.execution.commands
                if ledger.execution.end_time:
                    raise LeaseLost
                if ledger.execution.stop:
                    return stopped(ledger.execution.stop)
        message = f"The run took the {profile.max_seconds:g} seconds that its profile allows."
        return TurnFailed("TIME_LIMIT", message, termination=TERMINATION_TIME_LIMIT).ending


def _grace_seconds(execution: Execution) -> float:
    if execution.stop_deadline is None:
        return commands.DEFAULT_GRACE.total_seconds()
    return min(execution.stop_deadline - datetime.now(UTC), commands.MAX_GRACE).total_seconds()


def _ending_of(error: Exception) -> TurnResult:
    match error:
        case TurnFailed():
            return error.ending
        case _ if isinstance(error, _NOT_AN_ENDING):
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
