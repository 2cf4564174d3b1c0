"""Lists runs through PostgreSQL's indexes, following the one that has the fewest runs for the request's filters."""

from collections.abc import Collection

import sqlalchemy as sa

from wakeline.type.v1.termination_pb2 import TERMINATION_ABANDONED, TERMINATION_UNSPECIFIED
from wakeline_chassis.database import label_index
from wakeline_chassis.database.columns import is_one_of
from wakeline_chassis.database.keyset_pagination import Period, fetch_page, from_token_value
from wakeline_chassis.database.label_index import Index
from wakeline_chassis.database.pull_request_filter import of_pull_request
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.paging import Cursor, Page
from wakeline_trajectory.domain.run import Run
from wakeline_trajectory.domain.run_filter import RunFilter
from wakeline_trajectory.store import feedback
from wakeline_trajectory.store.runs import LISTED_BYTES, as_labels, is_set, run_of
from wakeline_trajectory.store.tables import FILTERS, INDEX_OPT_IN, REPLAY_FIELDS, labels, runs

# Each value of these filters matches only a few runs.
_NARROW = {"session_id", "parent_run_id", "execution_id", "task_id"}
# PostgreSQL plans a subquery as if all its rows were needed, and may then sort every match to return the first page.
_AVOID_SORTING = sa.text("SET LOCAL enable_sort = off")
_ORDER = [runs.c.sort_time, runs.c.run_id]


def is_narrow(filters: RunFilter, cursor: Cursor) -> bool:
    """Returns whether a filter names something by its id, so that few runs can match."""
    by_field = dict(filters.equal).keys() & {*_NARROW, "source_run_id"}
    return bool(by_field or filters.run_ids or filters.pull_request or cursor.id_prefix)


async def page(tx: Transaction, filters: RunFilter, cursor: Cursor) -> Page[Run]:
    """Returns a page, however many runs that takes to read. Like the functions below, it ignores `filters.tool`."""
    narrow = [is_set(runs.c[name]) for name, _ in filters.equal if name in _NARROW]
    if filters.pull_request:
        narrow += [is_set(runs.c.pull_request), await of_pull_request(tx, runs.c.pull_request, filters.pull_request)]
    if filters.run_ids and not (narrow or cursor.id_prefix):
        return await page_among(tx, filters, cursor, filters.run_ids)
    if filters.run_ids:
        narrow.append(is_one_of(runs.c.run_id, filters.run_ids))
    if narrow or cursor.id_prefix:
        return await _page_where(tx, filters, cursor, *narrow)
    return await _page_through(tx, filters, cursor, await _rarest_index(tx, filters, cursor))


async def page_within(tx: Transaction, filters: RunFilter, cursor: Cursor, max_runs: int) -> Page[Run] | None:
    """Returns a page for filters that are not narrow, or None if that takes reading more than `max_runs` runs."""
    index = await _rarest_index(tx, filters, cursor)
    found = await _page_through(tx, filters, cursor, index.limit(max_runs))
    return found if found.next_token or await tx.first(index.offset(max_runs).limit(1)) is None else None


async def page_among(tx: Transaction, filters: RunFilter, cursor: Cursor, ids: Collection[str]) -> Page[Run]:
    """Returns a page of the runs with these ids."""
    given = sa.func.unnest(sa.literal(list(ids), sa.ARRAY(sa.Text))).table_valued("run_id").render_derived()
    query, size = label_index.join_records(tx, runs.select(), runs.c.run_id, given, _wanted(tx, filters), LISTED_BYTES)
    order = [query.selected_columns[key.name] for key in _ORDER]
    return (await fetch_page(tx, query, cursor, order=order, descending=True, size=size)).map(run_of)


async def ids_of_owner(tx: Transaction, owner: str, filters: RunFilter, limit: int) -> list[str]:
    """Returns the ids of an owner's runs and subruns in the filter's period, whether or not they match the rest."""
    in_period = Period(filters.start, filters.end).conditions(runs.c.sort_time)
    query = sa.select(runs.c.run_id).where(tx.in_tenant(runs, owner=owner), is_set(runs.c.owner), *in_period)
    await tx.execute(_AVOID_SORTING)
    return [row.run_id for row in await tx.all(query.order_by(*_ORDER).limit(limit))]


async def _page_where(tx: Transaction, filters: RunFilter, cursor: Cursor, *where: sa.ColumnElement[bool]) -> Page[Run]:
    query = runs.select().where(_wanted(tx, filters), *where)
    return (await fetch_page(tx, query, cursor, order=_ORDER, descending=True, size=LISTED_BYTES)).map(run_of)


async def _page_through(tx: Transaction, filters: RunFilter, cursor: Cursor, index: Index) -> Page[Run]:
    found = index.subquery()
    query, size = label_index.join_records(tx, runs.select(), runs.c.run_id, found, _wanted(tx, filters), LISTED_BYTES)
    return (await fetch_page(tx, query, cursor, order=list(found.c), descending=True, size=size)).map(run_of)


async def _rarest_index(tx: Transaction, filters: RunFilter, cursor: Cursor) -> Index:
    """Returns the rarest index's runs that are in the period and after the cursor, newest first."""
    position, ordered = cursor.position(int, str), []
    for index in await _indexes(tx, filters):
        time, run_id = index.selected_columns
        in_scope = Period(filters.start, filters.end).conditions(time)
        if position:
            in_scope.append(sa.tuple_(time, run_id) < sa.tuple_(*map(from_token_value, (time, run_id), position)))
        ordered.append(index.where(*in_scope).order_by(time.desc(), run_id.desc()))
    await tx.execute(_AVOID_SORTING)
    return await label_index.rarest(tx, ordered)


async def _indexes(tx: Transaction, filters: RunFilter) -> list[Index]:
    """Returns the indexes that list all the matching runs. Each query states the condition of one partial index."""
    equal = dict(filters.equal)
    owner = equal.pop("owner", "")
    indexed_labels = {**filters.labels, **as_labels({name: equal.get(name, "") for name in REPLAY_FIELDS})}
    indexes = [labels.records_with(tx, key, value, owner) for key, value in sorted(indexed_labels.items())]
    indexes += [await feedback.candidate_runs(tx, each, owner) for each in filters.feedback]
    if owner and not indexes:
        equal["owner"] = owner
    every = sa.select(runs.c.sort_time, runs.c.run_id).where(tx.in_tenant(runs)).correlate(None)
    indexes += [every.where(runs.c[name] == equal[name], is_set(runs.c[name])) for name in FILTERS if name in equal]
    if filters.termination is not None:
        stored = TERMINATION_UNSPECIFIED if filters.termination == TERMINATION_ABANDONED else filters.termination
        indexes.append(every.where(runs.c.termination == stored, INDEX_OPT_IN))
    return indexes or [every.where(INDEX_OPT_IN)]


def _wanted(tx: Transaction, filters: RunFilter) -> sa.ColumnElement[bool]:
    wanted = [
        tx.visible(runs),
        *(runs.c[name] == value for name, value in filters.equal),
        *(runs.c.labels[key].as_string() == value for key, value in filters.labels.items()),
        *(runs.c.pull_request.regexp_match(pattern) for pattern in filters.repository_patterns),
        *(feedback.run_matches(tx, each) for each in filters.feedback),
        *Period(filters.start, filters.end).conditions(runs.c.sort_time),
    ]
    if not filters.with_subruns:
        wanted.append(~is_set(runs.c.root_run_id))
    if filters.is_replay is not None:
        wanted.append(is_set(runs.c.replay_id) if filters.is_replay else ~is_set(runs.c.replay_id))
    if filters.termination in (TERMINATION_UNSPECIFIED, TERMINATION_ABANDONED):
        silent = runs.c.update_time < filters.idle_cutoff
        wanted += [runs.c.termination == TERMINATION_UNSPECIFIED, silent if filters.termination else ~silent]
    elif filters.termination:
        wanted.append(runs.c.termination == filters.termination)
    return sa.and_(*wanted)
