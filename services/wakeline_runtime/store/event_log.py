"""Appends to an execution's event log, and reads it."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from wakeline.runtime.v1.execution_pb2 import ExecutionEvent
from wakeline_chassis.database.record_mapper import from_row
from wakeline_chassis.database.transaction import Transaction
from wakeline_runtime.store import tables
from wakeline_runtime.store.event_text import add_missing_flag, truncate_event, without_text
from wakeline_runtime.store.records import Execution

_PAGE = 128
_event = tables.events.c


async def add(tx: Transaction, execution: Execution, events: Sequence[ExecutionEvent], **changes: object) -> Execution:
    """Appends events and updates the execution. The update locks its row, so events commit in sequence order."""
    _, statement = add_statement(frozenset(changes))
    added = await tx.execute(statement, {"of_tenant": tx.tenant, **parameters(execution.execution_id, events, changes)})
    return from_row(Execution, added.one())


@functools.lru_cache(maxsize=256)
def add_statement(changed: frozenset[str]) -> tuple[sa.CTE, sa.Select[*tuple[Any, ...]]]:
    """Returns a CTE that updates these columns of an execution, and a statement that also appends its events."""
    row, count = tables.executions.c, sa.bindparam("added", type_=sa.Integer)
    execution = (
        tables.executions.update()
        .where(row.tenant_id == sa.bindparam("of_tenant"), row.execution_id == sa.bindparam("of_execution"))
        .values(last_sequence=row.last_sequence + count, **{name: sa.bindparam(f"new_{name}") for name in changed})
        .returning(tables.executions)
        .cte("execution")
    )
    given = (
        sa.func.unnest(*(sa.bindparam(name, type_=sa.ARRAY(sa.LargeBinary)) for name in ("outlines", "wholes")))
        .table_valued("outline", "whole", with_ordinality="number")
        .render_derived()
    )
    rows = sa.select(
        execution.c.tenant_id,
        execution.c.execution_id,
        execution.c.last_sequence - count + given.c.number,
        given.c.outline,
        sa.case((~execution.c.erased, given.c.whole)),
    ).join_from(execution, given, sa.true())
    logged = tables.events.insert().from_select(["tenant_id", "execution_id", "sequence", "outline", "whole"], rows)
    return execution, execution.select().add_cte(logged.cte("logged"))


def parameters(execution_id: str, events: Sequence[ExecutionEvent], changes: Mapping[str, object]) -> dict[str, object]:
    """Returns the bind parameters for `add_statement`, except the tenant."""
    outlines, wholes = [], []
    for event in events:
        if not event.HasField("time"):
            event.time.GetCurrentTime()
        truncate_event(event)
        outline = without_text(event)
        outlines.append(outline.SerializeToString())
        wholes.append(None if outline == event else event.SerializeToString())
    changed = {f"new_{name}": value for name, value in changes.items()}
    return {"of_execution": execution_id, "added": len(events), "outlines": outlines, "wholes": wholes, **changed}


async def after(tx: Transaction, execution: Execution, sequence: int) -> list[ExecutionEvent]:
    """Returns one page of the events that follow `sequence`."""
    of_execution = tx.in_tenant(tables.events, execution_id=execution.execution_id)
    query = sa.select(_event.sequence, _event.outline, _event.whole).where(of_execution, _event.sequence > sequence)
    found = []
    for row in await tx.all(query.order_by(_event.sequence).limit(_PAGE)):
        event = row.whole or row.outline
        event.sequence, event.erased = row.sequence, execution.erased
        add_missing_flag(event)
        found.append(event)
    return found


async def erase_text(tx: Transaction, execution: Execution) -> None:
    of_execution = tx.in_tenant(tables.events, execution_id=execution.execution_id)
    await tx.execute(tables.events.update().where(of_execution, _event.whole.is_not(None)).values(whole=None))
