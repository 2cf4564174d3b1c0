"""Finds, lists, locks and deletes executions and their records."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import sqlalchemy as sa

from wakeline_chassis.database.columns import is_one_of
from wakeline_chassis.database.keyset_pagination import fetch_page
from wakeline_chassis.database.record_mapper import Records, from_row
from wakeline_chassis.database.tables import work
from wakeline_chassis.database.transaction import Query, Transaction
from wakeline_chassis.erasure import batches
from wakeline_chassis.paging import Cursor, Page
from wakeline_runtime.errors import ExecutionNotFound, ModelRequestNotFound, PermissionNotFound
from wakeline_runtime.store import tables
from wakeline_runtime.store.records import COMPLETED, MAX_TURNS, Execution, Permission, RequestSnapshot, Run

executions = Records(tables.executions, Execution, ExecutionNotFound)
runs = Records(tables.runs, Run)
snapshots = Records(tables.recipes, RequestSnapshot, ModelRequestNotFound)
permissions = Records(tables.permissions, Permission, PermissionNotFound)


_execution, _run = tables.executions.c, tables.runs.c
_OF_EXECUTIONS = [t for t in batches.children_first(tables.metadata) if "execution_id" in t.c or "run_id" in t.c]
# Estimates a listed execution's size: a fixed part for its ids, URL and latest runs, plus its variable columns.
_LISTED_BYTES = 4096 + sum(
    sa.func.coalesce(sa.func.octet_length(varying, type_=sa.Integer), 0)
    for varying in (_execution.settings, _execution.last_answer, _execution.error)
)
_PROGRESS = Query(
    """
    SELECT execution_id, last_sequence, commands, end_time FROM executions
    WHERE tenant_id = :tenant AND execution_id = ANY(CAST(:ids AS text[]))
    """
)


async def newest_first(tx: Transaction, cursor: Cursor, **filters: object) -> Page[Execution]:
    """Returns a page of executions. Those of replays are left out, unless they are asked for by an id."""
    query = executions.select(tx, **{name: value for name, value in filters.items() if value})
    if not (filters.get("session_id") or cursor.id_prefix):
        query = query.where(_execution.replay_id == "")
    order, size = [_execution.create_time, _execution.execution_id], sa.cast(_LISTED_BYTES, sa.Integer)
    rows = await fetch_page(tx, query, cursor, order=order, descending=True, size=size)
    return rows.map(lambda row: from_row(Execution, row))


async def run_ids(tx: Transaction, of: Iterable[Execution], *, latest: int = MAX_TURNS) -> dict[str, list[str]]:
    """Returns the latest run ids of each execution, oldest first."""
    query = (
        sa.select(_run.execution_id, _run.run_id)
        .join_from(tables.executions, tables.runs)
        .where(tx.in_tenant(tables.executions), is_one_of(_execution.execution_id, (each.execution_id for each in of)))
        .where(_run.number > _execution.turns - latest)
        .order_by(_run.number)
    )
    found = defaultdict(list)
    for row in await tx.all(query):
        found[row.execution_id].append(row.run_id)
    return found


async def last_sequences(tx: Transaction, execution_ids: Sequence[str]) -> dict[str, int]:
    return {row["execution_id"]: row["last_sequence"] for row in await tx.fetch(_PROGRESS, ids=execution_ids)}


async def command_counts(tx: Transaction, execution_ids: Sequence[str]) -> dict[str, int]:
    return {row["execution_id"]: row["commands"] for row in await tx.fetch(_PROGRESS, ids=execution_ids)}


async def unended(tx: Transaction, execution_ids: Sequence[str]) -> set[str]:
    return {row["execution_id"] for row in await tx.fetch(_PROGRESS, ids=execution_ids) if not row["end_time"]}


async def lock_of_session(tx: Transaction, session_id: str, owner: str) -> list[Execution]:
    return await _lock(tx, executions.select(tx, session_id=session_id, owner=owner))


async def lock_of_request(tx: Transaction, task_id: str, request_id: str) -> list[Execution]:
    return await _lock(tx, executions.select(tx, task_id=task_id).where(_serves_request(request_id)))


async def is_request_erased(tx: Transaction, task_id: str, request_id: str, owner: str) -> bool:
    erased = executions.select(tx, task_id=task_id, owner=owner, erased=True).where(_serves_request(request_id))
    return await tx.first(erased.limit(1)) is not None


async def last_completed(tx: Transaction, task_id: str, owner: str, profile: str) -> Execution | None:
    """Returns the task's latest completed execution that the publisher requested and that is not erased."""
    same = executions.select(tx, task_id=task_id, owner=owner, profile=profile, status=COMPLETED, erased=False)
    latest = same.where(_execution.request_id.is_not(None)).order_by(_execution.create_time.desc()).limit(1)
    return next(iter(await executions.all(tx, latest)), None)


async def successor_id(tx: Transaction, execution: Execution) -> str:
    """Returns the id of the next execution that was launched on the same session, or an empty string."""
    later = executions.select(tx, session_id=execution.session_id).where(_execution.create_time > execution.create_time)
    row = await tx.first(later.with_only_columns(_execution.execution_id).order_by(_execution.create_time).limit(1))
    return row.execution_id if row else ""


async def lock_unended_of_owner(tx: Transaction, owner: str, *, limit: int) -> list[Execution]:
    return await _lock(tx, executions.select(tx, owner=owner).where(_execution.end_time.is_(None)).limit(limit))


async def delete_owned_by(tx: Transaction, owner: str, *, limit: int) -> int:
    """Deletes a batch of the rows of a user's executions. Returns 0 when none are left."""
    owned = executions.select(tx, owner=owner).with_only_columns(_execution.execution_id).limit(limit)
    return await delete_batch(tx, list((await tx.execute(owned)).scalars()))


async def delete_batch(tx: Transaction, ids: Sequence[str]) -> int:
    """Deletes a batch of the rows of these executions, children first. Returns 0 when none are left."""
    owned_runs = sa.select(_run.run_id).where(tx.in_tenant(tables.runs), is_one_of(_run.execution_id, ids))

    def owned_rows(table: sa.Table) -> batches.Condition:
        if table is work:
            return is_one_of(work.c.subject, ids)
        return is_one_of(table.c.execution_id, ids) if "execution_id" in table.c else table.c.run_id.in_(owned_runs)

    return await batches.delete_in_order(tx, [work, *_OF_EXECUTIONS], owned_rows) if ids else 0


async def _lock(tx: Transaction, query: sa.Select[*tuple[Any, ...]]) -> list[Execution]:
    return await executions.all(tx, query.order_by(_execution.execution_id).with_for_update(key_share=True))


def _serves_request(request_id: str) -> sa.ColumnElement[bool]:
    """Matches the executions that one `TaskRequested` event started, and those that a caller launched on the task."""
    return sa.or_(_execution.request_id == request_id, _execution.request_id.is_(None))
