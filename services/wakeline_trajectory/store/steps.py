from collections.abc import Iterable, Sequence
from datetime import UTC

import sqlalchemy as sa

from wakeline.trajectory.v1.run_pb2 import Step
from wakeline_chassis.database.columns import among
from wakeline_chassis.database.keyset import fetch_page
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.digest import digest
from wakeline_chassis.paging import Cursor, Page
from wakeline_trajectory.store.tables import steps


async def digests(tx: Transaction, run_id: str, step_ids: Iterable[str]) -> dict[str, bytes]:
    query = sa.select(steps.c.step_id, steps.c.digest)
    rows = await tx.all(query.where(tx.in_tenant(steps, run_id=run_id), among(steps.c.step_id, step_ids)))
    return {row.step_id: row.digest for row in rows}


async def insert(tx: Transaction, run_id: str, new: Sequence[Step]) -> None:
    await tx.insert(
        steps,
        *(
            {
                "run_id": run_id,
                "step_id": step.step_id,
                "start_time": step.start_time.ToDatetime(UTC),
                "digest": digest(step),
                "step": step,
            }
            for step in new
        ),
    )


async def page(tx: Transaction, run_id: str, cursor: Cursor) -> Page[Step]:
    rows = await fetch_page(
        tx,
        steps.select().where(tx.in_tenant(steps, run_id=run_id)),
        cursor,
        order=[steps.c.start_time, steps.c.step_id],
        size=sa.func.octet_length(steps.c.step),
    )
    return rows.map(lambda row: row.step)
