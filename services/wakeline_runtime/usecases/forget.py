"""What the deletion of a session means for its executions."""

from wakeline.history.v1.events_pb2 import SessionDeleted
from wakeline_chassis.database.transaction import Transaction
from wakeline_runtime.domain.execution import SESSION_DELETED
from wakeline_runtime.store import tables
from wakeline_runtime.store.records import executions, runs
from wakeline_runtime.usecases import lifecycle


async def forget_session(tx: Transaction, deleted: SessionDeleted) -> None:
    """A replica that is still at work on one finds its session gone at its next append, and its run ended."""
    of_session = executions.select(tx, session_id=deleted.session_id, owner=deleted.owner)
    in_order = of_session.order_by(tables.executions.c.execution_id).with_for_update(key_share=True)
    for execution in await executions.all(tx, in_order):
        for run in await runs.all(tx, runs.select(tx, execution_id=execution.execution_id)):
            if not run.termination:
                await lifecycle.finish(tx, execution, run, SESSION_DELETED)
            await runs.update(tx, run, prompt="")
        await executions.update(tx, execution, last_answer="")
