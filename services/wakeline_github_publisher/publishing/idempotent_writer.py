"""Writes each object to GitHub once, although GitHub has no idempotency keys.

The steps are: search for the object's marker, commit the intent, send the request, commit the result. A crash or a lost
response leaves the intent unresolved. Nothing is then resent or cancelled until the object is found, or until a search
that began after the intent's settle time finds nothing.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import TypeVar

from wakeline.type.v1.receipt_pb2 import PUBLICATION_KIND_SWEEP, Receipt
from wakeline_chassis.work.lease import Lease
from wakeline_github_publisher.entities.github_write import Rank, Write
from wakeline_github_publisher.entities.task import Task
from wakeline_github_publisher.github.errors import (
    GitHubRefused,
    GitHubUnavailable,
    NotSent,
    RateLimited,
    ignore_not_found,
)
from wakeline_github_publisher.publishing.github_objects import Comment, Editable, Found, Publishable
from wakeline_github_publisher.publishing.preconditions import WritePreconditions
from wakeline_github_publisher.publishing.retry_policy import CommentDeleted, OutcomeUnknown, WriteRejected
from wakeline_github_publisher.store import activity_log, writes
from wakeline_github_publisher.store.queries import publications

T = TypeVar("T")

# A sweep for duplicates runs this many settle windows after a resend, to catch a lag far longer than expected.
_SWEEP_AFTER = 20


@dataclass(frozen=True)
class IdempotentWriter:
    """Sends one attempt's writes to GitHub, and records each in the database so that none is duplicated."""

    lease: Lease
    preconditions: WritePreconditions
    task: Task
    by_slot: dict[str, Write]
    # When the attempt began. Its searches prove nothing about a write whose settle time is later.
    began: datetime
    settle_window: timedelta

    def __getitem__(self, slot: str) -> Write:
        return self.by_slot.get(slot) or Write(self.task.task_id, self.task.request_id, slot)

    async def find_existing(self, target: Publishable) -> Write:
        """Searches GitHub for the object, unless it is known. Raises `OutcomeUnknown` if it may still appear."""
        write = self[target.slot]
        if write.object:
            return write
        # An empty conversation needs no search for a comment. One that was ever sent is searched for all the same.
        is_in_conversation = isinstance(target, Comment) and not target.thread_id
        if is_in_conversation and self.preconditions.saw_no_comments and not write.sends:
            return write
        if found := await target.find():
            return await self._save_existing(write, found, "found")
        if write.settle_time and self.began < write.settle_time:
            raise OutcomeUnknown(write.settle_time, failed=False)
        return write

    async def create_once(self, target: Publishable) -> Write:
        write = await self.find_existing(target)
        return write if write.object else await self._create(target, write)

    async def upsert(self, target: Editable, *, create: bool = True) -> Write:
        """Creates the object on GitHub, or edits it unless its current content has a higher (more final) rank."""
        write = await self.find_existing(target)
        if write.object is None:
            return await self._create(target, write) if create else write
        # A verdict that this database never sent was published before a backup was restored, and is kept.
        keep_current = write.rank > target.rank or (write.rank == Rank.VERDICT and not write.version)
        if keep_current or (write.confirmed and write.version == target.version):
            return write
        if target.rank < Rank.ANSWER and not write.settle_time:
            # After a restore, the database may record a progress update where GitHub already shows the result.
            found = await target.find()
            if found and found.rank > max(write.rank, target.rank):
                return await self._save_existing(replace(write, version=""), found, "found")
        with ignore_not_found():
            return await self._edit(target, write)
        if target.rank < Rank.ANSWER:
            raise CommentDeleted
        return await self._create(target, Write(write.task_id, write.request_id, write.slot))

    async def send_repeatable(self, description: str, send: Callable[[], Awaitable[T]]) -> T:
        """Checks the preconditions, logs and sends a request that is harmless to repeat, and so needs no marker."""
        await self.preconditions.wait_and_check()
        async with self.lease.transaction() as tx:
            await activity_log.record(tx, self.task, "sending", description)
        return await send()

    async def schedule_sweep(self) -> None:
        async with self.lease.transaction() as tx:
            await publications.enqueue(tx, self.task, PUBLICATION_KIND_SWEEP, due=tx.now + self.settle_window)

    async def save(self, write: Write, action: str = "") -> Write:
        async with self.lease.transaction() as tx:
            await writes.save(tx, write)
            if action and write.object:
                await activity_log.record(tx, self.task, action, write.object.url)
        self.by_slot[write.slot] = write
        return write

    async def _create(self, target: Publishable, write: Write) -> Write:
        if write.rejected:
            # The rejection is cleared, so that an operator's retry sends the request again.
            await self.save(replace(write, rejected=False, settle_time=None))
            raise WriteRejected
        intent = replace(write, version=target.version, sends=write.sends + 1)
        intent, found = await self._send(write, intent, target.create)
        return await self._save_existing(intent, found, "created")

    async def _edit(self, target: Editable, write: Write) -> Write:
        existing, in_flight = write.object, write.settle_time and self.began < write.settle_time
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
        await self.preconditions.wait_and_check()
        # This commit also proves, just before the send, that no other replica has taken over.
        async with self.lease.transaction() as tx:
            settle_time = tx.now + self.settle_window
            intent = replace(intent, settle_time=settle_time)
            await writes.save(tx, intent)
            await activity_log.record(tx, self.task, "sending", intent.slot)
            if intent.sends > max(before.sends, 1):
                await publications.enqueue(
                    tx, self.task, PUBLICATION_KIND_SWEEP, due=tx.now + _SWEEP_AFTER * self.settle_window
                )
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
            raise OutcomeUnknown(settle_time, failed=await self.preconditions.counts_as_failure()) from None

    async def _save_existing(self, write: Write, found: Found, action: str) -> Write:
        is_as_sent = write.version.startswith(f"{found.rank}:")
        known = replace(write, published=Receipt(objects=[found.object]), rank=found.rank, confirmed=is_as_sent)
        return await self.save(replace(known, settle_time=None, rejected=False), action)
