"""What a turn commits to the runtime's own database: its progress, its events, and the parts of its run."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn, TypeVar

from wakeline._text import encodable
from wakeline.runtime.v1.execution_pb2 import ExecutionEvent, TextStreamed, TextWithdrawn
from wakeline.trajectory.v1.run_pb2 import RunRecord
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.notifications import ChangeNotifier
from wakeline_chassis.retry import OUTAGE_ERRORS, retry_on_outage
from wakeline_chassis.work.lease import Lease, LeaseLost
from wakeline_runtime.executions import lifecycle
from wakeline_runtime.store import progress
from wakeline_runtime.store.records import Execution, Run

T = TypeVar("T")
Write = Callable[[Transaction], Awaitable[object]]

# How long streamed text gathers before it is committed. A busy replica lets it gather for longer.
_GATHER_SECONDS = 0.05
_EVENT_CHARS = 4096
# Relaying and storing a part of the run costs more than a step does. So a part that follows another this closely
# waits in the run's row, where it is as durable as in the outbox, and goes with those that follow it.
_PART_SECONDS = 0.5
_MAX_UNSENT_BYTES = 16 * 2**10
# Each subscriber reads the store when it is woken, so commits that come closer together than this wake it once.
_WAKE_SECONDS = 0.1


@dataclass(slots=True)
class _Batch:
    events: list[ExecutionEvent] = field(default_factory=list)
    record: RunRecord = field(default_factory=RunRecord)
    run: dict[str, Any] = field(default_factory=dict)
    execution: dict[str, Any] = field(default_factory=dict)
    writes: list[Write] = field(default_factory=list)


class _AlreadyCommitted(Exception):
    pass


class Ledger:
    """What is noted between two awaits commits together, and once, whatever is cancelled or goes down meanwhile."""

    def __init__(self, lease: Lease, logged: ChangeNotifier, execution: Execution, run: Run) -> None:
        self.lease = lease
        # As last read, which every commit does.
        self.execution = execution
        # With what has been noted.
        self.run = run
        self.stopwatch = Stopwatch(run.seconds)
        self._logged = logged
        self._revision = run.revision
        self._batch = _Batch()
        self._unconfirmed: _Batch | None = None
        self._committing = asyncio.Lock()
        self._has_news = asyncio.Event()
        self._part_sent_at = self._announced_at = -math.inf
        self._announcement: asyncio.TimerHandle | None = None

    def change(self, **fields: Any) -> None:
        self.run = replace(self.run, **fields)
        self._batch.run |= fields

    def change_execution(self, **fields: Any) -> None:
        self._batch.execution |= fields

    def record(self, **part: Any) -> None:
        """Adds to the run that the trajectory service keeps."""
        self._batch.record.MergeFrom(RunRecord(**part))
        if steps := part.get("steps"):
            self.change(step_total=self.run.step_total + len(steps))

    def also(self, write: Write) -> None:
        self._batch.writes.append(write)

    def tell(self, event: ExecutionEvent) -> None:
        """Subscribers hear of it soon, even if the turn commits nothing else."""
        if not event.HasField("status_changed"):
            event.run_id = self.run.run_id
        event.time.GetCurrentTime()
        self._batch.events.append(event)
        self._has_news.set()

    def stream(self, message_id: str, text: str, thinking: bool = False) -> None:
        if self.run.open_message != message_id:
            self.change(open_message=message_id)
        last = self._batch.events[-1].text_streamed if self._batch.events else TextStreamed()
        if (last.message_id, last.thinking) == (message_id, thinking) and len(last.text) + len(text) <= _EVENT_CHARS:
            last.text += encodable(text)
            return
        for start in range(0, len(text), _EVENT_CHARS):
            piece = encodable(text[start : start + _EVENT_CHARS])
            self.tell(ExecutionEvent(text_streamed=TextStreamed(message_id=message_id, text=piece, thinking=thinking)))

    def withdraw_stream(self) -> None:
        if self.run.open_message:
            self.tell(ExecutionEvent(text_withdrawn=TextWithdrawn(message_id=self.run.open_message)))
            self.change(open_message="")

    async def commit(self) -> None:
        """Waits out an outage. Raises `LeaseLost` if the turn is no longer this replica's."""
        async with self._committing:
            await self._confirm()
            self._send_or_hold_record()
            if not self.run.unsent_record:
                self._has_news.clear()
            if self._batch != _Batch():
                self.change(seconds=self.stopwatch.seconds)
                self._unconfirmed, self._batch = self._batch, _Batch()
                await self._confirm()

    async def keep_subscribers_told(self) -> NoReturn:
        took = 0.0
        while True:
            await self._has_news.wait()
            revision = self._revision
            await asyncio.sleep(max(_GATHER_SECONDS, min(4 * took, 2)))
            # A turn that is committing by itself needs no help.
            if self._revision == revision:
                began = time.monotonic()
                await self.commit()
                self._announce()
                took = time.monotonic() - began

    async def retry_on_outage(self, action: Callable[[], Awaitable[T]]) -> T:
        """An outage of ours delays the turn, and does not count against its time."""
        try:
            return await action()
        except OUTAGE_ERRORS:
            with self.stopwatch.paused():
                return await retry_on_outage(action)

    async def read(self, query: Callable[[Transaction], Awaitable[T]]) -> T:
        async def attempt() -> T:
            async with self.lease.transaction() as tx:
                return await query(tx)

        return await self.retry_on_outage(attempt)

    def see(self, execution: Execution) -> None:
        """Reads can overtake each other, and an older one must not bring back a mode that was switched off."""
        if execution.commands >= self.execution.commands:
            self.execution = execution

    def _send_or_hold_record(self) -> None:
        batch, unsent, now = self._batch, self.run.unsent_record, time.monotonic()
        is_due = now - self._part_sent_at >= _PART_SECONDS
        if not (batch.record.ListFields() or (unsent and is_due)):
            return
        part = RunRecord()
        part.MergeFrom(unsent or RunRecord())
        part.MergeFrom(batch.record)
        if is_due or part.ByteSize() > _MAX_UNSENT_BYTES:
            batch.record, self._part_sent_at = part, now
            self.change(unsent_record=None)
        else:
            batch.record = RunRecord()
            self.change(unsent_record=part)
            self._has_news.set()

    def _announce(self) -> None:
        if self._announcement:
            self._announcement.cancel()
            self._announcement, self._announced_at = None, time.monotonic()
            self._logged.announce(self.lease.tenant, self.execution.execution_id)

    async def _confirm(self) -> None:
        if batch := self._unconfirmed:
            await self.retry_on_outage(lambda: self._write(batch))
            self._revision += 1
            self._unconfirmed = None
            if batch.events and not self._announcement:
                delay = max(0, self._announced_at + _WAKE_SECONDS - time.monotonic())
                self._announcement = asyncio.get_running_loop().call_later(delay, self._announce)

    async def _write(self, batch: _Batch) -> None:
        try:
            async with self.lease.transaction() as tx:
                execution, has_advanced = await progress.advance(
                    tx, self.run, self._revision, batch.events, of_run=batch.run, of_execution=batch.execution
                )
                if not has_advanced:
                    raise LeaseLost if execution.end_time else _AlreadyCommitted
                for write in batch.writes:
                    await write(tx)
                if batch.record.ListFields():
                    lifecycle.record(tx, execution, self.run, batch.record)
        except _AlreadyCommitted:
            # By this replica, whose answer was lost, unless another has taken over.
            await self.lease.renew()
        else:
            self.see(execution)


class Stopwatch:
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
