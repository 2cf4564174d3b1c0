"""Stores what a tenant spent on each of the last days, and whether that crossed its threshold."""

from collections.abc import Collection, Mapping
from datetime import date
from decimal import Decimal

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from wakeline_chassis.database.transaction import Transaction
from wakeline_trajectory.store import bulk
from wakeline_trajectory.store.tables import daily_spend

_ADD = "ON CONFLICT (tenant_id, day) DO UPDATE SET cost = daily_spend.cost + excluded.cost"
_CROSSED_TODAY = sa.text(
    "SELECT count(DISTINCT tenant_id) FROM daily_spend WHERE cross_time >= date_trunc('day', now(), 'UTC')"
)


async def add(tx: Transaction, costs: Mapping[date, int], *, keep_from: date) -> None:
    await bulk.insert(tx, daily_spend, [{"day": day, "cost": cost} for day, cost in costs.items()], _ADD)
    await tx.execute(daily_spend.delete().where(tx.in_tenant(daily_spend), daily_spend.c.day < keep_from))


async def mark_crossed(tx: Transaction, days: Collection[date], threshold: int) -> dict[date, int]:
    """Marks those of these days that reach the threshold and were not marked before. Returns their costs."""
    reached = daily_spend.c.day.in_(days), daily_spend.c.cost >= Decimal(threshold), daily_spend.c.cross_time.is_(None)
    mark = daily_spend.update().where(tx.in_tenant(daily_spend), *reached).values(cross_time=tx.now)
    return {row.day: int(row.cost) for row in await tx.all(mark.returning(daily_spend.c.day, daily_spend.c.cost))}


async def tenants_that_crossed_today(connection: AsyncConnection) -> int:
    return int((await connection.execute(_CROSSED_TODAY)).scalar_one())
