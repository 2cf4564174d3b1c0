"""The queue of changes that the index has yet to take in. Triggers on the services' tables add most of them."""

import enum
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from wakeline_chassis.database.tables import search_queue
from wakeline_chassis.database.transaction import Statement, Transaction
from wakeline_chassis.search.corpus import Item

BATCH_SIZE = 500


class Kind(enum.IntEnum):
    """The kinds of task. The triggers in released migrations write these numbers."""

    # Indexes an item's texts.
    ADD = 1
    # Removes a source's documents, from `first_key` on.
    REMOVE = 2
    # Gives a source's documents its current owners and agent.
    RETAG = 3
    # Takes removed documents out of the postings.
    SWEEP = 4
    # Indexes every item after this one.
    BACKFILL = 5
    # Empties the tenant's index.
    CLEAR = 6


class Task(NamedTuple):
    kind: int
    task_id: int
    source_id: str
    item_id: str
    first_key: int
    create_time: datetime

    @property
    def item(self) -> Item:
        return Item(self.source_id, self.item_id)


_LOCK_KEY = "hashtextextended(current_schema() || ' search ' || :tenant, 0)"
_TRY_LOCK = Statement(f"SELECT pg_try_advisory_xact_lock({_LOCK_KEY})")
_LOCK = Statement(f"SELECT pg_advisory_xact_lock({_LOCK_KEY})")
_OLDEST = Statement("""
    SELECT task.* FROM unnest(CAST(:kinds AS smallint[])) AS wanted (kind), LATERAL (
        SELECT kind, task_id, source_id, item_id, first_key, create_time FROM search_queue
        WHERE tenant_id = :tenant AND kind = wanted.kind ORDER BY task_id LIMIT :limit
    ) AS task
""")
# A plan that was made for a short queue checks ANY against each task, so the range has to limit the scan.
_FINISH = Statement("""
    DELETE FROM search_queue WHERE tenant_id = :tenant AND kind = :kind
        AND task_id BETWEEN :first AND :last AND task_id = ANY(CAST(:ids AS bigint[]))
""")
_CANCEL_ADDITIONS = Statement(f"""
    DELETE FROM search_queue USING unnest(CAST(:sources AS text[]), CAST(:ids AS bigint[])) AS removal (source, id)
    WHERE tenant_id = :tenant AND kind = {Kind.ADD} AND source_id = removal.source AND task_id < removal.id
""")  # noqa: S608


async def try_lock(tx: Transaction) -> bool:
    """Makes this transaction the only one that changes the tenant's index, unless another already is."""
    ((is_locked,),) = await tx.fetch(_TRY_LOCK)
    return bool(is_locked)


async def lock(tx: Transaction) -> None:
    await tx.fetch(_LOCK)


async def oldest(tx: Transaction, *kinds: Kind, limit: int = BATCH_SIZE) -> defaultdict[int, list[Task]]:
    """Returns the oldest tasks of each of these kinds, as of one moment."""
    tasks = defaultdict(list)
    for row in await tx.fetch(_OLDEST, kinds=kinds, limit=limit):
        tasks[row["kind"]].append(Task._make(row))
    return tasks


async def add(tx: Transaction, kind: Kind, item: Item | None = None) -> None:
    await tx.insert(search_queue, {"kind": kind, **(item or Item("", ""))._asdict(), "first_key": 0})


async def finish(tx: Transaction, tasks: Sequence[Task]) -> None:
    """Deletes tasks, which must all be of one kind."""
    if ids := [task.task_id for task in tasks]:
        await tx.fetch(_FINISH, kind=tasks[0].kind, first=min(ids), last=max(ids), ids=ids)


async def cancel_additions(tx: Transaction, removals: Sequence[Task]) -> None:
    """Deletes the tasks that would index a source which has since been removed whole."""
    if whole := [task for task in removals if not task.first_key]:
        await tx.fetch(_CANCEL_ADDITIONS, sources=[t.source_id for t in whole], ids=[t.task_id for t in whole])
