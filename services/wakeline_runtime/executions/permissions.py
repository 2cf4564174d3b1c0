"""Answers or cancels the permission requests of an ACP agent that are waiting for a person."""

from wakeline.runtime.v1 import execution_pb2 as pb
from wakeline.runtime.v1.execution_pb2 import ExecutionEvent, PermissionAnswer
from wakeline_chassis.database.transaction import Transaction
from wakeline_runtime.store import event_log
from wakeline_runtime.store.queries import permissions
from wakeline_runtime.store.records import Execution, Permission


async def answer(
    tx: Transaction, execution: Execution, permission_id: str, *, allow: bool
) -> PermissionAnswer.ValueType:
    """Answers a permission request, and returns the answer in effect. The first answer wins."""
    permission = await permissions.get(tx, execution_id=execution.execution_id, permission_id=permission_id)
    if permission.answer:
        return permission.answer
    given = pb.PERMISSION_ANSWER_ALLOWED if allow else pb.PERMISSION_ANSWER_REJECTED
    await event_log.add(tx, execution, [await _set_answer(tx, permission, given)], commands=execution.commands + 1)
    return given


async def cancel_waiting(tx: Transaction, execution: Execution) -> list[ExecutionEvent]:
    waiting = permissions.select(tx, execution_id=execution.execution_id, answer=pb.PERMISSION_ANSWER_UNSPECIFIED)
    return [await _set_answer(tx, each, pb.PERMISSION_ANSWER_CANCELLED) for each in await permissions.all(tx, waiting)]


async def _set_answer(tx: Transaction, permission: Permission, given: PermissionAnswer.ValueType) -> ExecutionEvent:
    await permissions.update(tx, permission, answer=given)
    answered = pb.PermissionAnswered(permission_id=permission.permission_id, answer=given)
    return ExecutionEvent(run_id=permission.run_id, permission_answered=answered)
