"""Stores, locks, finds and deletes the rows of runs."""

from collections.abc import AsyncIterator, Collection, Iterable, Mapping, Sequence
from dataclasses import fields
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from wakeline._usage_tally import Tally
from wakeline_chassis.database.columns import is_one_of
from wakeline_chassis.database.record_mapper import from_row, to_row
from wakeline_chassis.database.transaction import Row, Transaction
from wakeline_trajectory.domain.errors import RunNotFound
from wakeline_trajectory.domain.run import MAX_SUBRUNS, Header, Run
from wakeline_trajectory.store import bulk
from wakeline_trajectory.store.tables import FILTERS, INDEX_OPT_IN, REPLAY_FIELDS, labels, run_ids, runs

_LOCK_ID = f"{bulk.upsert_clause(run_ids, 'run_ids.{name}')} RETURNING run_id, last_owner"
_REPLACE_RUN = bulk.upsert_clause(runs)
# Subruns' ids extend their ancestors' with a dot, so they are one range of the primary key. A slash follows the dot.
_WITH_SUBRUNS = sa.text("""
    SELECT given.run_id FROM unnest(CAST(:ids AS text[])) AS given (run_id), LATERAL (
        SELECT FROM runs
        WHERE tenant_id = :tenant AND runs.run_id > given.run_id || '.' AND runs.run_id < given.run_id || '/'
            AND root_run_id <> ''
        ORDER BY runs.run_id LIMIT 1
    ) AS found
""")
_REPLAYS = sa.text("""
    SELECT found.run_id FROM unnest(CAST(:ids AS text[])) AS given (run_id), LATERAL (
        SELECT run_id FROM labels
        WHERE tenant_id = :tenant AND key = :key AND value = given.run_id AND sort_time > '-infinity' OFFSET 0
    ) AS found
""")
_PLAIN = [each.name for each in fields(Run) if each.name not in ("header", "claims", "by_model", "by_tool")]
# The size of a listed run: its names and labels, plus an allowance for its figures and protobuf framing.
LISTED_BYTES = sum(
    (
        sa.func.octet_length(runs.c[name])
        for name in (*FILTERS, *REPLAY_FIELDS, "run_id", "root_run_id", "name", "agent_version", "tier")
    ),
    sa.func.octet_length(sa.cast(runs.c.labels, sa.Text)) + 768,
)


async def lock(tx: Transaction, ids: Iterable[str]) -> dict[str, str]:
    """Locks run ids, used or not, in sorted order to avoid deadlock. Returns the last owner of each deleted run."""
    rows = await bulk.insert(tx, run_ids, [{"run_id": run_id} for run_id in sorted(ids)], _LOCK_ID)
    return {row.run_id: row.last_owner for row in rows if row.last_owner is not None}


async def lock_with_root(tx: Transaction, run_id: str) -> Run | None:
    """Locks a run and its root, whose lock orders all changes to its subruns. Returns the run as it is then."""
    await lock(tx, {run_id, *(run.root_id for run in (await find(tx, [run_id])).values())})
    return (await find(tx, [run_id])).get(run_id)


async def find(tx: Transaction, ids: Iterable[str]) -> dict[str, Run]:
    """Returns the runs with these ids, without checking that the caller may see them."""
    return {row.run_id: run_of(row) for row in await bulk.find(tx, runs, [(run_id,) for run_id in ids])}


async def get_visible(tx: Transaction, run_id: str) -> Run:
    run = (await find_visible(tx, [run_id])).get(run_id)
    if run is None:
        raise RunNotFound
    return run


async def find_visible(tx: Transaction, ids: Iterable[str]) -> dict[str, Run]:
    return {run_id: run for run_id, run in (await find(tx, ids)).items() if tx.caller.sees(run.header.owner)}


async def lock_visible(tx: Transaction, run_id: str) -> Run:
    """Returns a run that the caller may see, and keeps others from changing or deleting it until the commit."""
    row = await tx.first(runs.select().where(tx.visible(runs, run_id=run_id)).with_for_update(key_share=True))
    if row is None:
        raise RunNotFound
    return run_of(row)


async def with_descendants(tx: Transaction, run_id: str, limit: int) -> list[Run]:
    """Returns a run and those of its descendants that the caller may see."""
    tree = sa.select(sa.cast(sa.literal(run_id), sa.Text).collate("C").label("run_id")).cte(recursive=True)
    # UNION removes duplicates, which ends the recursion if parents form a cycle.
    tree = tree.union(sa.select(runs.c.run_id).where(_is_visible(tx), _is(runs.c.parent_run_id, tree.c.run_id)))
    return list((await find(tx, [row.run_id for row in await tx.all(sa.select(tree).limit(limit))])).values())


async def subruns(tx: Transaction, run: Run) -> list[Run]:
    """Returns a run's subruns at every depth, up to one more than `MAX_SUBRUNS`."""
    return list(filter(run.includes, await below(tx, run.run_id, run.root_id)))


async def below(tx: Transaction, run_id: str, root_id: str) -> list[Run]:
    """Returns the runs that claim to be subruns of a run, which need not exist."""
    extends_id = (runs.c.run_id > f"{run_id}.") & (runs.c.run_id < f"{run_id}/")
    query = runs.select().where(tx.in_tenant(runs, root_run_id=root_id), extends_id).order_by(runs.c.run_id)
    return list(map(run_of, await tx.all(query.limit(MAX_SUBRUNS + 1))))


async def with_subruns(tx: Transaction, candidates: Iterable[Run]) -> AsyncIterator[tuple[Run, list[Run]]]:
    """Yields the runs that have subruns, each with them. It takes one query to find that none has any."""
    by_id = {run.run_id: run for run in candidates if run.claims is None}
    if by_id:
        for row in (await tx.execute(_WITH_SUBRUNS, {"tenant": tx.tenant, "ids": list(by_id)})).all():
            yield by_id[row.run_id], await subruns(tx, by_id[row.run_id])


async def ids_unchanged_since(tx: Transaction, time: datetime, limit: int, *also: sa.ColumnElement[bool]) -> list[str]:
    """Returns the ids of runs unchanged since `time`, by the service's clock because a writer's may be wrong."""
    query = sa.select(runs.c.run_id).where(tx.in_tenant(runs), runs.c.create_time < time, runs.c.update_time < time)
    return [
        row.run_id for row in await tx.all(query.where(INDEX_OPT_IN, *also).order_by(runs.c.create_time).limit(limit))
    ]


async def ids_after(tx: Transaction, after: str, limit: int) -> list[str]:
    query = sa.select(runs.c.run_id).where(tx.in_tenant(runs), runs.c.run_id > after).order_by(runs.c.run_id)
    return list((await tx.execute(query.limit(limit))).scalars())


async def ids_of_owner(tx: Transaction, owner: str, limit: int) -> list[str]:
    query = sa.select(runs.c.run_id).where(tx.in_tenant(runs, owner=owner)).limit(limit)
    return list((await tx.execute(query)).scalars())


async def removed_ids_of_owner(tx: Transaction, owner: str, limit: int) -> list[str]:
    query = sa.select(run_ids.c.run_id).where(tx.in_tenant(run_ids, last_owner=owner)).limit(limit)
    return list((await tx.execute(query)).scalars())


async def of_session(tx: Transaction, session_id: str) -> list[str]:
    query = sa.select(runs.c.run_id).where(tx.in_tenant(runs), _is(runs.c.session_id, session_id))
    return list((await tx.execute(query)).scalars())


async def replays_of(tx: Transaction, ids: Collection[str]) -> set[str]:
    """Returns the ids of the runs that repeat these. A removed one is among them until its rows are purged."""
    (key,) = as_labels({"source_run_id": "any"})
    rows = await tx.execute(_REPLAYS, {"tenant": tx.tenant, "key": key, "ids": list(ids)}) if ids else ()
    return {row.run_id for row in rows}


async def save(tx: Transaction, changed: Sequence[Run]) -> None:
    await bulk.insert(tx, runs, [_row(run) for run in changed], _REPLACE_RUN)


async def save_labels(tx: Transaction, labelled: Iterable[Run]) -> None:
    rows = [
        {"run_id": run.run_id, "key": key, "value": value, "owner": run.header.owner, "sort_time": run.sort_time}
        for run in labelled
        for key, value in indexed_labels(run).items()
    ]
    await bulk.insert(tx, labels.table, rows, bulk.upsert_clause(labels.table))


def indexed_labels(run: Run) -> dict[str, str]:
    """Returns the keys and values of a run's rows in `labels`."""
    return {**run.header.labels, **as_labels({name: getattr(run.header, name) for name in REPLAY_FIELDS})}


def as_labels(named: Mapping[str, str]) -> dict[str, str]:
    """Returns the keys under which `labels` indexes header fields. No label's own key has a control character."""
    return {f"\x01{name}": value for name, value in named.items() if value}


async def remove(tx: Transaction, removed: Collection[Run]) -> None:
    """Deletes the runs' rows, and marks their ids as deleted so that later parts are rejected."""
    await bulk.delete(tx, runs, [(run.run_id,) for run in removed])
    closed = [
        {"run_id": run.run_id, "last_owner": run.header.owner, "reclaimable": not run.header.execution_id}
        for run in removed
    ]
    await bulk.insert(tx, run_ids, closed, bulk.upsert_clause(run_ids))


async def set_last_owner(tx: Transaction, ids: Collection[str], owner: str) -> None:
    await tx.execute(
        run_ids.update().where(tx.in_tenant(run_ids), is_one_of(run_ids.c.run_id, ids)).values(last_owner=owner)
    )


async def is_reclaimable(tx: Transaction, run_id: str) -> bool:
    return any(row.reclaimable for row in await bulk.find(tx, run_ids, [(run_id,)]))


async def last_owner(tx: Transaction, run_id: str) -> str | None:
    """Returns a deleted run's owner, or None if the run was not deleted. Locks an existing id until the commit."""
    row = await tx.first(run_ids.select().where(tx.in_tenant(run_ids, run_id=run_id)).with_for_update())
    return row.last_owner if row else None


async def mark_erased(tx: Transaction, ids: Collection[str]) -> None:
    if ids:
        await bulk.disable_plan_cache(tx)
        await tx.execute(runs.update().where(tx.in_tenant(runs), is_one_of(runs.c.run_id, ids)).values(erased=True))


def _is_visible(tx: Transaction) -> sa.ColumnElement[bool]:
    return tx.in_tenant(runs) if tx.caller.sees_whole_tenant else tx.in_tenant(runs) & _is(runs.c.owner, tx.caller.user)


def _is(column: sa.ColumnElement[str], value: object) -> sa.ColumnElement[bool]:
    return (column == value) & is_set(column)


def is_set(column: sa.ColumnElement[str]) -> sa.ColumnElement[bool]:
    # A prepared statement can use a partial index only if its SQL text implies the index's condition.
    return column != sa.literal_column("''")


def _row(run: Run) -> dict[str, Any]:
    return {
        **to_row(run.header),
        **{name: getattr(run, name) for name in _PLAIN},
        "sort_time": run.sort_time,
        "labels": bulk.as_json(run.header.labels),
        "claims": None if run.claims is None else bulk.as_json(run.claims),
        "by_model": bulk.as_json(run.by_model),
        "by_tool": None if run.by_tool is None else bulk.as_json(run.by_tool),
    }


def run_of(row: Row) -> Run:
    return Run(
        **{name: getattr(row, name) for name in _PLAIN},
        header=from_row(Header, row),
        claims=row.claims,
        by_tool=row.by_tool,
        by_model={model: Tally(counters) for model, counters in row.by_model.items()},
    )
