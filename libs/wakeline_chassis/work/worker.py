"""Claims due work of one kind, and keeps each lease alive while its handler runs."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Awaitable, Callable
from datetime import timedelta
from typing import NoReturn

import structlog
from opentelemetry.trace import SpanKind

from wakeline_chassis.database.database import Database
from wakeline_chassis.database.engine import DatabaseUnavailable
from wakeline_chassis.retry import OUTAGE, OUTAGE_ERRORS, Backoff
from wakeline_chassis.telemetry import logs, metrics, traces
from wakeline_chassis.wakeup import Wakeup
from wakeline_chassis.work.lease import Lease, LeaseLost
from wakeline_chassis.work.poller import WorkPoller

log = structlog.get_logger()

# A handler may be restarted at any point, so it must resume from stored state. To run again later, it schedules its
# subject. If it raises, it is retried after a backoff.
Handler = Callable[[Lease], Awaitable[None]]

_AFTER_FAILURE = Backoff(first=0.5, longest=30)
# Work that is due but locked by another's transaction must not make this loop spin.
_SHORTEST_WAIT_SECONDS = 0.02


class Worker:
    def __init__(self, database: Database, kind: str, handle: Handler, *, slots: int, lease_seconds: float) -> None:
        self._database = database
        self._kind = kind
        self._handle = handle
        self._slots = slots
        # One tenant never holds every slot.
        self._tenant_slots = max(1, slots // 2)
        self._lease_length = timedelta(seconds=lease_seconds)
        self._held = Counter[str]()
        self._wakeup = Wakeup()
        self._help_wanted = Wakeup()
        # For each held lease, a future that completes if the lease is lost.
        self._losses: dict[Lease, asyncio.Future[None]] = {}
        self._is_draining = False
        self._released = Wakeup()

    def attach_poller(self, poller: WorkPoller) -> None:
        """Makes this worker pick up jobs that other replicas leave, and notify them when it has no free slot."""
        poller.workers[self._kind] = self._wakeup.notify
        self._help_wanted = poller.help_wanted

    async def run(self) -> NoReturn:
        async with asyncio.TaskGroup() as running:
            running.create_task(self._keep_renewing())
            running.create_task(self._wake_on_local_commits())
            while True:
                claimed = await self._claim()
                if isinstance(claimed, Lease):
                    self._count(claimed, +1)
                    running.create_task(self._run_job(claimed))
                    self._notify_if_full()
                else:
                    await self._wakeup.wait(None if claimed is None else max(claimed, _SHORTEST_WAIT_SECONDS))

    async def drain(self, seconds: float) -> None:
        """Stops claiming jobs, and waits up to `seconds` for the running handlers to finish."""
        self._is_draining = True
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self._held:
                    await self._released.wait()

    async def _wake_on_local_commits(self) -> NoReturn:
        while True:
            await self._database.work_scheduled[self._kind].wait()
            self._wakeup.notify()
            self._notify_if_full()

    def _notify_if_full(self) -> None:
        """Asks other replicas for help if this one is full. Never call it on a NOTIFY: two full ones would loop."""
        if self._is_draining or self._held.total() >= self._slots or self._tenant_slots in self._held.values():
            self._help_wanted.notify()

    async def _claim(self) -> Lease | float | None:
        if self._is_draining or self._held.total() >= self._slots:
            return None
        claimed = None
        try:
            for share in self._shares():
                skipped = [tenant for tenant, held in self._held.items() if held >= share]
                claimed = await Lease.claim(self._database, self._kind, self._lease_length, skip=skipped)
                if isinstance(claimed, Lease):
                    break
        except DatabaseUnavailable:
            return OUTAGE.longest
        return claimed

    def _shares(self) -> list[int]:
        """Returns per-tenant slot limits to try in turn, so that a scarce slot goes to the tenant with the fewest."""
        if self._held.total() < self._slots * 3 // 4:
            return [self._tenant_slots]
        return sorted({self._tenant_slots, *(min(held, self._tenant_slots) for held in self._held.values())})

    async def _run_job(self, lease: Lease) -> None:
        try:
            with (
                structlog.contextvars.bound_contextvars(tenant=lease.tenant, **{self._kind: lease.subject}),
                traces.span(self._kind, SpanKind.INTERNAL, lease.traceparent),
                # A lease that cannot be released runs out, and the work is claimed again.
                contextlib.suppress(DatabaseUnavailable, TimeoutError),
            ):
                await self._handle_and_release(lease)
        finally:
            self._count(lease, -1)
            self._wakeup.notify()
            self._released.notify()
            self._notify_if_full()

    async def _handle_and_release(self, lease: Lease) -> None:
        handling = asyncio.ensure_future(self._handle(lease))
        try:
            await self._until_done_or_lost(lease, handling)
        except LeaseLost:
            log.warning("lease_lost")
        except asyncio.CancelledError:
            # The replica is stopping. Another can go on at once, instead of waiting out the lease.
            await _stop(handling)
            await asyncio.wait_for(lease.release(again_in=0), 2)
            raise
        except Exception as error:
            delay = _AFTER_FAILURE.delay(lease.failures + 1)
            if isinstance(error, OUTAGE_ERRORS):
                log.warning("work_delayed", reason=error.reason)
                delay = max(delay, getattr(error, "retry_after", None) or 0)
            else:
                logs.unexpected(error)
            await lease.release(again_in=delay, failed=True)
        else:
            await lease.release()
        finally:
            await _stop(handling)

    async def _until_done_or_lost(self, lease: Lease, handling: asyncio.Future[None]) -> None:
        self._losses[lease] = loss = asyncio.get_running_loop().create_future()
        try:
            await asyncio.wait([handling, loss], return_when=asyncio.FIRST_COMPLETED)
        finally:
            del self._losses[lease]
        if not handling.done():
            raise LeaseLost
        handling.result()

    async def _keep_renewing(self) -> NoReturn:
        while True:
            await asyncio.sleep(self._lease_length.total_seconds() / 4)
            # A handler's own transactions check its lease, so it may go on while the database is down.
            with contextlib.suppress(DatabaseUnavailable):
                for lease in await Lease.renew_all(list(self._losses)) if self._losses else ():
                    if (loss := self._losses.get(lease)) and not loss.done():
                        loss.set_result(None)

    def _count(self, lease: Lease, change: int) -> None:
        self._held += Counter({lease.tenant: change})
        metrics.WORK_HELD.labels(self._kind).set(self._held.total())


async def _stop(handling: asyncio.Future[None]) -> None:
    if handling.cancel():
        await asyncio.wait([handling], timeout=5)
