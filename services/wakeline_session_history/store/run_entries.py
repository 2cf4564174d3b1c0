"""The index from a run to the entries that it wrote."""

from collections.abc import Collection, Mapping
from typing import cast

import sqlalchemy as sa

from wakeline.history.v1.session_pb2 import RunEntries
from wakeline_chassis.database.columns import is_one_of
from wakeline_chassis.database.keyset_pagination import fetch_page
from wakeline_chassis.database.transaction import Statement, Transaction
from wakeline_chassis.erasure import batches
from wakeline_chassis.paging import Cursor, Page
from wakeline_session_history.domain.segment_tree import Checkpoint
from wakeline_session_history.store.bulk import arrays
from wakeline_session_history.store.tables import run_entries, sessions

# A session id and a run id.
RunInSession = tuple[str, str]

_WRITE = Statement(
    """
    INSERT INTO run_entries (tenant_id, session_id, run_id, last_checkpoint_id)
    SELECT CAST(:tenant AS text), *
    FROM unnest(CAST(:r_session AS text[]), CAST(:r_run AS text[]), CAST(:r_last AS text[]))
    ON CONFLICT (tenant_id, session_id, run_id) DO UPDATE SET last_checkpoint_id = excluded.last_checkpoint_id
    """
)


async def write(tx: Transaction, last_entries: Mapping[RunInSession, Checkpoint]) -> None:
    if rows := [{"session": session, "run": run, "last": str(last)} for (session, run), last in last_entries.items()]:
        await tx.write(_WRITE, **arrays("r", rows))


async def page(tx: Transaction, run_id: str, cursor: Cursor) -> Page[RunEntries]:
    row = run_entries.c
    session = tx.in_tenant(sessions, session_id=row.session_id)
    is_visible = sa.select(tx.visible(sessions) & sessions.c.delete_time.is_(None)).where(session).scalar_subquery()
    # OFFSET 0 keeps the order from steering the planner to the primary key, which would read the whole tenant.
    of_run = sa.select(row.session_id, row.last_checkpoint_id).where(tx.in_tenant(run_entries, run_id=run_id))
    found = of_run.where(is_visible).offset(0).subquery()
    order = [cast("sa.Column[str]", found.c.session_id)]
    return (await fetch_page(tx, found.select(), cursor, order=order)).map(lambda each: RunEntries(**each._asdict()))


async def erase_batch(tx: Transaction, session_ids: Collection[str]) -> int:
    return await batches.delete(tx, run_entries, is_one_of(run_entries.c.session_id, session_ids))
