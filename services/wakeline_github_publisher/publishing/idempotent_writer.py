"""Puts an object on GitHub once, although GitHub has no idempotency keys.

Look for the marker, commit the intent, send, commit the result. A crash or a lost answer leaves the intent
standing, and while it stands nothing is sent again, and nothing is cancelled, until a search that began after
its settle time has found nothing.
"""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import TypeVar

from wakeline.type.v1.receipt_pb2 import PUBLICATION_KIND_SWEEP, Receipt
from wakeline_chassis.work.lease import Lease
from wakeline_github_publisher.entities.task import Task
from wakeline_github_publisher.entities.write import Rank, Write
from wakeline_github_publisher.github.errors import (
    GitHubRefused,
    GitHubUnavailable,
    NotSent,
    RateLimited,
    unless_missing,
)
from wakeline_github_publisher.publishing.comments_and_checks import Editable, Found, Publishable
from wakeline_github_publisher.publishing.preconditions import Guard
from wakeline_github_publisher.store import activity_log, writes
from wakeline_github_publisher.tasks.approvals import enqueue

T = TypeVar("T")

# A sweep comes this many uncertainties after a second send, for a lag far past the one that is promised for.
_SWEEP_AFTER = 20


class OutcomeUnknown(Exception):
    """A write may or may not be on GitHub. Look again soon, and at `settle_time` at the latest."""

    def __init__(self, settle_time: datetime, *, failed: bool) -> None:
        self.settle_time = settle_time
        self.failed = failed


class Rejected(Exception):
    """GitHub would not take the object, and did not store it."""


class Deleted(Exception):
    """A person deleted the comment, and what was to go into it is not worth bringing it back for."""


class Ledger:
    """A task's writes during one attempt."""

    def __init__(
        self, lease: Lease, guard: Guard, task: Task, known: Sequence[Write], began: datetime, uncertainty: timedelta
    ) -> None:
        self._lease = lease
        self._guard = guard
        self._task = task
        self._writes = {write.slot: write for write in known}
        self._began = began
        self._uncertainty = uncertainty

    def __getitem__(self, slot: str) -> Write:
        return self._writes.get(slot) or Write(self._task.task_id, self._task.request_id, slot)

    @property
    def slots(self) -> list[str]:
        return list(self._writes)

    async def look(self, target: Publishable) -> Write:
        """Returns only when it is certain whether the object exists."""
        write = self[target.slot]
        if write.object:
            return write
        if found := await target.find():
            return await self._adopt(write, found, "found")
        if write.settle_time and self._began < write.settle_time:
            raise OutcomeUnknown(write.settle_time, failed=False)
        return write

    async def once(self, target: Publishable) -> Write:
        write = await self.look(target)
        return write if write.object else await self._create(target, write)

    async def put(self, target: Editable, *, create: bool = True) -> Write:
        """Creates the object, or brings it up to date unless it already says something more final."""
        write = await self.look(target)
        if write.object is None:
            return await self._create(target, write) if create else write
        # A verdict that this database never sent was published before a backup was restored, and stands.
        stands = write.rank > target.rank or (write.rank == Rank.VERDICT and not write.version)
        if stands or (write.confirmed and write.version == target.version):
            return write
        if target.rank < Rank.ANSWER and not write.settle_time:
            # A restored backup may remember progress where GitHub has since been given the result.
            found = await target.find()
            if found and found.rank > max(write.rank, target.rank):
                return await self._adopt(replace(write, version=""), found, "found")
        with unless_missing():
            return await self._edit(target, write)
        if target.rank < Rank.ANSWER:
            raise Deleted
        return await self._create(target, Write(write.task_id, write.request_id, write.slot))

    async def act(self, what: str, send: Callable[[], Awaitable[T]]) -> T:
        """For a write that is harmless to repeat, and so needs no marker."""
        await self._guard.before_write()
        async with self._lease.transaction() as tx:
            await activity_log.note(tx, self._task, "sending", what)
        return await send()

    async def plan_sweep(self) -> None:
        async with self._lease.transaction() as tx:
            await enqueue(tx, self._task, PUBLICATION_KIND_SWEEP, due=tx.now + self._uncertainty)

    async def save(self, write: Write, action: str = "") -> Write:
        async with self._lease.transaction() as tx:
            await writes.save(tx, write)
            if action and write.object:
                await activity_log.note(tx, self._task, action, write.object.url)
        self._writes[write.slot] = write
        return write

    async def _create(self, target: Publishable, write: Write) -> Write:
        if write.rejected:
            # Forgotten, so that an operator's retry sends it again.
            await self.save(replace(write, rejected=False, settle_time=None))
            raise Rejected
        intent = replace(write, version=target.version, sends=write.sends + 1)
        intent, found = await self._send(write, intent, target.create)
        return await self._adopt(intent, found, "created")

    async def _edit(self, target: Editable, write: Write) -> Write:
        existing, in_flight = write.object, write.settle_time and self._began < write.settle_time
        assert existing is not None  # noqa: S101
        if write.settle_time and in_flight and write.version != target.version:
            # An earlier edit may still land, and would then undo this one.
            raise OutcomeUnknown(write.settle_time, failed=False)
        intent, _ = await self._send(
            write, replace(write, version=target.version, confirmed=False), lambda: target.edit(existing)
        )
        done = replace(intent, rank=target.rank, confirmed=True, settle_time=write.settle_time if in_flight else None)
        return await self.save(done, "edited")

    async def _send(self, before: Write, intent: Write, send: Callable[[], Awaitable[T]]) -> tuple[Write, T]:
        await self._guard.before_write()
        # This commit also proves, just before the send, that no other replica has taken over.
        async with self._lease.transaction() as tx:
            settle_time = tx.now + self._uncertainty
            intent = replace(intent, settle_time=settle_time)
            await writes.save(tx, intent)
            await activity_log.note(tx, self._task, "sending", intent.slot)
            if intent.sends > max(before.sends, 1):
                await enqueue(tx, self._task, PUBLICATION_KIND_SWEEP, due=tx.now + _SWEEP_AFTER * self._uncertainty)
        try:
            return intent, await send()
        except (NotSent, RateLimited, GitHubRefused) as refusal:
            status = getattr(refusal, "status_code", None)
            if status != 422 or before.object:
                await self.save(before)
                raise
            if isinstance(refusal, RateLimited):
                raise
            await self.save(replace(intent, rejected=True))
            raise OutcomeUnknown(settle_time, failed=True) from None
        except GitHubUnavailable:
            raise OutcomeUnknown(settle_time, failed=await self._guard.counts_as_failure()) from None

    async def _adopt(self, write: Write, found: Found, action: str) -> Write:
        is_as_sent = write.version.startswith(f"{found.rank}:")
        known = replace(write, published=Receipt(objects=[found.object]), rank=found.rank, confirmed=is_as_sent)
        return await self.save(replace(known, settle_time=None, rejected=False), action)
