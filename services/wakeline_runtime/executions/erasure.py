"""What the deletion of a session means for its executions."""

import sqlalchemy as sa

from wakeline.history.v1.events_pb2 import SessionDeleted
from wakeline.publisher.v1.events_pb2 import TaskRequested
from wakeline.runtime.v1.execution_pb2 import ExecutionError
from wakeline_chassis.database.columns import is_one_of
from wakeline_chassis.database.tables import work
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.erasure import batches
from wakeline_chassis.events import stored
from wakeline_runtime.executions import commands
from wakeline_runtime.store import events, queries, request_snapshots, tables, turns
from wakeline_runtime.store.queries import executions
from wakeline_runtime.store.records import SESSION_DELETED, Execution

# A request must have one.
_NO_PROMPT = "The prompt was deleted with its session."


async def erase_session(tx: Transaction, deleted: SessionDeleted) -> None:
    for execution in await queries.lock_of_session(tx, deleted.session_id, deleted.owner):
        if not execution.end_time:
            execution = await commands.force_stop(tx, execution, SESSION_DELETED)
        await erase(tx, execution)


async def erase(tx: Transaction, execution: Execution) -> None:
    """For one that has ended, which has had its private folders sent for removal."""
    error = execution.error
    if error and error != SESSION_DELETED:
        error = ExecutionError(reason=error.reason)
    # The digests go too, because each would confirm a guess at a prompt.
    await executions.update(
        tx,
        execution,
        erased=True,
        last_answer="",
        last_answer_truncated=None,
        error=error,
        stop=None,
        launch_digest=b"",
    )
    await turns.erase_inputs(tx, execution)
    await events.erase_text(tx, execution)
    await request_snapshots.erase(tx, execution)
    if execution.task_id:
        async for event_id, event in stored.find_parked(tx, TaskRequested, containing=execution.task_id):
            await redact(tx, event)
            await stored.replace_parked(tx, event_id, event)


async def redact(tx: Transaction, task: TaskRequested) -> None:
    """Takes the prompt out of a request that was launched all the same, in a session that is now deleted."""
    if await queries.is_request_erased(tx, task.task_id, task.request_id, task.owner):
        task.prompt = _NO_PROMPT


_STOPPED_AT_ONCE = 20
_ERASED_AT_ONCE = 200
_ERASED = ExecutionError(reason="OWNER_ERASED", message="The execution's owner was erased.")

_execution = tables.executions.c
_OF_EXECUTIONS = [t for t in batches.children_first(tables.metadata) if "execution_id" in t.c or "run_id" in t.c]


async def erase_user(tx: Transaction, user: str) -> int:
    theirs = executions.select(tx, owner=user)
    unended = theirs.where(_execution.end_time.is_(None)).order_by(_execution.execution_id).limit(_STOPPED_AT_ONCE)
    if at_work := await executions.all(tx, unended.with_for_update(key_share=True)):
        for execution in at_work:
            await commands.force_stop(tx, execution, _ERASED)
        return len(at_work)

    ids = list((await tx.execute(theirs.with_only_columns(_execution.execution_id).limit(_ERASED_AT_ONCE))).scalars())
    run_ids = sa.select(tables.runs.c.run_id).where(
        tx.in_tenant(tables.runs), is_one_of(tables.runs.c.execution_id, ids)
    )

    def of_these(table: sa.Table) -> batches.Condition:
        if table is work:
            return is_one_of(work.c.subject, ids)
        return is_one_of(table.c.execution_id, ids) if "execution_id" in table.c else table.c.run_id.in_(run_ids)

    return await batches.delete_in_order(tx, [work, *_OF_EXECUTIONS], of_these) if ids else 0
