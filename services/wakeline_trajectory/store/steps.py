"""Stores and lists the steps of runs, without their text."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import UTC
from typing import Any

import sqlalchemy as sa

from wakeline.trajectory.v1.run_pb2 import Step
from wakeline_chassis.database.keyset_pagination import fetch_page
from wakeline_chassis.database.transaction import Row, Statement, Transaction
from wakeline_chassis.paging import Cursor, Page
from wakeline_trajectory.domain.errors import StepNotFound
from wakeline_trajectory.domain.pending_changes import Draft
from wakeline_trajectory.domain.steps import PREVIEW_BYTES, PREVIEWED, NewStep, StoredStep
from wakeline_trajectory.domain.text_blocks import Ref
from wakeline_trajectory.store import bulk
from wakeline_trajectory.store.multi_run_paging import fetch_page_of_runs
from wakeline_trajectory.store.tables import INDEX_OPT_IN, steps

# The bytes that a listed step adds to its stored message and previews: sizes, flags and a span's call id.
_FRAMING_BYTES = 128
_RUN_ID_FRAMING_BYTES = 8
_REPLACE = bulk.upsert_clause(steps)
# OFFSET 0 forces one index lookup for each run. As a plain join, the query may be planned as a scan of the tenant.
_OF_RUNS = Statement("""
    SELECT given.run_id, found.step FROM unnest(CAST(:runs AS text[])) AS given (run_id),
    LATERAL (SELECT step FROM steps WHERE tenant_id = :tenant AND run_id = given.run_id OFFSET 0) AS found
""")


async def digests(tx: Transaction, keys: Collection[tuple[str, str]]) -> dict[tuple[str, str], bytes]:
    rows = await bulk.find(tx, steps, keys, "run_id", "step_id", "digest")
    return {(row.run_id, row.step_id): row.digest for row in rows}


async def texts_of(tx: Transaction, keys: Collection[tuple[str, str]]) -> dict[tuple[str, str], dict[str, Ref]]:
    rows = await bulk.find(tx, steps, keys, "run_id", "step_id", "texts")
    return {(row.run_id, row.step_id): _texts(row) for row in rows}


async def find(tx: Transaction, keys: Collection[tuple[str, str]]) -> dict[tuple[str, str], StoredStep]:
    rows = await bulk.find(tx, steps, keys, "run_id", "step_id", "step", "texts", "call_id")
    return {(row.run_id, row.step_id): _step(row) for row in rows}


async def of_runs(tx: Transaction, run_ids: Sequence[str]) -> defaultdict[str, list[Step]]:
    by_run = defaultdict[str, list[Step]](list)
    for run_id, step in await tx.fetch(_OF_RUNS, runs=run_ids):
        by_run[run_id].append(Step.FromString(step))
    return by_run


async def keys_after(tx: Transaction, last: tuple[str, str], limit: int) -> list[tuple[str, str]]:
    key = steps.c.run_id, steps.c.step_id
    query = sa.select(*key).where(tx.in_tenant(steps), sa.tuple_(*key) > last).order_by(*key).limit(limit)
    return [(row.run_id, row.step_id) for row in await tx.all(query)]


async def save(tx: Transaction, drafts: Sequence[Draft]) -> None:
    await bulk.insert(tx, steps, [_row(draft, new) for draft in drafts for new in draft.steps])
    revised = [_row(draft, new) for draft in drafts for new in draft.revised.values()]
    await bulk.insert(tx, steps, revised, _REPLACE)


async def get(tx: Transaction, run_id: str, step_id: str) -> StoredStep:
    for row in await bulk.find(tx, steps, [(run_id, step_id)]):
        return _step(row)
    raise StepNotFound


async def page(tx: Transaction, run_id: str, cursor: Cursor, *, newest_first: bool, call_id: str) -> Page[StoredStep]:
    query = steps.select().where(tx.in_tenant(steps, run_id=run_id), INDEX_OPT_IN)
    if call_id:
        query = query.where(steps.c.call_id == call_id)
    order = [steps.c.start_time, steps.c.step_id]
    rows = await fetch_page(tx, query, cursor, order=order, descending=newest_first, size=steps.c.listed_bytes)
    return rows.map(_step)


async def page_of_runs(
    tx: Transaction, run_ids: Sequence[str], visible: Collection[str], cursor: Cursor
) -> Page[tuple[str, StoredStep]]:
    """Returns a page of the visible runs' steps, each with its run's id."""
    columns = (steps.c[name] for name in ("run_id", "step_id", "start_time", "step", "texts", "call_id"))
    query, order = sa.select(*columns).where(tx.in_tenant(steps), INDEX_OPT_IN), [steps.c.start_time, steps.c.step_id]
    size = steps.c.listed_bytes + sa.func.octet_length(steps.c.run_id) + _RUN_ID_FRAMING_BYTES
    rows = await fetch_page_of_runs(tx, query, cursor, run_ids, visible, order=order, size=size)
    return rows.map(lambda row: (row.run_id, _step(row)))


def _row(draft: Draft, new: NewStep) -> dict[str, Any]:
    step_id, encoded = new.step.step_id, new.step.SerializeToString()
    previews = sum(min(new.texts[name].size, PREVIEW_BYTES) for name in PREVIEWED if name in new.texts)
    outline = draft.outlines.get(step_id)
    return {
        "run_id": draft.run.run_id,
        "step_id": step_id,
        "start_time": new.step.start_time.ToDatetime(UTC),
        "digest": new.digest,
        "step": encoded,
        "texts": bulk.as_json({name: (ref.digest.hex(), ref.size, ref.depth) for name, ref in new.texts.items()}),
        "listed_bytes": len(encoded) + previews + _FRAMING_BYTES,
        "outline": outline and bulk.as_json(outline).encode(),
        "parent_id": (outline and outline.parent_id) or None,
        "call_id": draft.links.get(step_id) or new.step.call_id or None,
    }


def _step(row: Row) -> StoredStep:
    row.step.call_id = row.call_id or row.step.call_id
    return StoredStep(row.step, _texts(row))


def _texts(row: Row) -> dict[str, Ref]:
    return {name: Ref(bytes.fromhex(digest), size, depth) for name, (digest, size, depth) in row.texts.items()}
