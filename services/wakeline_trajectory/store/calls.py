from collections.abc import Iterable
from decimal import Decimal
from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from wakeline.trajectory.v1.observation_pb2 import ModelCall
from wakeline_chassis.database.columns import among
from wakeline_chassis.database.keyset import fetch_page
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.paging import Cursor, Page
from wakeline_trajectory.store.tables import calls


class PricedCall(NamedTuple):
    call: ModelCall
    cost: Decimal | None


async def find(tx: Transaction, run_id: str, call_ids: Iterable[str]) -> dict[str, PricedCall]:
    rows = await tx.all(calls.select().where(tx.in_tenant(calls, run_id=run_id), among(calls.c.call_id, call_ids)))
    return {row.call_id: PricedCall(row.call, row.cost) for row in rows}


async def save(tx: Transaction, run_id: str, changed: Iterable[PricedCall]) -> None:
    rows = [
        {"tenant_id": tx.tenant, "run_id": run_id, "call_id": call.call_id, "call": call, "cost": cost}
        for call, cost in changed
    ]
    if rows:
        new = insert(calls)
        replacing = {"call": new.excluded.call, "cost": new.excluded.cost}
        await tx.execute(new.on_conflict_do_update(index_elements=calls.primary_key.columns, set_=replacing), rows)


async def page(tx: Transaction, run_id: str, cursor: Cursor) -> Page[ModelCall]:
    query = calls.select().where(tx.in_tenant(calls, run_id=run_id))
    rows = await fetch_page(tx, query, cursor, order=[calls.c.call_id], size=sa.func.octet_length(calls.c.call))
    return rows.map(lambda row: row.call)
