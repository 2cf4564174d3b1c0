"""Lets a call wait for a publication."""

import asyncio
import contextlib
import weakref

from wakeline.type.v1.receipt_pb2 import Receipt
from wakeline_chassis.database.database import Database
from wakeline_chassis.identity.caller import Caller
from wakeline_github_publisher.store import queue, writes
from wakeline_github_publisher.store.records import publications

WAIT_ATTEMPTS = 3
WAIT_SECONDS = 45
# For an attempt that another replica makes.
_LOOK_EVERY_SECONDS = 0.5


class Progress:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._attempted = weakref.WeakValueDictionary[str, asyncio.Event]()

    def announce(self, publication_id: str) -> None:
        if event := self._attempted.pop(publication_id, None):
            event.set()

    async def receipt(self, caller: Caller, publication_id: str) -> Receipt:
        """Waits until the publication has ended, or there is no point in waiting longer."""
        deadline = None
        while True:
            attempted = self._attempted.setdefault(publication_id, asyncio.Event())
            async with self._database.transaction(caller) as tx:
                publication = await publications.get(tx, publication_id=publication_id)
                deadline = deadline or tx.now.timestamp() + WAIT_SECONDS
                due = publication.next_attempt_time
                others = await queue.pending(tx, task_id=publication.task_id)
                if any(publication.rests_on(other) for other in others if other.next_attempt_time is None):
                    due = None
                if due is None or publication.attempts >= WAIT_ATTEMPTS or max(due, tx.now).timestamp() > deadline:
                    return await writes.receipt_of(tx, publication)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(attempted.wait(), _LOOK_EVERY_SECONDS)
