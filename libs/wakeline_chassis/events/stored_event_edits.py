"""Searches, edits and deletes the events stored in the outbox and parked-events tables, for erasure and retention."""

from collections.abc import AsyncIterator
from datetime import datetime
from typing import Any, TypeVar

import sqlalchemy as sa
from google.protobuf import descriptor_pool, message_factory
from google.protobuf.message import DecodeError, Message
from google.protobuf.wrappers_pb2 import StringValue

from wakeline_chassis.database.columns import is_one_of
from wakeline_chassis.database.tables import outbox, parked_events
from wakeline_chassis.database.transaction import Row, Transaction

M = TypeVar("M", bound=Message)

_PAGE = 100


def owner_of(event: Any) -> str:
    """Returns the user who owns an event. Every event with a user's text names one, for erasures to find."""
    return str(getattr(getattr(event, "run", event), "owner", ""))


async def erase_owner(tx: Transaction, table: sa.Table, user: str) -> int:
    """Deletes one batch of a user's events. An unparsable event counts as theirs if it contains their name."""
    theirs = []
    async for row in _containing(tx, table, user):
        event = _decoded(row.type, row.payload)
        if event is None or owner_of(event) == user:
            theirs.append(row.event_id)
        if len(theirs) == _PAGE:
            break
    if theirs:
        await tx.execute(table.delete().where(tx.in_tenant(table), is_one_of(table.c.event_id, theirs)))
    return len(theirs)


async def in_outbox(tx: Transaction, *, owner: str) -> bool:
    """Says whether the outbox still holds an unpublished event of this owner."""
    async for row in _containing(tx, outbox, owner):
        if owner_of(_decoded(row.type, row.payload)) == owner:
            return True
    return False


async def is_type_in_outbox(tx: Transaction, event_type: type[Message]) -> bool:
    unsent = tx.in_tenant(outbox, type=event_type.DESCRIPTOR.full_name)
    return await tx.first(sa.select(outbox.c.event_id).where(unsent).limit(1)) is not None


async def find_parked(tx: Transaction, event_type: type[M], *, containing: str) -> AsyncIterator[tuple[str, M]]:
    """Yields the id and message of each parked event of this type that has the given string in some field."""
    async for row in _containing(tx, parked_events, containing):
        if isinstance(event := _decoded(row.type, row.payload), event_type):
            yield row.event_id, event


async def replace_parked(tx: Transaction, event_id: str, event: Message | None) -> None:
    change = (
        parked_events.delete() if event is None else parked_events.update().values(payload=event.SerializeToString())
    )
    await tx.execute(change.where(tx.in_tenant(parked_events, event_id=event_id)))


async def delete_parked(tx: Transaction, event_type: type[Message], *, before: datetime) -> None:
    of_type = tx.in_tenant(parked_events, type=event_type.DESCRIPTOR.full_name)
    await tx.execute(parked_events.delete().where(of_type, parked_events.c.park_time < before))


async def _containing(tx: Transaction, table: sa.Table, value: str) -> AsyncIterator[Row]:
    # A string is encoded after its length, whatever its field's number.
    encoded = sa.literal(StringValue(value=value).SerializeToString()[1:], sa.LargeBinary)
    query = (
        sa.select(table.c.event_id, table.c.type, table.c.payload)
        .where(tx.in_tenant(table), sa.func.pg_catalog.position(table.c.payload, encoded) > 0)
        .order_by(table.c.event_id)
        .limit(_PAGE)
    )
    after = ""
    while rows := await tx.all(query.where(table.c.event_id > after)):
        after = rows[-1].event_id
        for row in rows:
            yield row


def _decoded(type_name: str, payload: bytes) -> Message | None:
    try:
        descriptor = descriptor_pool.Default().FindMessageTypeByName(type_name)
        return message_factory.GetMessageClass(descriptor).FromString(payload)
    except (KeyError, DecodeError):
        return None
