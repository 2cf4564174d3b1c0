"""Appends to an execution's event log, and reads it."""

from collections.abc import Sequence

from wakeline.runtime.v1.execution_pb2 import ExecutionEvent
from wakeline_chassis.database.transaction import Query, Statement, Transaction
from wakeline_runtime.store import tables
from wakeline_runtime.store.event_text import add_missing_flag, truncate_event, without_text
from wakeline_runtime.store.queries import executions
from wakeline_runtime.store.records import Execution

_event = tables.events.c
_INSERT = Statement(
    """
    INSERT INTO events (tenant_id, execution_id, sequence, outline, whole)
    SELECT CAST(:tenant AS text), CAST(:execution_id AS text), CAST(:after AS bigint) + number, outline, whole
    FROM unnest(CAST(:outlines AS bytea[]), CAST(:wholes AS bytea[])) WITH ORDINALITY AS given (outline, whole, number)
    """
)
_PAGE = Query(
    """
    SELECT sequence, coalesce(whole, outline) FROM events
    WHERE tenant_id = :tenant AND execution_id = :execution_id AND sequence > :after ORDER BY sequence LIMIT 128
    """
)


async def add(tx: Transaction, execution: Execution, events: Sequence[ExecutionEvent], **changes: object) -> Execution:
    """Appends events and updates the execution. The update locks its row, so events commit in sequence order."""
    last_sequence = tables.executions.c.last_sequence + len(events)
    execution = await executions.update(tx, execution, last_sequence=last_sequence, **changes)
    await insert_latest(tx, execution, events)
    return execution


async def insert_latest(tx: Transaction, execution: Execution, events: Sequence[ExecutionEvent]) -> None:
    """Stores the events that end at the execution's `last_sequence`, which the caller has raised for them."""
    outlines, wholes = [], []
    for event in events:
        if not event.HasField("time"):
            event.time.GetCurrentTime()
        truncate_event(event)
        outline = without_text(event)
        outlines.append(outline.SerializeToString())
        wholes.append(None if execution.erased or outline == event else event.SerializeToString())
    if events:
        after = execution.last_sequence - len(events)
        await tx.write(_INSERT, execution_id=execution.execution_id, after=after, outlines=outlines, wholes=wholes)


async def after(tx: Transaction, execution: Execution, sequence: int) -> list[ExecutionEvent]:
    """Returns one page of the events that follow `sequence`."""
    found = []
    for number, stored in await tx.fetch(_PAGE, execution_id=execution.execution_id, after=sequence):
        event = ExecutionEvent.FromString(stored)
        event.sequence, event.erased = number, execution.erased
        add_missing_flag(event)
        found.append(event)
    return found


async def erase_text(tx: Transaction, execution: Execution) -> None:
    of_execution = tx.in_tenant(tables.events, execution_id=execution.execution_id)
    await tx.execute(tables.events.update().where(of_execution, _event.whole.is_not(None)).values(whole=None))
