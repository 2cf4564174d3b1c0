"""Commands on an existing execution: resume it, change its MCP mode, and stop it."""

from datetime import timedelta

from wakeline.runtime.v1.execution_pb2 import ExecutionError, ExecutionEvent, McpModeChanged
from wakeline.runtime.v1.service_pb2 import ResumeRequest
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.errors import PermissionDenied
from wakeline_chassis.work.lease import Lease
from wakeline_runtime.config.agents_schema import Agents
from wakeline_runtime.errors import BelongsToReplay, ExecutionEnded, InputExists, ProfileNotFound
from wakeline_runtime.executions import admission, lifecycle
from wakeline_runtime.executions.launch_settings import one_of
from wakeline_runtime.store import event_log
from wakeline_runtime.store.queries import executions, runs
from wakeline_runtime.store.records import STOPPED, UNDER_WAY, Execution, Run

DEFAULT_GRACE = timedelta(seconds=5)
MAX_GRACE = timedelta(seconds=20)
# After the grace period, the replica that runs the turn has this long to record how it ended.
WIND_DOWN = timedelta(seconds=5)


async def lock_for_command(tx: Transaction, execution_id: str) -> Execution:
    """Locks an execution for a command. Members may not steer a task's agent: it could pass their own change."""
    execution = await executions.get(tx, execution_id=execution_id, lock=True)
    if execution.replay_id:
        raise BelongsToReplay
    if execution.is_child:
        raise PermissionDenied("A child run takes its work from its parent alone. It can only be stopped.")
    if execution.task_id and not tx.caller.sees_whole_tenant:
        raise PermissionDenied("Only an operator or the platform may steer an execution that has a task.")
    return execution


async def resume(tx: Transaction, agents: Agents, request: ResumeRequest) -> Run:
    execution = await lock_for_command(tx, request.execution_id)
    if execution.erased:
        raise ExecutionEnded("The execution's session is deleted.")
    if earlier := await runs.find(tx, execution_id=execution.execution_id, input_id=request.input_id):
        if earlier.input_digest != lifecycle.input_digest(request.prompt, request.attachments, request.result_schema):
            raise InputExists
        return earlier
    profile = agents.for_tenant(tx.tenant).get(execution.profile)
    admission.check_prompt(request.prompt, request.attachments)
    admission.check_attachments(
        agents, profile, execution.settings.model, request.prompt, request.attachments, "attachments"
    )
    await admission.check_can_add_turn(tx, agents, execution)
    return await lifecycle.add_turn(
        tx, execution, request.input_id, request.prompt, request.attachments, request.result_schema
    )


async def set_mode(tx: Transaction, agents: Agents, execution_id: str, mode: str) -> Execution:
    execution = await lock_for_command(tx, execution_id)
    profile = agents.for_tenant(tx.tenant).get(execution.profile)
    if profile is None:
        raise ProfileNotFound(execution.profile)
    if one_of("mcp_mode", mode, list(profile.modes)) == execution.mcp_mode:
        return execution
    if not execution.accepts_commands:
        raise ExecutionEnded
    changed = ExecutionEvent(mcp_mode_changed=McpModeChanged(mcp_mode=mode))
    return await event_log.add(tx, execution, [changed], mcp_mode=mode, commands=execution.commands + 1)


async def stop(
    tx: Transaction, execution: Execution, why: ExecutionError, grace: timedelta = DEFAULT_GRACE
) -> Execution:
    """Asks a running execution to stop within `grace`, or ends one that is not running at once."""
    if not execution.accepts_commands:
        return execution
    if execution.status not in UNDER_WAY:
        return await force_stop(tx, execution, why)
    deadline = tx.now + grace
    tx.schedule(lifecycle.FORCED_STOP_WORK, execution.execution_id, deadline + WIND_DOWN)
    return await executions.update(tx, execution, stop=why, stop_deadline=deadline, commands=execution.commands + 1)


async def force_stop(tx: Transaction, execution: Execution, why: ExecutionError) -> Execution:
    """Ends an execution at once. A replica that is running it loses its lease, and so stops writing."""
    execution = await lifecycle.end(tx, execution, STOPPED, why)
    await tx.unschedule(lifecycle.turn_work(execution), execution.execution_id)
    return execution


async def force_stop_if_overdue(lease: Lease) -> None:
    """Ends an execution that was asked to stop, if its replica did not end it within the grace period."""
    async with lease.transaction() as tx:
        execution = await executions.find(tx, execution_id=lease.subject, lock=True)
        if execution and execution.stop and not execution.end_time:
            await force_stop(tx, execution, execution.stop)
