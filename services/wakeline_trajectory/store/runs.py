from collections.abc import Collection, Iterable, Sequence
from dataclasses import fields
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from wakeline._usage_tally import Tally
from wakeline.trajectory.v1.service_pb2 import ListRunsRequest
from wakeline.type.v1.termination_pb2 import TERMINATION_ABANDONED, TERMINATION_UNSPECIFIED
from wakeline_chassis.database.columns import is_one_of
from wakeline_chassis.database.keyset import Period, fetch_page
from wakeline_chassis.database.records import from_row, to_row
from wakeline_chassis.database.transaction import Row, Transaction
from wakeline_chassis.paging import Cursor, Page
from wakeline_trajectory.domain.errors import RunNotFound
from wakeline_trajectory.domain.run import Cell, Header, Run
from wakeline_trajectory.domain.usage_filter import Selection
from wakeline_trajectory.store import bulk
from wakeline_trajectory.store.tables import BY_REQUEST, FILTERS, labels, run_ids, runs

_LOCK_ID = f"{bulk.replacing(run_ids, 'run_ids.{name}')} RETURNING run_id, last_owner"
_REPLACE_RUN = bulk.replacing(runs)
# Filters whose values each belong to a few runs.
_NARROW = {"session_id", "parent_run_id", "execution_id", "task_id", "pull_request"}
_PLAIN = [each.name for each in fields(Run) if each.name not in ("header", "claims", "by_model")]
# A run's figures and the framing of its fields, beside its names and labels.
_LISTED_BYTES = sum(
    (sa.func.octet_length(runs.c[name]) for name in (*FILTERS, "run_id", "name", "agent_version", "tier")),
    sa.func.octet_length(sa.cast(runs.c.labels, sa.Text)) + 768,
)


async def lock(tx: Transaction, ids: Iterable[str]) -> dict[str, str]:
    """Locks the ids, in use or not, in an order that cannot deadlock. Returns the removed ones, with their owners."""
    rows = await bulk.insert(tx, run_ids, [{"run_id": run_id} for run_id in sorted(ids)], _LOCK_ID)
    return {row.run_id: row.last_owner for row in rows if row.last_owner is not None}


async def find(tx: Transaction, ids: Iterable[str]) -> dict[str, Run]:
    """Whoever owns them."""
    return {row.run_id: _run(row) for row in await bulk.find(tx, runs, [(run_id,) for run_id in ids])}


async def visible(tx: Transaction, run_id: str) -> Run:
    run = (await find(tx, [run_id])).get(run_id)
    if run is None or not tx.caller.sees(run.header.owner):
        raise RunNotFound
    return run


async def page(tx: Transaction, request: ListRunsRequest, silent_since: datetime) -> Page[Run]:
    cursor, period = Cursor(request, tx.tenant), Period.of(request)
    equal = {name: value for name in FILTERS if (value := getattr(request, name))}
    wanted = tx.visible(runs, **equal)
    for key, value in request.labels.items():
        wanted &= runs.c.labels[key].as_string() == value
    if request.HasField("termination"):
        wanted &= _ended_as(request.termination, silent_since)
    if request.labels and not (equal.keys() & _NARROW or request.id_prefix):
        rows = await labels.newest_first(
            tx,
            runs.select(),
            wanted,
            cursor,
            labels=request.labels,
            owner=request.owner,
            period=period,
            size=_LISTED_BYTES,
        )
    else:
        query = runs.select().where(wanted, *period.conditions(runs.c.sort_time), *_best_indexes(tx, request))
        order = [runs.c.sort_time, runs.c.run_id]
        rows = await fetch_page(tx, query, cursor, order=order, descending=True, size=_LISTED_BYTES)
    return rows.map(_run)


async def family(tx: Transaction, run_id: str, limit: int) -> list[Run]:
    """A run and its descendants, as far as the caller may see them."""
    tree = sa.select(sa.cast(sa.literal(run_id), sa.Text).collate("C").label("run_id")).cte(recursive=True)
    # UNION, because parents may form a circle.
    tree = tree.union(sa.select(runs.c.run_id).where(_seen(tx), _is(runs.c.parent_run_id, tree.c.run_id)))
    return list((await find(tx, [row.run_id for row in await tx.all(sa.select(tree).limit(limit))])).values())


async def quiet_since(tx: Transaction, time: datetime, limit: int) -> list[str]:
    """By this service's clock, so that a writer's wrong one neither loses a run nor keeps it."""
    query = sa.select(runs.c.run_id).where(tx.in_tenant(runs), runs.c.create_time < time, runs.c.update_time < time)
    return [row.run_id for row in await tx.all(query.where(BY_REQUEST).order_by(runs.c.create_time).limit(limit))]


async def abandoned_cells(tx: Transaction, selection: Selection, silent_since: datetime) -> set[Cell]:
    """Those of the abandoned runs that began in the selection's period."""
    day = sa.cast(sa.func.timezone(sa.literal_column("'UTC'"), runs.c.sort_time), sa.Date)
    keys = sa.select(sa.func.json_object_keys(runs.c.by_model)).correlate(runs).scalar_subquery()
    query = sa.select(day.label("day"), *runs.c["owner", "agent_id", "model"], sa.func.array(keys).label("called"))
    first = datetime.combine(selection.first_day, datetime.min.time(), UTC)
    last = datetime.combine(selection.last_day, datetime.max.time(), UTC)
    period = runs.c.sort_time.between(first, last)
    abandoned = query.where(_seen(tx), _ended_as(TERMINATION_ABANDONED, silent_since), period, BY_REQUEST)
    rows = await tx.all(abandoned.distinct())
    return {Cell(row.day, row.owner, row.agent_id, each or row.model) for row in rows for each in ("", *row.called)}


async def ids_after(tx: Transaction, after: str, limit: int) -> list[str]:
    query = sa.select(runs.c.run_id).where(tx.in_tenant(runs), runs.c.run_id > after).order_by(runs.c.run_id)
    return list((await tx.execute(query.limit(limit))).scalars())


async def of_session(tx: Transaction, session_id: str) -> list[str]:
    query = sa.select(runs.c.run_id).where(tx.in_tenant(runs), _is(runs.c.session_id, session_id))
    return list((await tx.execute(query)).scalars())


async def save(tx: Transaction, changed: Sequence[Run]) -> None:
    await bulk.insert(tx, runs, [_row(run) for run in changed], _REPLACE_RUN)


async def save_labels(tx: Transaction, labelled: Iterable[Run]) -> None:
    rows = [
        {"run_id": run.run_id, "key": key, "value": value, "owner": run.header.owner, "sort_time": run.sort_time}
        for run in labelled
        for key, value in run.header.labels.items()
    ]
    await bulk.insert(tx, labels.table, rows, bulk.replacing(labels.table))


async def remove(tx: Transaction, removed: Collection[Run]) -> None:
    """Their ids stay, and take no more parts."""
    await bulk.delete(tx, runs, [(run.run_id,) for run in removed])
    closed = [
        {"run_id": run.run_id, "last_owner": run.header.owner, "reclaimable": not run.header.execution_id}
        for run in removed
    ]
    await bulk.insert(tx, run_ids, closed, bulk.replacing(run_ids))


async def set_last_owner(tx: Transaction, ids: Collection[str], owner: str) -> None:
    await tx.execute(
        run_ids.update().where(tx.in_tenant(run_ids), is_one_of(run_ids.c.run_id, ids)).values(last_owner=owner)
    )


async def is_reclaimable(tx: Transaction, run_id: str) -> bool:
    return any(row.reclaimable for row in await bulk.find(tx, run_ids, [(run_id,)]))


async def last_owner(tx: Transaction, run_id: str) -> str | None:
    """None unless the run was removed. If its id is in use, it cannot be removed before this transaction ends."""
    row = await tx.first(run_ids.select().where(tx.in_tenant(run_ids, run_id=run_id)).with_for_update())
    return row.last_owner if row else None


async def mark_erased(tx: Transaction, ids: Collection[str]) -> None:
    if ids:
        await bulk.plan_afresh(tx)
        await tx.execute(runs.update().where(tx.in_tenant(runs), is_one_of(runs.c.run_id, ids)).values(erased=True))


def _best_indexes(tx: Transaction, request: ListRunsRequest) -> list[sa.ColumnElement[bool] | sa.TextClause]:
    """Their conditions. Without the others', the planner cannot choose those, whatever its statistics say."""
    given = [
        name for name in FILTERS if getattr(request, name) or (name == "owner" and not tx.caller.sees_whole_tenant)
    ]
    if narrow := [_is_set(runs.c[name]) for name in given if name in _NARROW]:
        return [*narrow]
    if request.id_prefix:
        return []
    broad = [_is_set(runs.c[name]) for name in given]
    return [*broad] if broad and not request.HasField("termination") else [*broad, BY_REQUEST]


def _seen(tx: Transaction) -> sa.ColumnElement[bool]:
    return tx.in_tenant(runs) if tx.caller.sees_whole_tenant else tx.in_tenant(runs) & _is(runs.c.owner, tx.caller.user)


def _is(column: sa.ColumnElement[str], value: object) -> sa.ColumnElement[bool]:
    return (column == value) & _is_set(column)


def _is_set(column: sa.ColumnElement[str]) -> sa.ColumnElement[bool]:
    # Spelt out, because a prepared statement can use a partial index only if its text implies the index's condition.
    return column != sa.literal_column("''")


def _ended_as(termination: int, silent_since: datetime) -> sa.ColumnElement[bool]:
    if termination not in (TERMINATION_UNSPECIFIED, TERMINATION_ABANDONED):
        return runs.c.termination == termination
    silent = runs.c.update_time < silent_since
    return (runs.c.termination == TERMINATION_UNSPECIFIED) & (silent if termination else ~silent)


def _row(run: Run) -> dict[str, Any]:
    return {
        **to_row(run.header),
        **{name: getattr(run, name) for name in _PLAIN},
        "sort_time": run.sort_time,
        "labels": bulk.as_json(run.header.labels),
        "claims": None if run.claims is None else bulk.as_json(run.claims),
        "by_model": bulk.as_json(run.by_model),
    }


def _run(row: Row) -> Run:
    return Run(
        **{name: getattr(row, name) for name in _PLAIN},
        header=from_row(Header, row),
        claims=row.claims,
        by_model={model: Tally(counters) for model, counters in row.by_model.items()},
    )
