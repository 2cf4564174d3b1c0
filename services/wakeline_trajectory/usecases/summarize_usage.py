"""Summarizes usage, failures, durations and feedback, for one run and its descendants or for all that match."""

import asyncio
import functools
from collections import deque
from collections.abc import AsyncIterator, Callable, Collection, Iterable
from datetime import timedelta
from typing import NamedTuple

from wakeline._usage_tally import Tally
from wakeline.trajectory.v1 import service_pb2 as pb
from wakeline_chassis.database.database import Database
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.errors import InvalidArgument
from wakeline_chassis.identity.caller import Caller
from wakeline_chassis.paging import Cursor
from wakeline_trajectory.columnar import frames
from wakeline_trajectory.columnar.frames import LazyFrames
from wakeline_trajectory.columnar.grouping import SEPARATOR, Grouping, PageKeys, Position, Ranking, Selection
from wakeline_trajectory.columnar.summary import Figures, Summary
from wakeline_trajectory.domain.errors import RunTooLarge
from wakeline_trajectory.domain.run import Run
from wakeline_trajectory.domain.run_filter import RunFilter
from wakeline_trajectory.store import chunks, run_listing, runs
from wakeline_trajectory.usecases import load_frames
from wakeline_trajectory.usecases.refresh_columns import ColumnRefresher

MAX_SUMMARY_RUNS = 10_000
# Ranking groups takes a pass of its own. This many batches, of about 25 MiB each, are kept rather than read again.
_BATCHES_KEPT = 6
# Reading one run's own row takes about as long as scanning this much of the chunks, or as reading this many steps.
_BYTES_PER_ROW, _STEPS_PER_ROW = 2**18, 10

# Yields the named columnar tables of the runs to summarize, in batches.
Source = Callable[[Collection[str]], AsyncIterator[LazyFrames]]


class Summarized(NamedTuple):
    total: Figures
    # The page's groups in order, and one more if another page follows.
    groups: dict[Position, Figures]
    is_current: bool = True


async def summarize(
    database: Database,
    columns: ColumnRefresher,
    caller: Caller,
    request: pb.SummarizeUsageRequest,
    abandoned_after: timedelta,
) -> Summarized:
    if request.include_descendants and not request.run_id:
        raise InvalidArgument({"run_id": "is required with include_descendants"})
    if bool(request.label_key) != (request.group_by == pb.USAGE_GROUPING_LABEL):
        raise InvalidArgument({"label_key": "is required to group by label, and is not allowed otherwise"})
    cursor = Cursor(request, caller.tenant)
    async with database.transaction(caller) as tx:
        filters = RunFilter.of_summary(request, caller, tx.now - abandoned_after)
        found = await (_runs(tx, request) if request.run_id else _few_runs_of_owner(tx, filters))
        if found is not None:
            loaded = await load_frames.frames(tx, found, {run.run_id: slot for slot, run in enumerate(found)})
    if found is not None:
        return await _summarize(functools.partial(_loaded, loaded), filters, request, cursor)
    async with columns.reading(caller) as (tx, is_current):
        summarized = await _summarize(functools.partial(_stored, tx, filters), filters, request, cursor)
    for figures in () if is_current else (summarized.total, *summarized.groups.values()):
        figures.tally += Tally.gap()
    return summarized._replace(is_current=is_current)


def page_token(cursor: Cursor, last: Position) -> str:
    # A token holds only ids, which are never empty. So it holds the length of each part of the key too.
    agent_id, _, rest = last.key.rpartition(SEPARATOR)
    return cursor.token([str(last.weight), len(agent_id), agent_id or "-", len(rest), rest or "-"])


def _position(cursor: Cursor, grouping: Grouping) -> Position | None:
    if not (position := cursor.position(str, int, str, int, str)):
        return None
    weight, agent_length, agent_id, length, rest = position
    if not (weight.isascii() and weight.isdigit() and int(weight) < 2**127):
        raise InvalidArgument({"page_token": "was not given out for this request"})
    agent = agent_id[:agent_length] + SEPARATOR if grouping.by == pb.USAGE_GROUPING_VERSION else ""
    return Position(int(weight), agent + rest[:length])


async def _summarize(
    source: Source, filters: RunFilter, request: pb.SummarizeUsageRequest, cursor: Cursor
) -> Summarized:
    grouping = Grouping(filters, request.group_by, request.label_key)
    after, limit, ranked = _position(cursor, grouping), cursor.size + 1, None
    page, batches = PageKeys(after=after.key if after else None, limit=limit), _selected(source, grouping)
    if request.largest_first and request.group_by:
        ranking, kept = Ranking(), deque[Selection](maxlen=_BATCHES_KEPT + 1)
        async for batch in batches:
            await asyncio.to_thread(ranking.add, batch)
            kept.append(batch)
        ranked = await asyncio.to_thread(ranking.heaviest, after, limit)
        page = PageKeys(given=[each.key for each in ranked])
        batches = _each(kept) if len(kept) <= _BATCHES_KEPT else _selected(source, grouping)
    summary = Summary(page)
    async for batch in batches:
        await asyncio.to_thread(summary.add, batch)
    total, groups = await asyncio.to_thread(lambda: (summary.total(), summary.groups()))
    order = [Position(0, key) for key in groups] if ranked is None else ranked
    return Summarized(total, {position: groups.get(position.key, Figures()) for position in order})


async def _selected(source: Source, grouping: Grouping) -> AsyncIterator[Selection]:
    async for batch in source(grouping.tables):
        yield await asyncio.to_thread(grouping.select, batch)


async def _each(batches: Iterable[Selection]) -> AsyncIterator[Selection]:
    for batch in batches:
        yield batch


async def _stored(tx: Transaction, filters: RunFilter, tables: Collection[str]) -> AsyncIterator[LazyFrames]:
    async for batch in chunks.batches(tx, tables, filters):
        yield frames.scan(batch.encoded)


async def _loaded(loaded: frames.Frames, tables: Collection[str]) -> AsyncIterator[LazyFrames]:
    yield {name: loaded[name].lazy() for name in tables}


async def _runs(tx: Transaction, request: pb.SummarizeUsageRequest) -> list[Run]:
    run = await runs.get_visible(tx, request.run_id)
    others = await runs.with_descendants(tx, run.run_id, MAX_SUMMARY_RUNS + 1) if request.include_descendants else []
    found = list({each.run_id: each for each in (run, *await runs.subruns(tx, run), *others)}.values())
    if len(found) > MAX_SUMMARY_RUNS:
        raise RunTooLarge(MAX_SUMMARY_RUNS - 1, "descendants in one summary")
    return found


async def _few_runs_of_owner(tx: Transaction, filters: RunFilter) -> list[Run] | None:
    """Returns the runs of the one owner that the filter names, if reading them is quicker than scanning everyone's."""
    owner = dict(filters.equal).get("owner")
    if not owner or not (limit := min(await chunks.size_in_period(tx, filters) // _BYTES_PER_ROW, MAX_SUMMARY_RUNS)):
        return None
    if len(ids := await run_listing.ids_of_owner(tx, owner, filters, limit + 1)) > limit:
        return None
    found = list((await load_frames.with_families(tx, ids)).values())
    steps_to_read = sum(run.step_count for run in found if run.by_tool is None)
    return found if len(found) + steps_to_read // _STEPS_PER_ROW <= limit else None
