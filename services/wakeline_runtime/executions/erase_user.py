"""Stops a user's executions, and then erases them."""

import sqlalchemy as sa

from wakeline.runtime.v1.execution_pb2 import ExecutionError
from wakeline_chassis.database.columns import is_one_of
from wakeline_chassis.database.tables import work
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.erasure import batches
from wakeline_runtime.executions import commands
from wakeline_runtime.store import tables
from wakeline_runtime.store.record_tables import executions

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
