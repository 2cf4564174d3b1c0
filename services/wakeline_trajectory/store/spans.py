"""Stores and queries the structure of traces: links between spans, missing spans, and each span's log records."""

# Only this file's own fragments are formatted into its statements.
# ruff: noqa: S608

import json
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from wakeline_chassis.database.transaction import Row, Transaction
from wakeline_trajectory.domain.pending_changes import Draft
from wakeline_trajectory.domain.spans import Outline
from wakeline_trajectory.domain.text_blocks import Ref
from wakeline_trajectory.domain.trace_gaps import MissingSpan
from wakeline_trajectory.store import bulk
from wakeline_trajectory.store.tables import missing_spans, span_links, span_logs, steps


class StoredSpan(NamedTuple):
    run_id: str
    outline: Outline
    call_id: str


# OFFSET 0 forces one index lookup for each key. As a plain join, the query may be planned as a scan of the tenant.
def _span(step_id: str) -> str:
    return f"""LATERAL (
        SELECT run_id, step_id, parent_id, call_id, outline FROM steps
        WHERE tenant_id = :tenant AND run_id = known.run_id AND step_id = {step_id} OFFSET 0
    ) AS found"""


def _linked_to(target: str) -> str:
    return f"""LATERAL (
        SELECT step_id FROM span_links
        WHERE tenant_id = :tenant AND run_id = known.run_id AND target = {target} OFFSET 0
    ) AS link, {_span("link.step_id")}"""


_RELATIVES = sa.text(f"""
    WITH RECURSIVE given AS (
        SELECT * FROM unnest(
            CAST(:runs AS text[]), CAST(:ids AS text[]), CAST(:parents AS text[]), CAST(:responses AS text[])
        ) AS given (run_id, step_id, parent_id, response_id)
    ), above AS (
        SELECT found.* FROM (SELECT DISTINCT run_id, parent_id FROM given) AS known,
            {_span("known.parent_id")}
        UNION SELECT found.* FROM above AS known, {_span("known.parent_id")}
    ), beneath AS (
        SELECT found.* FROM given AS known, {_linked_to("known.step_id")}
        UNION SELECT found.* FROM beneath AS known, {_linked_to("known.step_id")}
    )
    SELECT * FROM above
    UNION SELECT * FROM beneath
    UNION SELECT found.* FROM (SELECT DISTINCT run_id, response_id FROM given WHERE response_id <> '') AS known,
        {_linked_to("known.response_id")}
""")
_WITH_ANCESTORS = sa.text(f"""
    WITH RECURSIVE above AS (
        SELECT found.* FROM (SELECT CAST(:run AS text), unnest(CAST(:ids AS text[]))) AS known (run_id, step_id),
            {_span("known.step_id")}
        UNION SELECT found.* FROM above AS known, {_span("known.parent_id")}
    )
    SELECT * FROM above
""")
_LOGS = sa.text("""
    SELECT found.* FROM unnest(CAST(:runs AS text[]), CAST(:ids AS text[])) AS given (run_id, span_id), LATERAL (
        SELECT run_id, span_id, digest, size, depth FROM span_logs
        WHERE tenant_id = :tenant AND run_id = given.run_id AND span_id = given.span_id ORDER BY position OFFSET 0
    ) AS found
""")
_RELINK = sa.text("""
    UPDATE steps SET call_id = link.call_id
    FROM (
        SELECT given.call_id, (
            SELECT ctid FROM steps WHERE tenant_id = :tenant AND run_id = given.run_id AND step_id = given.step_id
        ) AS place
        FROM unnest(CAST(:runs AS text[]), CAST(:ids AS text[]), CAST(:calls AS text[]))
            AS given (run_id, step_id, call_id)
    ) AS link
    WHERE steps.ctid = link.place AND tenant_id = :tenant AND run_id = ANY(:runs) AND step_id = ANY(:ids)
""")


async def find(tx: Transaction, keys: Collection[tuple[str, str]]) -> list[StoredSpan]:
    """Returns the stored spans with these (run id, span id) keys."""
    return [_stored(row) for row in await bulk.find(tx, steps, keys, "run_id", "outline", "call_id")]


async def of_run(tx: Transaction, run_id: str) -> dict[str, StoredSpan]:
    query = sa.select(*steps.c["run_id", "step_id", "outline", "call_id"]).where(tx.in_tenant(steps, run_id=run_id))
    return {row.step_id: _stored(row) for row in await tx.all(query)}


async def with_ancestors(tx: Transaction, run_id: str, ids: Sequence[str]) -> dict[str, Outline]:
    rows = await tx.execute(_WITH_ANCESTORS, {"tenant": tx.tenant, "run": run_id, "ids": ids})
    return {row.step_id: _stored(row).outline for row in rows}


async def relatives(tx: Transaction, of: Sequence[tuple[str, Outline]]) -> list[StoredSpan]:
    """Returns the stored ancestors and descendants of these spans, and any span that shares a response id with one."""
    given = {
        "tenant": tx.tenant,
        "runs": [run_id for run_id, _ in of],
        "ids": [span.span_id for _, span in of],
        "parents": [span.parent_id for _, span in of],
        "responses": [span.response_id for _, span in of],
    }
    return [_stored(row) for row in await tx.execute(_RELATIVES, given)]


async def link(tx: Transaction, drafts: Sequence[Draft]) -> None:
    """Indexes new spans by parent and response id, and points stored spans at the calls that they now describe."""
    rows = [
        {"run_id": draft.run.run_id, "target": target, "step_id": span.span_id}
        for draft in drafts
        for span in draft.outlines.values()
        for target in (span.parent_id, span.response_id)
        if target
    ]
    await bulk.insert(tx, span_links, rows, "ON CONFLICT DO NOTHING" if any(each.revised for each in drafts) else "")
    links = [
        (draft.run.run_id, step_id, call_id)
        for draft in drafts
        for step_id, call_id in draft.links.items()
        if step_id not in draft.outlines
    ]
    if links:
        runs, ids, calls = map(list, zip(*links, strict=True))
        await tx.execute(_RELINK, {"tenant": tx.tenant, "runs": runs, "ids": ids, "calls": calls})


def _stored(row: Row) -> StoredSpan:
    return StoredSpan(row.run_id, Outline(*json.loads(row.outline)), row.call_id or "")


async def find_missing(
    tx: Transaction, candidates: Collection[tuple[str, MissingSpan]]
) -> set[tuple[str, MissingSpan]]:
    """Returns those of the (run id, span) pairs that are recorded as missing."""
    rows = await bulk.find(tx, missing_spans, [(run_id, *span) for run_id, span in candidates])
    return {(row.run_id, MissingSpan(row.span_id, row.is_remote)) for row in rows}


async def missing_from(tx: Transaction, run_id: str) -> set[MissingSpan]:
    rows = await tx.all(missing_spans.select().where(tx.in_tenant(missing_spans, run_id=run_id)))
    return {MissingSpan(row.span_id, row.is_remote) for row in rows}


async def save_missing(tx: Transaction, drafts: Sequence[Draft]) -> None:
    rows = [{"run_id": draft.run.run_id, **span._asdict()} for draft in drafts for span in draft.newly_missing]
    await bulk.insert(tx, missing_spans, rows)
    await bulk.delete(tx, missing_spans, [(draft.run.run_id, *span) for draft in drafts for span in draft.found])


async def logs_of(tx: Transaction, keys: Collection[tuple[str, str]]) -> defaultdict[tuple[str, str], list[Ref]]:
    """Returns references to each span's log exports in arrival order, by run id and span id."""
    found = defaultdict[tuple[str, str], list[Ref]](list)
    if keys:
        runs, ids = map(list, zip(*keys, strict=True))
        for row in await tx.execute(_LOGS, {"tenant": tx.tenant, "runs": runs, "ids": ids}):
            found[row.run_id, row.span_id].append(Ref(row.digest, row.size, row.depth))
    return found


async def ids_with_logs(tx: Transaction, run_id: str) -> set[str]:
    query = sa.select(span_logs.c.span_id).where(tx.in_tenant(span_logs, run_id=run_id)).distinct()
    return set((await tx.execute(query)).scalars())


async def insert_logs(tx: Transaction, drafts: Sequence[Draft]) -> None:
    rows = [
        {"run_id": logs.run_id, "span_id": logs.span_id, "position": position, **logs.ref._asdict()}
        for draft in drafts
        for position, logs in draft.logs
    ]
    await bulk.insert(tx, span_logs, rows)
