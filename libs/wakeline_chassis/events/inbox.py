"""Deduplicates incoming events by id, runs their handlers, and parks the events that fail for later replay."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Mapping
from datetime import timedelta
from typing import Any, NoReturn

import sqlalchemy as sa
from google.protobuf.message import DecodeError, Message

from wakeline_chassis.database import erasure_tombstones
from wakeline_chassis.database.database import Database
from wakeline_chassis.database.engine import DatabaseUnavailable
from wakeline_chassis.database.tables import inbox, parked_events
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.errors import FailedPrecondition, NotFound
from wakeline_chassis.events.envelope import UNATTRIBUTED, Envelope
from wakeline_chassis.events.stored_event_edits import owner_of
from wakeline_chassis.identity.caller import Caller, service_caller
from wakeline_chassis.proto_validation import validate

Handlers = Mapping[type[Message], Callable[[Transaction, Any], Awaitable[object]]]
# Before an event is parked, its redactor removes any text that has been deleted since the event was sent.
Redactors = Handlers

# How long a redelivered event is recognized by its id.
DEDUPLICATION_WINDOW = timedelta(days=7)
_PRUNE_EVERY_SECONDS = 60


class EventUnreadable(FailedPrecondition):
    reason = "EVENT_UNREADABLE"
    message = "The event names no tenant, has a type that this service does not act on, or does not parse."


class ParkedEventNotFound(NotFound):
    reason = "PARKED_EVENT_NOT_FOUND"
    message = "No such parked event."


class Inbox:
    def __init__(self, database: Database, handlers: Handlers, redactors: Redactors | None = None) -> None:
        self._redactors = redactors or {}
        self._database = database
        self._handlers = {event.DESCRIPTOR.full_name: (event, handle) for event, handle in handlers.items()}

    @property
    def event_types(self) -> list[str]:
        return list(self._handlers)

    async def handle(self, envelope: Envelope) -> bool:
        """Runs the event's handler. Returns False, without running it, for a duplicate or an erased owner's event.

        The event's id is recorded in the handler's transaction, so both commit or neither does.
        """
        event = self._decode(envelope)
        if event is None or envelope.tenant == UNATTRIBUTED:
            raise EventUnreadable
        validate(event)
        _, handler = self._handlers[envelope.type]
        async with self._database.transaction(service_caller(envelope.tenant), during_erasure=True) as tx:
            if await erasure_tombstones.covers(tx, owner_of(event), envelope.time):
                return False
            is_new = await tx.insert_new(inbox, {"event_id": envelope.event_id, "receive_time": tx.now})
            if is_new:
                await handler(tx, event)
        return is_new

    async def park(self, envelope: Envelope, reason: str) -> None:
        event, payload = self._decode(envelope), envelope.payload
        async with self._database.transaction(service_caller(envelope.tenant), during_erasure=True) as tx:
            if await erasure_tombstones.covers(tx, owner_of(event), envelope.time):
                return
            if event is not None and (redact := self._redactors.get(type(event))):
                await redact(tx, event)
                payload = event.SerializeToString()
            row = {"event_id": envelope.event_id, "type": envelope.type, "payload": payload}
            await tx.insert_new(parked_events, {**row, "reason": reason, "park_time": tx.now})

    async def replay(self, caller: Caller, event_id: str) -> None:
        async with self._database.transaction(caller) as tx:
            parked = tx.in_tenant(parked_events, event_id=event_id)
            row = await tx.first(parked_events.select().where(parked))
            if row is None:
                if await tx.first(inbox.select().where(tx.in_tenant(inbox, event_id=event_id))):
                    return
                raise ParkedEventNotFound
        await self.handle(Envelope(caller.tenant, event_id, row.type, row.payload))
        async with self._database.transaction(caller) as tx:
            await tx.execute(parked_events.delete().where(parked))

    def _decode(self, envelope: Envelope) -> Message | None:
        try:
            return self._handlers[envelope.type][0].FromString(envelope.payload)
        except (KeyError, DecodeError):
            return None

    async def prune_old_ids(self) -> NoReturn:
        while True:
            await asyncio.sleep(_PRUNE_EVERY_SECONDS)
            is_old = inbox.c.receive_time < sa.func.now() - DEDUPLICATION_WINDOW
            old_ids = sa.select(*inbox.primary_key).where(is_old).limit(200_000)
            with contextlib.suppress(DatabaseUnavailable):
                async with self._database.across_tenants() as connection:
                    await connection.execute(inbox.delete().where(sa.tuple_(*inbox.primary_key).in_(old_ids)))
