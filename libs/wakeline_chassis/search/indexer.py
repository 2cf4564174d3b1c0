"""Keeps the search index up to date, by working through each tenant's queue in batches."""

from collections.abc import Awaitable, Callable, Mapping, Sequence

import sqlalchemy as sa
from prometheus_client import Gauge
from sqlalchemy.ext.asyncio import AsyncConnection

from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.search import documents, queue
from wakeline_chassis.search.corpus import Corpus, Item
from wakeline_chassis.search.queue import Kind, Task
from wakeline_chassis.tenants import settings
from wakeline_chassis.work.queue_poller import WAITING_TENANTS

POLL_SECONDS = 1
_BYTES_PER_BATCH = 2 * 2**20

# Sampled from the database, so all of a service's replicas report the same.
LAG = Gauge("wakeline_search_lag_seconds", "How long the oldest change has waited for the search index.")
# A sweep's or a clearing's one task lasts for many batches, so its age is no lag. A backfill's is renewed by each.
_LAG = sa.text(f"""
    SELECT coalesce(extract(epoch FROM now() - min(oldest.create_time)), 0)
    FROM ({WAITING_TENANTS.format(queue="search_queue")}) AS waiting,
        unnest(ARRAY[{Kind.ADD}, {Kind.REMOVE}, {Kind.RETAG}, {Kind.BACKFILL}]) AS wanted (kind), LATERAL (
            SELECT create_time FROM search_queue
            WHERE tenant_id = waiting.tenant_id AND kind = wanted.kind ORDER BY task_id LIMIT 1
        ) AS oldest
""")  # noqa: S608


async def index_unless_busy(tx: Transaction, corpus: Corpus) -> bool:
    """Indexes a batch under the tenant's lock, unless another replica holds it. Returns True if more is waiting."""
    return await queue.try_lock(tx) and await index_batch(tx, corpus)


async def index_batch(tx: Transaction, corpus: Corpus) -> bool:
    """Does a bounded part of the queued work. Returns True if there is more that should not wait for the next poll."""
    tasks = await queue.oldest(tx, *Kind)
    if tasks[Kind.CLEAR]:
        await _clear(tx, tasks[Kind.CLEAR])
        return True
    is_full = any(len(each) == queue.BATCH_SIZE for each in tasks.values())
    # Read after the tasks, so that the backfill of a tenant who has just turned search on is not discarded.
    if (await settings.read(tx)).search_disabled:
        for each in tasks.values():
            await queue.finish(tx, each)
        return is_full
    # Removals go first, because a removed run's id can be used again.
    if not await _apply_changes(tx, corpus, tasks):
        return True
    read = await _add(tx, corpus, [task.item for task in tasks[Kind.ADD]])
    await queue.finish(tx, [task for task in tasks[Kind.ADD] if task.item in read])
    is_behind = is_full or any(task.item not in read for task in tasks[Kind.ADD])
    if tasks[Kind.BACKFILL] and not is_behind:
        await _backfill(tx, corpus, tasks[Kind.BACKFILL][0])
    await _sweep(tx, tasks[Kind.SWEEP])
    return is_behind or any(tasks[kind] for kind in (Kind.BACKFILL, Kind.SWEEP))


async def measure_lag(connection: AsyncConnection) -> None:
    LAG.set((await connection.execute(_LAG)).scalar_one())


async def switch(tx: Transaction, is_enabled: bool) -> None:
    """Queues the rebuilding or the removal of the tenant's index."""
    await queue.add(tx, Kind.BACKFILL if is_enabled else Kind.CLEAR)


def erasing_too(
    corpus: Corpus, erase_user: Callable[[Transaction, str], Awaitable[int]]
) -> Callable[[Transaction, str], Awaitable[int]]:
    """Extends a service's erasure of a user, so that it ends only when the index has nothing of what it deleted."""

    async def erase(tx: Transaction, user: str) -> int:
        if count := await erase_user(tx, user):
            return count
        await queue.lock(tx)
        tasks = await queue.oldest(tx, Kind.CLEAR, Kind.REMOVE, Kind.RETAG, Kind.SWEEP)
        if tasks[Kind.CLEAR]:
            await _clear(tx, tasks[Kind.CLEAR])
        elif await _apply_changes(tx, corpus, tasks):
            await _sweep(tx, tasks[Kind.SWEEP])
        # A busy tenant always has a few sources to retag, and they must not keep an erasure from ending.
        is_retagged = len(tasks.pop(Kind.RETAG, ())) < queue.BATCH_SIZE
        return int(any(tasks.values()) or not is_retagged)

    return erase


async def _clear(tx: Transaction, tasks: Sequence[Task]) -> None:
    if await documents.clear(tx):
        await queue.finish(tx, tasks)


async def _apply_changes(tx: Transaction, corpus: Corpus, tasks: Mapping[int, Sequence[Task]]) -> bool:
    """Removes and retags a batch of documents. Returns True if no removal is left."""
    if removals := tasks[Kind.REMOVE]:
        if not tasks[Kind.SWEEP]:
            await queue.add(tx, Kind.SWEEP)
        lowest_last = sorted(removals, key=lambda task: -task.first_key)
        if not await documents.remove(tx, {task.source_id: task.first_key for task in lowest_last}):
            return False
        await queue.cancel_additions(tx, removals)
        await queue.finish(tx, removals)
    if changed := {task.source_id for task in tasks[Kind.RETAG]}:
        if not await documents.retag(tx, await corpus.tags(tx, changed)):
            return False
        await queue.finish(tx, tasks[Kind.RETAG])
    return len(removals) < queue.BATCH_SIZE


async def _add(tx: Transaction, corpus: Corpus, items: Sequence[Item]) -> set[Item]:
    """Indexes as many of the first items as fit in a batch, and returns those."""
    if not items:
        return set()
    texts = await corpus.read(tx, list(dict.fromkeys(items)), _BYTES_PER_BATCH)
    await documents.add(tx, texts, await corpus.tags(tx, {item.source_id for item in texts}))
    return set(texts)


async def _backfill(tx: Transaction, corpus: Corpus, task: Task) -> None:
    await queue.finish(tx, [task])
    if items := await corpus.items_after(tx, task.item, queue.BATCH_SIZE):
        await queue.add(tx, Kind.BACKFILL, items[len(await _add(tx, corpus, items)) - 1])


async def _sweep(tx: Transaction, tasks: Sequence[Task]) -> None:
    if tasks and await documents.sweep(tx):
        await queue.finish(tx, tasks)
