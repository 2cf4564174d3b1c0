"""Stores regression sets and the list of each one's runs."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

import sqlalchemy as sa

from wakeline.trajectory.v1.regression_set_pb2 import ListRegressionSetsRequest
from wakeline_chassis.database.columns import is_one_of
from wakeline_chassis.database.keyset_pagination import fetch_page
from wakeline_chassis.database.record_mapper import Records, from_row
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.paging import Cursor, Page
from wakeline_trajectory.domain.regression_set import MAX_SETS_PER_USER, RegressionSet, RegressionSetNotFound
from wakeline_trajectory.domain.run import Run
from wakeline_trajectory.store import bulk, runs, tables
from wakeline_trajectory.store.tables import INDEX_OPT_IN, regression_set_runs, regression_sets

records = Records(regression_sets, RegressionSet, RegressionSetNotFound)

_member = regression_set_runs.c
_LOCK_OWNER = sa.text("SELECT pg_advisory_xact_lock(hashtextextended('wakeline.sets ' || :tenant || ' ' || :owner, 0))")
_IN_SET = sa.and_(*(_member[key.name] == key for key in regression_sets.primary_key))
# OFFSET 0 forces one index lookup for each run. As a plain join, the query may be planned as a scan of the tenant.
_HELD_AMONG = sa.text("""
    SELECT given.run_id FROM unnest(CAST(:ids AS text[])) AS given (run_id), LATERAL (
        SELECT owner, name FROM regression_set_runs
        WHERE tenant_id = :tenant AND run_id = given.run_id AND run_id <> '' OFFSET 0
    ) AS member, LATERAL (
        SELECT exempt_from_retention FROM regression_sets
        WHERE tenant_id = :tenant AND owner = member.owner AND name = member.name OFFSET 0
    ) AS found
    WHERE exempt_from_retention
""")


class RunCounts(NamedTuple):
    """How many runs a set has, and how many it has lost, of those that the caller may see."""

    present: int
    lost: int


async def lock_and_count(tx: Transaction, owner: str) -> int:
    """Returns the number of a user's sets, and keeps other transactions from creating any until the commit."""
    await tx.execute(_LOCK_OWNER, {"tenant": tx.tenant, "owner": owner})
    return len(await tx.all(sa.select(regression_sets.c.name).where(tx.in_tenant(regression_sets, owner=owner))))


async def page(tx: Transaction, request: ListRegressionSetsRequest) -> Page[tuple[RegressionSet, RunCounts]]:
    """Lists the sets that the caller may see, each with the counts of its runs."""
    rows_of_set = sa.select(sa.func.count()).where(_IN_SET, _is_visible(tx))
    members, lost = rows_of_set.where(~_member.lost), rows_of_set.where(_member.lost)
    query = records.select(tx).add_columns(members.label("present"), lost.label("lost"))
    if request.owner:
        query = query.where(regression_sets.c.owner == request.owner)
    if request.own:
        query = query.where(regression_sets.c.owner == tx.caller.user)
    if request.run_id:
        query = query.where(members.where(_member.run_id == request.run_id).scalar_subquery() > 0)
    cursor = Cursor(request, tx.tenant, max_size=MAX_SETS_PER_USER)
    rows = await fetch_page(tx, query, cursor, order=[regression_sets.c.owner, regression_sets.c.name])
    return rows.map(lambda row: (from_row(RegressionSet, row), RunCounts(row.present, row.lost)))


async def delete(tx: Transaction, of: RegressionSet) -> None:
    for table in (regression_set_runs, regression_sets):
        await tx.execute(table.delete().where(tx.in_tenant(table, owner=of.owner, name=of.name)))


async def first_of_owner(tx: Transaction, owner: str) -> RegressionSet | None:
    return await records.find(tx, owner=owner, lock=True)


async def run_ids(tx: Transaction, of: RegressionSet, *, visible_only: bool = False) -> set[str]:
    query = sa.select(_member.run_id).where(_of(tx, of), ~_member.lost)
    return set((await tx.execute(query.where(_is_visible(tx)) if visible_only else query)).scalars())


async def count_runs(tx: Transaction, of: RegressionSet) -> RunCounts:
    counts = sa.func.count().filter(~_member.lost).label("present"), sa.func.count().filter(_member.lost).label("lost")
    row = (await tx.execute(sa.select(*counts).where(_of(tx, of), _is_visible(tx)))).one()
    return RunCounts(row.present, row.lost)


async def page_of_runs(tx: Transaction, of: RegressionSet, cursor: Cursor) -> Page[Run]:
    size = sa.select(runs.LISTED_BYTES).where(tx.in_tenant(tables.runs, run_id=_member.run_id)).scalar_subquery()
    query = sa.select(_member.add_time, _member.run_id).where(_of(tx, of), _is_visible(tx), ~_member.lost)
    rows = await fetch_page(tx, query, cursor, order=[_member.add_time, _member.run_id], descending=True, size=size)
    found = await runs.find(tx, [row.run_id for row in rows.items])
    # A run may have been deleted, or have changed its owner, between the two queries.
    listed = [run for row in rows.items if (run := found.get(row.run_id)) and tx.caller.sees(run.header.owner)]
    return Page(listed, rows.next_token)


async def add_runs(tx: Transaction, to: RegressionSet, added: Collection[Run]) -> None:
    key = {"owner": to.owner, "name": to.name, "add_time": tx.now, "lost": False}
    rows = [{**key, "run_id": run.run_id, "run_owner": run.header.owner} for run in added]
    await bulk.insert(tx, regression_set_runs, rows)


async def remove_runs(tx: Transaction, of: RegressionSet, ids: Collection[str]) -> None:
    await bulk.delete(tx, regression_set_runs, [(of.owner, of.name, run_id) for run_id in ids])


async def mark_lost(tx: Transaction, ids: Collection[str]) -> None:
    """Takes locked runs out of every set. What stays to be counted names neither the run nor another user."""
    if ids:
        run_owner = sa.case((_member.run_owner == _member.owner, _member.owner), else_="")
        lost = {"lost": True, "run_id": sa.cast(sa.func.gen_random_uuid(), sa.Text), "run_owner": run_owner}
        await tx.execute(regression_set_runs.update().where(_of_runs(tx, ids)).values(lost))


async def forget_lost(tx: Transaction, of: RegressionSet) -> int:
    return (await tx.execute(regression_set_runs.delete().where(_of(tx, of), _is_visible(tx), _member.lost))).rowcount


async def follow_owners(tx: Transaction, changed: Iterable[Run]) -> None:
    """Records the new owners of locked runs. A trace's owner can change as its spans arrive."""
    for run in changed:
        of_run = _of_runs(tx, [run.run_id])
        await tx.execute(regression_set_runs.update().where(of_run).values(run_owner=run.header.owner))


async def held_among(tx: Transaction, ids: Collection[str]) -> set[str]:
    """Returns those of the runs that are in a set that is exempt from retention."""
    return set((await tx.execute(_HELD_AMONG, {"tenant": tx.tenant, "ids": list(ids)})).scalars())


async def held_run_ids(tx: Transaction) -> list[str]:
    return list((await tx.execute(_held(tx).distinct())).scalars())


def is_not_held(tx: Transaction) -> sa.ColumnElement[bool]:
    """Builds a condition on `runs`: neither the run nor its root is in a set that is exempt from retention."""
    root_id = sa.func.coalesce(sa.func.nullif(tables.runs.c.root_run_id, ""), tables.runs.c.run_id)
    return root_id.not_in(_held(tx))


def _held(tx: Transaction) -> sa.Select[str]:
    exempt = tx.in_tenant(regression_sets, exempt_from_retention=True)
    return sa.select(_member.run_id).where(exempt, _IN_SET, ~_member.lost)


def _of(tx: Transaction, of: RegressionSet) -> sa.ColumnElement[bool]:
    return tx.in_tenant(regression_set_runs, owner=of.owner, name=of.name)


def _of_runs(tx: Transaction, ids: Collection[str]) -> sa.ColumnElement[bool]:
    return sa.and_(tx.in_tenant(regression_set_runs), is_one_of(_member.run_id, ids), INDEX_OPT_IN)


def _is_visible(tx: Transaction) -> sa.ColumnElement[bool]:
    return sa.true() if tx.caller.sees_whole_tenant else _member.run_owner == tx.caller.user
