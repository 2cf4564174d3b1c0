"""The events that this service acts on."""

from wakeline.publisher.v1.events_pb2 import PublicationSettled
from wakeline.runtime.v1.events_pb2 import RunRecorded
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.events.inbox import Handlers
from wakeline_trajectory.store import receipts
from wakeline_trajectory.usecases.record import record


async def _run_recorded(tx: Transaction, event: RunRecorded) -> None:
    await record(tx, event.run)


async def _publication_settled(tx: Transaction, event: PublicationSettled) -> None:
    await receipts.add(tx, event.run_id, event.owner, event.receipt)


HANDLERS: Handlers = {RunRecorded: _run_recorded, PublicationSettled: _publication_settled}
