from typing import Any

from wakeline_chassis.database.keyset import fetch_page
from wakeline_chassis.database.records import from_row, to_row
from wakeline_chassis.database.transaction import Row, Transaction
from wakeline_chassis.paging import Cursor, Page
from wakeline_trajectory.domain.errors import RunNotFound
from wakeline_trajectory.domain.run import Header, Run
from wakeline_trajectory.domain.tally import COUNTERS, Tally
from wakeline_trajectory.store.tables import runs


async def find(tx: Transaction, run_id: str, *, lock: bool = False) -> Run | None:
    """Whoever owns it."""
    query = runs.select().where(tx.in_tenant(runs, run_id=run_id))
    row = await tx.first(query.with_for_update() if lock else query)
    return _run(row) if row else None


async def visible(tx: Transaction, run_id: str) -> Run:
    row = await tx.first(runs.select().where(tx.visible(runs, run_id=run_id)))
    if row is None:
        raise RunNotFound
    return _run(row)


async def page(tx: Transaction, cursor: Cursor) -> Page[Run]:
    query = runs.select().where(tx.visible(runs))
    return (await fetch_page(tx, query, cursor, order=[runs.c.sort_time, runs.c.run_id], descending=True)).map(_run)


async def insert_new(tx: Transaction, run: Run) -> bool:
    return await tx.insert_new(runs, {"run_id": run.run_id, "sort_time": tx.now, **_values(run)})


async def update(tx: Transaction, run: Run) -> None:
    await tx.execute(runs.update().where(tx.in_tenant(runs, run_id=run.run_id)).values(_values(run)))


def _values(run: Run) -> dict[str, Any]:
    values = {**to_row(run.header), **run.tally.counters, "step_count": run.step_count, "revision": run.revision}
    return {**values, "sort_time": run.header.start_time} if run.header.start_time else values


def _run(row: Row) -> Run:
    tally = Tally({name: getattr(row, name) for name in COUNTERS})
    return Run(row.run_id, from_row(Header, row), tally, row.step_count, row.revision)
