"""The spans that a stored span or log refers to, and that have not arrived."""

from collections.abc import Collection, Sequence

from wakeline_chassis.database.transaction import Transaction
from wakeline_trajectory.domain.run_draft import Draft
from wakeline_trajectory.domain.trace_gaps import MissingSpan
from wakeline_trajectory.store import bulk
from wakeline_trajectory.store.tables import missing_spans


async def is_one_of(tx: Transaction, candidates: Collection[tuple[str, MissingSpan]]) -> set[tuple[str, MissingSpan]]:
    """Each is given with its run's id."""
    rows = await bulk.find(tx, missing_spans, [(run_id, *span) for run_id, span in candidates])
    return {(row.run_id, MissingSpan(row.span_id, row.is_remote)) for row in rows}


async def of(tx: Transaction, run_id: str) -> set[MissingSpan]:
    rows = await tx.all(missing_spans.select().where(tx.in_tenant(missing_spans, run_id=run_id)))
    return {MissingSpan(row.span_id, row.is_remote) for row in rows}


async def save(tx: Transaction, drafts: Sequence[Draft]) -> None:
    rows = [{"run_id": draft.run.run_id, **span._asdict()} for draft in drafts for span in draft.newly_missing]
    await bulk.insert(tx, missing_spans, rows)
    await bulk.delete(tx, missing_spans, [(draft.run.run_id, *span) for draft in drafts for span in draft.found])
