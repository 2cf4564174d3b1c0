"""Lets a tool call wait for the worker to finish its publication, and returns the receipt."""

import asyncio
import contextlib
import weakref

from wakeline.type.v1.receipt_pb2 import Receipt
from wakeline_chassis.database.database import Database
from wakeline_chassis.identity.caller import Caller
from wakeline_github_publisher.store import writes
from wakeline_github_publisher.store.queries import publications

WAIT_ATTEMPTS = 3
WAIT_SECONDS = 45
# The database is also polled, because another replica may make the attempt.
_POLL_SECONDS = 0.5


class ReceiptWaiter:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._attempted = weakref.WeakValueDictionary[str, asyncio.Event]()

    def notify_attempted(self, publication_id: str) -> None:
        if event := self._attempted.pop(publication_id, None):
            event.set()

    async def wait(self, caller: Caller, publication_id: str) -> Receipt:
        """Returns the receipt once the publication ends, awaits approval, or reaches the limit of attempts or time."""
        deadline = None
        while True:
            attempted = self._attempted.setdefault(publication_id, asyncio.Event())
            async with self._database.transaction(caller) as tx:
                publication = await publications.get(tx, publication_id=publication_id)
                deadline = deadline or tx.now.timestamp() + WAIT_SECONDS
                due = publication.next_attempt_time
                others = await publications.pending(tx, task_id=publication.task_id)
                if any(publication.depends_on(other) for other in others if other.next_attempt_time is None):
                    due = None
                if due is None or publication.attempts >= WAIT_ATTEMPTS or max(due, tx.now).timestamp() > deadline:
                    return await writes.receipt_of(tx, publication)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(attempted.wait(), _POLL_SECONDS)
