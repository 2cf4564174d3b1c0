"""Queries for a tenant's quotas across all replicas: slots for concurrent turns, and spending per UTC day."""

from datetime import UTC
from decimal import Decimal

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from wakeline_chassis.database.record_mapper import from_row
from wakeline_chassis.database.transaction import Transaction
from wakeline_runtime.store import tables
from wakeline_runtime.store.records import PENDING, Execution
from wakeline_runtime.store.tables import spending

_execution = tables.executions.c


async def has_free_slot(tx: Transaction, execution: Execution, limit: int) -> bool:
    """Returns whether the tenant is below its concurrency limit and no other turn is using the session."""
    await _lock_slots(tx)
    on_session = sa.func.count().filter(_execution.session_id == execution.session_id)
    # A child run works in its parent's slot.
    has_free_slot = sa.select((sa.func.count().filter(~_execution.is_child) < limit) & (on_session == 0))
    return bool((await tx.execute(has_free_slot.where(tx.in_tenant(tables.executions), tables.UNDER_WAY))).scalar_one())


async def count_pending(tx: Transaction, *, up_to: int) -> int:
    found = sa.select(_execution.status).where(tx.in_tenant(tables.executions, status=PENDING)).limit(up_to)
    return int((await tx.execute(sa.select(sa.func.count()).select_from(found.subquery()))).scalar_one())


async def is_any_waiting(tx: Transaction) -> bool:
    """Returns whether one of the tenant's executions waits for a slot, and not just for its session."""
    return await tx.first(_waiting_for_a_slot(tx).limit(1)) is not None


async def wake_next_waiting(tx: Transaction) -> Execution | None:
    """Clears `awaits_slot` on the oldest waiting execution whose session is free, and returns it."""
    await _lock_slots(tx)
    oldest = (
        _waiting_for_a_slot(tx)
        .order_by(_execution.create_time)
        .limit(1)
        .with_for_update(key_share=True, skip_locked=True)
        .correlate(None)
    )
    chosen = tx.in_tenant(tables.executions, execution_id=oldest.scalar_subquery())
    row = await tx.first(
        tables.executions.update().where(chosen).values(awaits_slot=False).returning(tables.executions)
    )
    return from_row(Execution, row) if row else None


def _waiting_for_a_slot(tx: Transaction) -> sa.Select[str]:
    in_use = sa.select(_execution.session_id).where(tx.in_tenant(tables.executions), tables.UNDER_WAY).correlate(None)
    waiting = sa.select(_execution.execution_id).where(tx.in_tenant(tables.executions), _execution.awaits_slot)
    return waiting.where(_execution.session_id.not_in(in_use))


async def _lock_slots(tx: Transaction) -> None:
    """Locks the tenant's slots, so that two replicas cannot both take the last one and no wakeup is lost."""
    await tx.execute(sa.select(sa.func.pg_advisory_xact_lock(sa.func.hashtextextended(f"slots {tx.tenant}", 0))))


async def spent_today(tx: Transaction) -> Decimal:
    row = await tx.first(sa.select(spending.c.cost).where(tx.in_tenant(spending, day=tx.now.astimezone(UTC).date())))
    return row.cost if row else Decimal()


async def add_spending(tx: Transaction, cost: Decimal) -> None:
    first = insert(spending).values(tenant_id=tx.tenant, day=tx.now.astimezone(UTC).date(), cost=cost)
    await tx.execute(first.on_conflict_do_update(spending.primary_key, set_={"cost": spending.c.cost + cost}))
