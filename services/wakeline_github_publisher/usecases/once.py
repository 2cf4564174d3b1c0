"""Puts an object on GitHub once, although GitHub has no idempotency keys.

Look for the marker, commit the intent, send, commit the result. A crash or a lost answer leaves the intent
standing, and while it stands nothing is sent again until a search that began after its settle time has
found nothing.
"""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from wakeline.type.v1.receipt_pb2 import ObjectKind
from wakeline_chassis.work.lease import Lease
from wakeline_github_publisher.domain.publication import Write
from wakeline_github_publisher.github.errors import GitHubRefused, GitHubUnavailable, NotSent
from wakeline_github_publisher.github.objects import Found, Publishable
from wakeline_github_publisher.store import writes


class OutcomeUnknown(Exception):
    """A write may or may not be on GitHub. Look again soon, and at `settle_time` at the latest."""

    def __init__(self, settle_time: datetime, *, just_sent: bool) -> None:
        self.settle_time = settle_time
        self.just_sent = just_sent


class Rejected(Exception):
    """GitHub would not take the object, and did not store it."""


class OutOfAttempts(Exception):
    """The object is not on GitHub, and may not be sent again."""


class Ledger:
    """A task's writes during one attempt."""

    def __init__(
        self,
        lease: Lease,
        task_id: str,
        known: Sequence[Write],
        *,
        began: datetime,
        uncertainty: timedelta,
        may_send: bool,
    ) -> None:
        self._lease = lease
        self._task_id = task_id
        self._writes = {write.kind: write for write in known}
        self._began = began
        self._uncertainty = uncertainty
        self._may_send = may_send

    def __getitem__(self, kind: ObjectKind.ValueType) -> Write:
        return self._writes.get(kind) or Write(kind)

    async def once(self, target: Publishable) -> Write:
        write = await self.look(target)
        if write.object:
            return write
        if write.rejected:
            raise Rejected
        if not self._may_send:
            raise OutOfAttempts
        return await self._adopt(write, await self._send(target, write))

    async def look(self, target: Publishable) -> Write:
        """Returns only when it is certain whether the object exists."""
        write = self[target.kind]
        if write.object:
            return write
        if found := await target.find():
            return await self._adopt(write, found)
        if write.settle_time and self._began < write.settle_time:
            raise OutcomeUnknown(write.settle_time, just_sent=False)
        return write

    async def save(self, write: Write) -> Write:
        async with self._lease.transaction() as tx:
            await writes.save(tx, self._task_id, write)
        self._writes[write.kind] = write
        return write

    async def _send(self, target: Publishable, write: Write) -> Found:
        # This commit also proves, just before the send, that no other replica has taken over.
        async with self._lease.transaction() as tx:
            settle_time = tx.now + self._uncertainty
            intent = replace(write, settle_time=settle_time)
            await writes.save(tx, self._task_id, intent)
        try:
            return await target.create()
        except NotSent:
            await self.save(write)
            raise
        except GitHubUnavailable:
            raise OutcomeUnknown(settle_time, just_sent=True) from None
        except GitHubRefused as refusal:
            if refusal.status_code != 422:
                await self.save(write)
                raise
            await self.save(replace(intent, rejected=True))
            raise OutcomeUnknown(settle_time, just_sent=True) from None

    async def _adopt(self, write: Write, found: Found) -> Write:
        return await self.save(write.found(found.object, completed=found.completed))
