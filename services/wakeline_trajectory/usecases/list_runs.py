"""Lists runs through an index where that is quick, and otherwise through the columnar tables."""

import asyncio
import contextlib
import copy
from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import NamedTuple

from wakeline._usage_tally import Tally
from wakeline.trajectory.v1.service_pb2 import ListRunsRequest
from wakeline_chassis.database.database import Database
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.identity.caller import Caller
from wakeline_chassis.paging import Cursor, Page
from wakeline_trajectory.columnar import frames, matching
from wakeline_trajectory.domain.run import Run
from wakeline_trajectory.domain.run_filter import RunFilter
from wakeline_trajectory.store import chunks, run_listing, runs
from wakeline_trajectory.usecases import load_frames
from wakeline_trajectory.usecases.refresh_columns import ColumnRefresher

# An index is followed past this many runs that do not match, which takes about as long as scanning the columns.
_MAX_SKIPPED = 2000


class Listing(NamedTuple):
    page: Page[Run]
    # What each listed run's subruns used, by the run's id.
    of_subruns: defaultdict[str, Tally]
    idle_cutoff: datetime


async def list_runs(
    database: Database, columns: ColumnRefresher, caller: Caller, request: ListRunsRequest, abandoned_after: timedelta
) -> Listing:
    async with database.transaction(caller) as tx:
        filters, cursor = RunFilter.of_listing(request, caller, tx.now - abandoned_after), Cursor(request, tx.tenant)
        page = None
        if run_listing.is_narrow(filters, cursor):
            page = await _by_index(tx, filters, request)
        elif not filters.tool:
            page = await run_listing.page_within(tx, filters, cursor, cursor.size + _MAX_SKIPPED)
        if page:
            return Listing(page, await sums_of_subruns(tx, page.items), filters.idle_cutoff)
    async with columns.reading(caller) as (tx, is_current):
        page = await (_by_columns(tx, filters, cursor) if is_current else _by_index(tx, filters, request))
        return Listing(page, await sums_of_subruns(tx, page.items), filters.idle_cutoff)


async def sums_of_subruns(tx: Transaction, listed: Iterable[Run]) -> defaultdict[str, Tally]:
    """Returns what each run's subruns used, by the run's id."""
    sums = {run.run_id: run.sums_of_subruns(found) async for run, found in runs.with_subruns(tx, listed)}
    return defaultdict(Tally, sums)


async def _by_index(tx: Transaction, filters: RunFilter, request: ListRunsRequest) -> Page[Run]:
    """No index has tools, so a filter by tool reads pages until one has a run that called it."""
    request = copy.copy(request)
    while True:
        page = await run_listing.page(tx, filters, Cursor(request, tx.tenant))
        if not filters.tool:
            return page
        subruns = {run.run_id: found async for run, found in runs.with_subruns(tx, page.items)}
        counted = await load_frames.with_tool_usage(tx, [*page.items, *(r for each in subruns.values() for r in each)])
        callers = {run.run_id for run in counted if filters.tool in (run.by_tool or ())}
        kept = [run for run in page.items if any(r.run_id in callers for r in (run, *subruns.get(run.run_id, ())))]
        if kept or not page.next_token:
            return Page(kept, page.next_token)
        request.page_token = page.next_token


async def _by_columns(tx: Transaction, filters: RunFilter, cursor: Cursor) -> Page[Run]:
    position, limit = cursor.position(int, str), cursor.size + 1
    before, newest = (position[0], position[1]) if position else None, list[matching.SortKey]()
    async with contextlib.aclosing(chunks.batches(tx, {"ids", *matching.tables_for(filters)}, filters)) as batches:
        async for batch in batches:
            found = await asyncio.to_thread(matching.newest_runs, frames.scan(batch.encoded), filters, before, limit)
            newest = sorted([*newest, *found], reverse=True)[:limit]
            if len(newest) == limit and newest[-1][0] > batch.later_time:
                break
    # Each run's own row is checked again, so one that has just changed its owner is never shown to the last one.
    page = await run_listing.page_among(tx, filters, cursor, [run_id for _, run_id in newest])
    return page if page.next_token or len(newest) < limit else Page(page.items, cursor.token(newest[-1]))
