"""Finds the executions that belong to a session, or to a task's request."""

import sqlalchemy as sa

from wakeline_chassis.database.transaction import Transaction
from wakeline_runtime.store import tables
from wakeline_runtime.store.record_tables import executions
from wakeline_runtime.store.records import COMPLETED, Execution

_execution = tables.executions.c


async def lock_of_session(tx: Transaction, session_id: str, owner: str) -> list[Execution]:
    of_session = executions.select(tx, session_id=session_id, owner=owner)
    return await executions.all(tx, of_session.order_by(_execution.execution_id).with_for_update(key_share=True))


async def lock_of_request(tx: Transaction, task_id: str, request_id: str) -> list[Execution]:
    of_request = executions.select(tx, task_id=task_id).where(_serves(request_id))
    return await executions.all(tx, of_request.order_by(_execution.execution_id).with_for_update(key_share=True))


async def is_request_erased(tx: Transaction, task_id: str, request_id: str, owner: str) -> bool:
    erased = executions.select(tx, task_id=task_id, owner=owner, erased=True).where(_serves(request_id))
    return await tx.first(erased.limit(1)) is not None


async def last_completed(tx: Transaction, task_id: str, owner: str, profile: str) -> Execution | None:
    """Of those that the publisher requested, and whose session is not deleted."""
    same = executions.select(tx, task_id=task_id, owner=owner, profile=profile, status=COMPLETED, erased=False)
    latest = same.where(_execution.request_id.is_not(None)).order_by(_execution.create_time.desc()).limit(1)
    return next(iter(await executions.all(tx, latest)), None)


def _serves(request_id: str) -> sa.ColumnElement[bool]:
    """One that a caller launched on the task names no request, and serves them all."""
    return sa.or_(_execution.request_id == request_id, _execution.request_id.is_(None))
