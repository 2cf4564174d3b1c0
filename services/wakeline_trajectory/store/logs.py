"""Spans' log records. A row stands for those of one span in one export, and their text is in the run's blocks."""

from collections import defaultdict
from collections.abc import Collection, Sequence

import sqlalchemy as sa

from wakeline_chassis.database.transaction import Transaction
from wakeline_trajectory.domain.run_draft import Draft
from wakeline_trajectory.domain.text_blocks import Ref
from wakeline_trajectory.store import bulk
from wakeline_trajectory.store.tables import span_logs

# OFFSET keeps it one probe of the index for each span. As a join, it may be planned as a scan of the tenant.
_OF_SPANS = sa.text("""
    SELECT found.* FROM unnest(CAST(:runs AS text[]), CAST(:ids AS text[])) AS given (run_id, span_id), LATERAL (
        SELECT run_id, span_id, digest, size, depth FROM span_logs
        WHERE tenant_id = :tenant AND run_id = given.run_id AND span_id = given.span_id ORDER BY position OFFSET 0
    ) AS found
""")


async def of_spans(tx: Transaction, keys: Collection[tuple[str, str]]) -> defaultdict[tuple[str, str], list[Ref]]:
    """By run id and span id, in the order of their arrival."""
    found = defaultdict[tuple[str, str], list[Ref]](list)
    if keys:
        runs, ids = map(list, zip(*keys, strict=True))
        for row in await tx.execute(_OF_SPANS, {"tenant": tx.tenant, "runs": runs, "ids": ids}):
            found[row.run_id, row.span_id].append(Ref(row.digest, row.size, row.depth))
    return found


async def span_ids(tx: Transaction, run_id: str) -> set[str]:
    """Of the spans that have logs."""
    query = sa.select(span_logs.c.span_id).where(tx.in_tenant(span_logs, run_id=run_id)).distinct()
    return set((await tx.execute(query)).scalars())


async def insert(tx: Transaction, drafts: Sequence[Draft]) -> None:
    rows = [
        {"run_id": logs.run_id, "span_id": logs.span_id, "position": position, **logs.ref._asdict()}
        for draft in drafts
        for position, logs in draft.logs
    ]
    await bulk.insert(tx, span_logs, rows)
