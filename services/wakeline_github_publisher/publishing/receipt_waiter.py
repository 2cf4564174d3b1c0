"""Lets a tool call wait for the worker to finish its publication, and returns the receipt."""

from wakeline.type.v1.receipt_pb2 import Receipt
from wakeline_chassis.database.database import Database
from wakeline_chassis.events.wakeups import ReplicaWakeups
from wakeline_chassis.identity.caller import Caller
from wakeline_github_publisher.store import writes
from wakeline_github_publisher.store.queries import publications

WAIT_ATTEMPTS = 3
WAIT_SECONDS = 45
# Polling finds an attempt whose wakeup was lost.
_POLL_SECONDS = 0.5
_ATTEMPTED = "attempted"


class ReceiptWaiter:
    def __init__(self, database: Database, wakeups: ReplicaWakeups) -> None:
        self._database = database
        self._wakeups = wakeups

    def notify_attempted(self, tenant: str, publication_id: str) -> None:
        self._wakeups.announce(_ATTEMPTED, tenant, publication_id)

    async def wait(self, caller: Caller, publication_id: str) -> Receipt:
        """Returns the receipt once the publication ends, awaits approval, or reaches the limit of attempts or time."""
        deadline = None
        with self._wakeups.listen(_ATTEMPTED, caller.tenant, publication_id) as attempted:
            while True:
                async with self._database.transaction(caller) as tx:
                    publication = await publications.get(tx, publication_id=publication_id)
                    deadline = deadline or tx.now.timestamp() + WAIT_SECONDS
                    due = publication.next_attempt_time
                    others = await publications.pending(tx, task_id=publication.task_id)
                    if any(publication.depends_on(other) for other in others if other.next_attempt_time is None):
                        due = None
                    if due is None or publication.attempts >= WAIT_ATTEMPTS or max(due, tx.now).timestamp() > deadline:
                        return await writes.receipt_of(tx, publication)
                await attempted.wait(_POLL_SECONDS)
