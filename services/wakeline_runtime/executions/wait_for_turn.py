"""Waits for one turn to end, and gathers its whole answer, its result and its cost."""

import asyncio
import contextlib
import itertools
import time
from collections.abc import AsyncGenerator
from dataclasses import dataclass
from typing import Any

import wakeline
from wakeline.runtime.v1.execution_pb2 import ExecutionEvent
from wakeline.runtime.v1.service_pb2 import TURN_TEXT_ANSWER, ReadTurnTextRequest, RunResponse, SubscribeEventsRequest
from wakeline.trajectory.v1.service_pb2 import GetRunRequest, SummarizeUsageRequest
from wakeline.type.v1.termination_pb2 import TERMINATION_COMPLETED
from wakeline.type.v1.usage_pb2 import UsageSummary
from wakeline_chassis.database.database import Database
from wakeline_chassis.identity.caller import Caller
from wakeline_chassis.retry import OUTAGE_ERRORS, Backoff
from wakeline_chassis.stream_wakeups import ChangeNotifier
from wakeline_runtime import errors
from wakeline_runtime.executions import event_stream
from wakeline_runtime.executions.read_turn_text import read_turn_text
from wakeline_runtime.results.answer_format import json_text
from wakeline_runtime.store import turns
from wakeline_runtime.store.queries import executions, permissions
from wakeline_runtime.store.records import Run

# The trajectory service prices a run. The stream waits this long after the turn's end for that, and no longer.
USAGE_SECONDS = 15
_USAGE_ATTEMPT_SECONDS = 5
_USAGE_POLL = Backoff(first=0.01, longest=0.5)


@dataclass(frozen=True, slots=True)
class TurnWaiter:
    database: Database
    client: wakeline.AsyncClient
    new_events: ChangeNotifier

    async def wait(self, caller: Caller, run: Run) -> AsyncGenerator[RunResponse]:
        """Yields each permission request that holds the turn up, then the outcome with whole texts, then its usage."""
        async with self.database.transaction(caller) as tx:
            execution = await executions.get(tx, execution_id=run.execution_id)
            # An earlier turn that waits for a permission holds this one up too.
            after = min(each.queued_after for each in (run, *await turns.unfinished(tx, execution)))

        def respond(**fields: Any) -> RunResponse:
            return RunResponse(
                execution_id=run.execution_id, session_id=execution.session_id, run_id=run.run_id, **fields
            )

        request = SubscribeEventsRequest(execution_id=run.execution_id, after_sequence=after)
        async with contextlib.aclosing(event_stream.subscribe(self.database, self.new_events, caller, request)) as log:
            async for response in log:
                event = response.event
                if event.permission_requested.waits and await self._is_unanswered(caller, run, event):
                    yield respond(permission_requested=event.permission_requested)
                elif event.run_id == run.run_id and event.HasField("turn_ended"):
                    ended = event.turn_ended
                    how = {"termination": ended.termination, "error": ended.error if ended.HasField("error") else None}
                    # The texts go first, so that a caller whose deadline passes before the cost is known has them.
                    yield respond(**how, **await self._texts(caller, run, event))
                    usage = await self._usage(caller, run, until=event.time.ToSeconds() + USAGE_SECONDS)
                    yield respond(**how, usage=usage)
                    return

    async def _is_unanswered(self, caller: Caller, run: Run, event: ExecutionEvent) -> bool:
        async with self.database.transaction(caller) as tx:
            permission_id = event.permission_requested.permission_id
            return not (await permissions.get(tx, execution_id=run.execution_id, permission_id=permission_id)).answer

    async def _texts(self, caller: Caller, run: Run, event: ExecutionEvent) -> dict[str, str]:
        ended = event.turn_ended
        is_completed, answer = ended.termination == TERMINATION_COMPLETED, ended.answer
        if is_completed and event.erased:
            raise errors.SessionNotFound
        if ended.answer_truncated or not is_completed:
            request = ReadTurnTextRequest(execution_id=run.execution_id, run_id=run.run_id, text=TURN_TEXT_ANSWER)
            # Why a turn failed matters more than what it had said.
            with contextlib.suppress(*() if is_completed else (errors.SessionNotFound, *OUTAGE_ERRORS)):
                answer = await read_turn_text(self.database, self.client, caller, request)
        return {"answer": answer, "result": json_text(answer) if is_completed and run.result_schema else ""}

    async def _usage(self, caller: Caller, run: Run, *, until: float) -> UsageSummary | None:
        trajectory = self.client.acting_for(caller.tenant).trajectory
        for failures in itertools.count(1):
            with contextlib.suppress(wakeline.WakelineError):
                found = await trajectory.GetRun(GetRunRequest(run_id=run.run_id), timeout=_USAGE_ATTEMPT_SECONDS)
                # A run's first part names its agent, and its last part counts its steps.
                if found.run.agent_id and found.run.termination and not found.run.missing_steps:
                    request = SummarizeUsageRequest(run_id=run.run_id, include_descendants=True)
                    return (await trajectory.SummarizeUsage(request, timeout=_USAGE_ATTEMPT_SECONDS)).total
            if time.time() > until:
                break
            await asyncio.sleep(_USAGE_POLL.delay(failures))
        return None
