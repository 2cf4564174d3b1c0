"""Stores feedback, and finds the runs that have some."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import sqlalchemy as sa

from wakeline.trajectory.v1.feedback_pb2 import ListFeedbackRequest
from wakeline_chassis.database.columns import is_one_of
from wakeline_chassis.database.keyset_pagination import fetch_page
from wakeline_chassis.database.label_index import Index
from wakeline_chassis.database.transaction import Row, Statement, Transaction
from wakeline_chassis.erasure import batches
from wakeline_chassis.paging import Cursor, Page
from wakeline_trajectory.domain.feedback import Feedback, FeedbackFilter, FeedbackKey, Value, ValueCount
from wakeline_trajectory.domain.run import Run
from wakeline_trajectory.store.multi_run_paging import fetch_page_of_runs
from wakeline_trajectory.store.tables import feedback, runs

# A range of numbers with fewer items than this is read whole and sorted. A fuller one is read in the order of its runs.
_SORTED_IN_MEMORY = 5000
_HAS_NUMBER = feedback.c.number > sa.literal_column("'-infinity'")
# The size of a listed item: its texts, plus an allowance for its times and protobuf framing.
_LISTED_BYTES = sum(
    (sa.func.octet_length(feedback.c[name]) for name in (*FeedbackKey._fields, "value")),
    sa.func.octet_length(feedback.c.comment) + 96,
)
# LIMIT forces one index lookup for each run. As a plain join, the query may be planned as a scan of the tenant.
_RUNS_WITH_ANY = sa.text("""
    SELECT given.run_id FROM unnest(CAST(:runs AS text[])) AS given (run_id),
    LATERAL (SELECT FROM feedback WHERE tenant_id = :tenant AND run_id = given.run_id LIMIT 1) AS found
""")
_VALUE_COUNTS = Statement("""
    SELECT given.run_id, counts.* FROM unnest(CAST(:runs AS text[])) AS given (run_id), LATERAL (
        SELECT name, value, number, count(*) FROM feedback WHERE tenant_id = :tenant AND run_id = given.run_id
        GROUP BY name, value, number ORDER BY name, value, number
    ) AS counts
""")


async def find(tx: Transaction, key: FeedbackKey) -> Feedback | None:
    row = await tx.first(feedback.select().where(_has_key(tx, key)))
    return _feedback(row) if row else None


async def count(tx: Transaction, run_id: str) -> int:
    return int((await tx.execute(sa.select(sa.func.count()).where(tx.in_tenant(feedback, run_id=run_id)))).scalar_one())


async def insert(tx: Transaction, new: Feedback, run: Run) -> None:
    """Adds an item after the run's others. The run must be locked."""
    last = sa.select(sa.func.coalesce(sa.func.max(feedback.c.position), 0))
    position = last.where(tx.in_tenant(feedback, run_id=run.run_id)).scalar_subquery() + 1
    row = {**new.key._asdict(), **_content(new), **_copied_from(run), "create_time": new.create_time}
    await tx.execute(feedback.insert().values(tenant_id=tx.tenant, position=position, **row))


async def update(tx: Transaction, changed: Feedback) -> None:
    await tx.execute(feedback.update().where(_has_key(tx, changed.key)).values(_content(changed)))


async def delete(tx: Transaction, key: FeedbackKey) -> bool:
    return bool((await tx.execute(feedback.delete().where(_has_key(tx, key)))).rowcount)


async def page(tx: Transaction, request: ListFeedbackRequest) -> Page[Feedback]:
    """Returns a page of a run's feedback, without checking that the caller may see the run."""
    equal = {name: value for name in FeedbackKey._fields if (value := getattr(request, name))}
    query = feedback.select().where(tx.in_tenant(feedback, **equal))
    if request.own:
        query = query.where(feedback.c.author == tx.caller.user)
    cursor, order = Cursor(request, tx.tenant), [feedback.c.position]
    return (await fetch_page(tx, query, cursor, order=order, descending=True, size=_LISTED_BYTES)).map(_feedback)


async def page_of_runs(
    tx: Transaction, run_ids: Sequence[str], visible: Collection[str], cursor: Cursor
) -> Page[Feedback]:
    query, order = feedback.select().where(tx.in_tenant(feedback)), [feedback.c.position]
    rows = await fetch_page_of_runs(tx, query, cursor, run_ids, visible, order=order, size=_LISTED_BYTES)
    return rows.map(_feedback)


async def follow_runs(tx: Transaction, changed: Collection[Run]) -> None:
    """Copies these runs' owners and sort times to their feedback."""
    by_id = {run.run_id: run for run in changed}
    rows = await tx.execute(_RUNS_WITH_ANY, {"tenant": tx.tenant, "runs": list(by_id)}) if by_id else ()
    for (run_id,) in rows:
        of_run = tx.in_tenant(feedback, run_id=run_id)
        await tx.execute(feedback.update().where(of_run).values(_copied_from(by_id[run_id])))


async def erase_comments(tx: Transaction, run_ids: Collection[str]) -> bool:
    """Erases a batch of the comments on these runs, and returns whether any are left."""
    commented = is_one_of(feedback.c.run_id, run_ids) & (feedback.c.comment != "")
    await batches.update(tx, feedback, commented, comment="")
    return await batches.exists(tx, feedback, commented)


async def delete_given_by(tx: Transaction, author: str) -> int:
    """Deletes a batch of the feedback that a user gave, and returns how many items."""
    return await batches.delete_in_order(tx, [feedback], lambda _: (feedback.c.author == author) & _is_set("author"))


def run_matches(tx: Transaction, wanted: FeedbackFilter) -> sa.ColumnElement[bool]:
    """Builds the condition that a row of `runs` has such feedback."""
    # Unlike EXISTS, a subquery with a LIMIT is never planned as a scan of all the tenant's feedback.
    one = sa.select(feedback.c.position).where(_matches(tx, wanted), feedback.c.run_id == runs.c.run_id).limit(1)
    return one.correlate(runs).scalar_subquery().is_not(None)


async def candidate_runs(tx: Transaction, wanted: FeedbackFilter, owner: str) -> Index:
    """Selects from one index the runs that match a filter, and perhaps others. An empty `owner` means anyone."""
    if not wanted.compare:
        found = _matches(tx, wanted) & _ordered_index(wanted, owner)
    elif not await _is_rare(tx, found := _matches(tx, wanted) & _HAS_NUMBER):
        found = tx.in_tenant(feedback, name=wanted.name) & _ordered_index(wanted, owner)
    order = feedback.c.sort_time, feedback.c.run_id
    return sa.select(*order).where(found, *([feedback.c.owner == owner] if owner else [])).distinct(*order)


async def value_counts(tx: Transaction, run_ids: Iterable[str]) -> dict[str, list[ValueCount]]:
    by_run = defaultdict(list)
    for run_id, *count in await tx.fetch(_VALUE_COUNTS, runs=list(run_ids)):
        by_run[run_id].append(ValueCount._make(count))
    return by_run


async def _is_rare(tx: Transaction, condition: sa.ColumnElement[bool]) -> bool:
    past_limit = sa.select(feedback.c.number).where(condition).order_by(feedback.c.number).offset(_SORTED_IN_MEMORY)
    return await tx.first(past_limit.limit(1)) is None


def _matches(tx: Transaction, wanted: FeedbackFilter) -> sa.ColumnElement[bool]:
    named = tx.in_tenant(feedback, name=wanted.name)
    if wanted.value is None:
        return named
    if wanted.compare is None:
        return named & (feedback.c.value == wanted.value.text)
    return sa.and_(named, wanted.compare(feedback.c.number, wanted.value.number))


def _ordered_index(wanted: FeedbackFilter, owner: str) -> sa.ColumnElement[bool]:
    """Returns the condition of the partial index that lists a filter's matches in the order of their runs."""
    return _is_set("value" if wanted.value and not wanted.compare else "name") & _is_set("owner" if owner else "run_id")


def _is_set(name: str) -> sa.ColumnElement[bool]:
    return feedback.c[name] != sa.literal_column("''")


def _has_key(tx: Transaction, key: FeedbackKey) -> sa.ColumnElement[bool]:
    return tx.in_tenant(feedback, **key._asdict())


def _content(of: Feedback) -> dict[str, Any]:
    return {"value": of.value.text, "number": of.value.number, "comment": of.comment, "update_time": of.update_time}


def _copied_from(run: Run) -> dict[str, Any]:
    return {"owner": run.header.owner, "sort_time": run.sort_time}


def _feedback(row: Row) -> Feedback:
    key = FeedbackKey(*(getattr(row, name) for name in FeedbackKey._fields))
    return Feedback(key, Value(row.value, row.number), row.comment, row.create_time, row.update_time)
