"""Commits a turn's changes to the runtime's database, fenced by the turn's lease."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, NoReturn, TypeVar

from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.retry import OUTAGE_ERRORS, retry_on_outage
from wakeline_chassis.stream_wakeups import ChangeNotifier
from wakeline_chassis.work.lease import Lease
from wakeline_runtime.executions import erasure, lifecycle
from wakeline_runtime.store import turn_progress, turns
from wakeline_runtime.store.queries import executions
from wakeline_runtime.store.records import SESSION_DELETED, Execution, Run, TurnResult
from wakeline_runtime.turn.state import Changes, SharedUsage, TurnState

T = TypeVar("T")
Write = Callable[[Transaction], Awaitable[object]]

# How long new events are buffered before the background task commits them. A busy replica waits longer.
_FLUSH_SECONDS = 0.05
# Each notification makes every subscriber query the database, so commits within this time share one.
_NOTIFY_SECONDS = 0.1


class _Batch(NamedTuple):
    changes: Changes
    writes: list[Write]


class TurnStore:
    """Commits the changes of a `TurnState` in batches.

    Changes made between two awaits share one transaction. The run's revision number makes a retry idempotent, so
    each batch is written once, even after a cancellation or an outage.
    """

    def __init__(self, lease: Lease, new_events: ChangeNotifier, execution: Execution, run: Run) -> None:
        self._needs_flush = asyncio.Event()
        self.lease = lease
        self.state = TurnState(execution, run, on_event=self._needs_flush.set)
        self.stopwatch = Stopwatch(run.seconds)
        self.shared_usage = SharedUsage()
        self.shared_usage.follow(self.state)
        self._new_events = new_events
        self._revision = run.revision
        self._writes: list[Write] = []
        # A batch whose transaction may or may not have committed. The next commit retries it first.
        self._unconfirmed: _Batch | None = None
        self._commit_lock = asyncio.Lock()
        self._notified_at = -math.inf
        self._notification: asyncio.TimerHandle | None = None

    def for_child(self, execution: Execution, run: Run) -> "TurnStore":
        """Returns the store of a child run, which shares this run's lease, clock and usage limits."""
        child = TurnStore(self.lease, self._new_events, execution, run)
        child.stopwatch, child.shared_usage = self.stopwatch, self.shared_usage
        self.shared_usage.follow(child.state)
        return child

    def add_write(self, write: Write) -> None:
        """Runs `write` in the transaction of the next commit."""
        self._writes.append(write)

    async def commit(self) -> None:
        """Writes all changes so far, and retries through an outage. Raises `LeaseLost` if the lease is gone."""
        async with self._commit_lock:
            await self._write_unconfirmed()
            changes = self.state.take_changes(
                now=time.monotonic(), elapsed_seconds=self.stopwatch.seconds, even_if_empty=bool(self._writes)
            )
            if self.state.run.unsent_record:
                self._needs_flush.set()
            else:
                self._needs_flush.clear()
            if changes:
                self._unconfirmed, self._writes = _Batch(changes, self._writes), []
                await self._write_unconfirmed()

    async def flush_in_background(self) -> NoReturn:
        """Commits new events and held trajectory records soon, unless the turn commits by itself meanwhile."""
        took = 0.0
        while True:
            await self._needs_flush.wait()
            revision = self._revision
            await asyncio.sleep(max(_FLUSH_SECONDS, min(4 * took, 2)))
            if self._revision == revision:
                began = time.monotonic()
                await self.commit()
                self._notify()
                took = time.monotonic() - began

    async def finish(self, result: TurnResult, *, idle_seconds: float) -> None:
        """Ends the turn with `result`, and moves the execution to its next status. This is the turn's last write."""
        run = self.state.run

        async def write(tx: Transaction) -> None:
            execution = await executions.get(tx, execution_id=run.execution_id, lock=True)
            # The turn has already ended if it was stopped by force, or if this is a retry of a commit that succeeded.
            if run.run_id in [each.run_id for each in await turns.unfinished(tx, execution)]:
                execution = await lifecycle.finish_turn(tx, execution, result, idle_seconds=idle_seconds)
                if result.error == SESSION_DELETED:
                    await erasure.erase_text(tx, execution)

        await self.transact(write)

    async def read(self, query: Callable[[Transaction], Awaitable[T]]) -> T:
        """Runs a query that writes nothing under the lease, and retries through an outage."""
        return await self.transact(query)

    async def retry_on_outage(self, action: Callable[[], Awaitable[T]]) -> T:
        """Retries `action` through a platform outage, which does not count against the turn's time limit."""
        try:
            return await action()
        except OUTAGE_ERRORS:
            with self.stopwatch.paused():
                return await retry_on_outage(action)

    async def transact(self, action: Callable[[Transaction], Awaitable[T]]) -> T:
        """Runs an idempotent action in a transaction of its own under the lease, and retries through an outage."""

        async def attempt() -> T:
            async with self.lease.transaction() as tx:
                return await action(tx)

        return await self.retry_on_outage(attempt)

    def _notify(self) -> None:
        if self._notification:
            self._notification.cancel()
            self._notification, self._notified_at = None, time.monotonic()
            self._new_events.announce(self.lease.tenant, self.state.execution.execution_id)

    async def _write_unconfirmed(self) -> None:
        if batch := self._unconfirmed:
            await self.retry_on_outage(lambda: self._write(*batch))
            self._revision += 1
            self._unconfirmed = None
            if batch.changes.events and not self._notification:
                delay = max(0, self._notified_at + _NOTIFY_SECONDS - time.monotonic())
                self._notification = asyncio.get_running_loop().call_later(delay, self._notify)

    async def _write(self, changes: Changes, writes: list[Write]) -> None:
        run, of_run = self.state.run, {**changes.run, "revision": self._revision + 1}

        async def write_all(tx: Transaction) -> Execution:
            execution, is_unwritten = await turn_progress.lock(tx, self.state.execution, run, self._revision)
            if not is_unwritten:
                return execution
            execution = await turn_progress.advance(
                tx, execution, run, changes.events, of_run=of_run, of_execution=changes.execution
            )
            for write in writes:
                await write(tx)
            if changes.trajectory.ListFields():
                lifecycle.emit_trajectory(tx, execution, run, changes.trajectory)
            return execution

        self.state.refresh_execution(await self.lease.run_optimistically(write_all))


class Stopwatch:
    """Measures a turn's elapsed time, excluding the time spent waiting out platform outages."""

    def __init__(self, seconds: float) -> None:
        self._counted = seconds
        self._since = time.monotonic()
        self._pauses = 0

    @property
    def seconds(self) -> float:
        return self._counted + (0 if self._pauses else time.monotonic() - self._since)

    @contextmanager
    def paused(self) -> Iterator[None]:
        self._counted = self.seconds
        self._pauses += 1
        try:
            yield
        finally:
            self._pauses -= 1
            self._since = time.monotonic()
