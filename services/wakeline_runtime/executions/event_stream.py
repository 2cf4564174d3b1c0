"""Streams an execution's events to subscribers, and notifies replicas of changes to an execution."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator

from wakeline.runtime.v1.execution_pb2 import ExecutionEvent
from wakeline.runtime.v1.service_pb2 import SubscribeEventsRequest, SubscribeEventsResponse
from wakeline_chassis.database.database import Database
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.errors import InvalidArgument
from wakeline_chassis.events.wakeups import ReplicaWakeups
from wakeline_chassis.identity.caller import Caller
from wakeline_chassis.stream_wakeups import ChangeNotifier
from wakeline_runtime.store import event_log, queries
from wakeline_runtime.store.queries import executions
from wakeline_runtime.store.records import READY, Execution


async def subscribe(
    database: Database, new_events: ChangeNotifier, caller: Caller, request: SubscribeEventsRequest
) -> AsyncGenerator[SubscribeEventsResponse]:
    """Streams an execution's events. They are read from the database, so a slow subscriber holds only one page."""
    seen = request.after_sequence

    async def read(tx: Transaction) -> tuple[Execution, list[ExecutionEvent]]:
        execution = await executions.get(tx, execution_id=request.execution_id)
        if seen > execution.last_sequence:
            raise InvalidArgument({"after_sequence": f"is past the last event, {execution.last_sequence}"})
        return execution, await event_log.after(tx, execution, seen)

    with new_events.subscribe(caller.tenant, request.execution_id) as subscription:
        while True:
            execution, found = await database.run_optimistically(caller, read)
            for event in found:
                yield SubscribeEventsResponse(event=event)
                seen = event.sequence
            subscription.revision = seen
            # `seen` is higher if events were committed between the two reads. The status is then stale, so read again.
            if seen == execution.last_sequence:
                if execution.end_time or (request.until_idle and execution.status == READY):
                    return
                await subscription.wakeup.wait()


async def until_ended(
    database: Database, new_events: ChangeNotifier, caller: Caller, execution: Execution, seconds: float
) -> Execution:
    """Waits up to `seconds` for the execution to end, and returns its latest state."""
    with contextlib.suppress(TimeoutError), new_events.subscribe(caller.tenant, execution.execution_id) as subscription:
        async with asyncio.timeout(seconds):
            while not execution.end_time:
                subscription.revision = execution.last_sequence
                await subscription.wakeup.wait()
                async with database.transaction(caller) as tx:
                    execution = await executions.get(tx, execution_id=execution.execution_id)
    return execution


class Notifiers:
    def __init__(self, database: Database, wakeups: ReplicaWakeups) -> None:
        # Wakes subscribers when an execution has new events.
        self.new_events = ChangeNotifier(database, wakeups, "events", queries.last_sequences)
        # Wakes the replica that runs a turn after a stop, a mode change or a permission answer.
        self.new_commands = ChangeNotifier(database, wakeups, "commands", queries.command_counts)

    def announce(self, tenant: str, execution_id: str) -> None:
        self.new_events.announce(tenant, execution_id)
        self.new_commands.announce(tenant, execution_id)

    async def close(self) -> None:
        await self.new_events.close()
        await self.new_commands.close()
