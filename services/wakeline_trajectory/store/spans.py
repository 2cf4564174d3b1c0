"""The steps that are spans, as a graph."""

import json
from collections.abc import Sequence
from typing import NamedTuple

import sqlalchemy as sa

from wakeline_chassis.database.transaction import Transaction
from wakeline_trajectory.domain.draft import Draft
from wakeline_trajectory.domain.spans import Outline


class StoredSpan(NamedTuple):
    run_id: str
    outline: Outline
    call_id: str


def _probe(match: str) -> str:
    # OFFSET keeps it one probe of an index for each span. As a join, it may be planned as a scan of the tenant.
    return f"""LATERAL (
        SELECT run_id, step_id, parent_id, call_id, outline FROM steps
        WHERE tenant_id = :tenant AND run_id = known.run_id AND {match} OFFSET 0
    ) AS found"""  # noqa: S608


_RELATIVES = sa.text(f"""
    WITH RECURSIVE given AS (
        SELECT * FROM unnest(
            CAST(:runs AS text[]), CAST(:ids AS text[]), CAST(:parents AS text[]), CAST(:responses AS text[])
        ) AS given (run_id, step_id, parent_id, response_id)
    ), above AS (
        SELECT found.* FROM (SELECT DISTINCT run_id, parent_id FROM given) AS known,
            {_probe("step_id = known.parent_id")}
        UNION SELECT found.* FROM above AS known, {_probe("step_id = known.parent_id")}
    ), beneath AS (
        SELECT found.* FROM given AS known, {_probe("parent_id = known.step_id")}
        UNION SELECT found.* FROM beneath AS known, {_probe("parent_id = known.step_id")}
    )
    SELECT * FROM above
    UNION SELECT * FROM beneath
    UNION SELECT found.* FROM (SELECT DISTINCT run_id, response_id FROM given WHERE response_id <> '') AS known,
        {_probe("response_id = known.response_id")}
""")  # noqa: S608
_RELINK = sa.text("""
    UPDATE steps SET call_id = link.call_id
    FROM (
        SELECT given.call_id, (
            SELECT ctid FROM steps WHERE tenant_id = :tenant AND run_id = given.run_id AND step_id = given.step_id
        ) AS place
        FROM unnest(CAST(:runs AS text[]), CAST(:ids AS text[]), CAST(:calls AS text[]))
            AS given (run_id, step_id, call_id)
    ) AS link
    WHERE steps.ctid = link.place
""")


async def relatives(tx: Transaction, of: Sequence[tuple[str, Outline]]) -> list[StoredSpan]:
    """For spans, each with its run's id: their stored ancestors and descendants, and those with their response id."""
    given = {
        "tenant": tx.tenant,
        "runs": [run_id for run_id, _ in of],
        "ids": [span.span_id for _, span in of],
        "parents": [span.parent_id for _, span in of],
        "responses": [span.response_id for _, span in of],
    }
    rows = await tx.execute(_RELATIVES, given)
    return [StoredSpan(row.run_id, Outline(*json.loads(row.outline)), row.call_id or "") for row in rows]


async def relink(tx: Transaction, drafts: Sequence[Draft]) -> None:
    links = [
        (draft.run.run_id, step_id, call_id)
        for draft in drafts
        for step_id, call_id in draft.links.items()
        if step_id not in draft.outlines
    ]
    if links:
        runs, ids, calls = map(list, zip(*links, strict=True))
        await tx.execute(_RELINK, {"tenant": tx.tenant, "runs": runs, "ids": ids, "calls": calls})
