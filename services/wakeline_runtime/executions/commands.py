"""What a caller can ask of an execution that exists."""

from collections.abc import Sequence
from datetime import timedelta

from wakeline.history.v1.entry_pb2 import Media
from wakeline.runtime.v1.execution_pb2 import ExecutionError, ExecutionEvent, McpModeChanged
from wakeline.runtime.v1.service_pb2 import ResumeRequest
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.errors import Overloaded, PermissionDenied
from wakeline_chassis.work.lease import Lease
from wakeline_runtime.config.profiles import Agents, ModelChoice, Profile
from wakeline_runtime.errors import ExecutionEnded, InputExists, ProfileNotFound, TooManyTurns
from wakeline_runtime.executions import lifecycle, work_kinds
from wakeline_runtime.executions.launch_settings import one_of
from wakeline_runtime.models.settings_negotiation import ModelSettings
from wakeline_runtime.store import events, quotas, turns
from wakeline_runtime.store.queries import executions, runs
from wakeline_runtime.store.records import MAX_TURNS, MAX_WAITING_TURNS, READY, STOPPED, UNDER_WAY, Execution, Run
from wakeline_runtime.transcript import attachments

DEFAULT_GRACE = timedelta(seconds=5)
MAX_GRACE = timedelta(seconds=20)
# After the grace, the replica that holds it has this long to write down how it ended.
WINDING_UP = timedelta(seconds=5)


async def steered(tx: Transaction, execution_id: str) -> Execution:
    """Whoever could steer a task's agent could have it pass their own pull request."""
    execution = await executions.get(tx, execution_id=execution_id, lock=True)
    if execution.task_id and not tx.caller.sees_whole_tenant:
        raise PermissionDenied("Only an operator or the platform may steer an execution that has a task.")
    return execution


def check_attachments(
    agents: Agents, profile: Profile | None, model: str, prompt: str, media: Sequence[Media], field: str
) -> None:
    """An outside agent says what it takes only when it starts. A turn whose profile is gone fails by that name."""
    attachments.check_well_formed(media, field)
    choice = ModelChoice.parse(model)
    if media and profile and not profile.is_acp and (provider := agents.providers.get(choice.provider)):
        settings = ModelSettings.initial(provider, choice)
        attachments.check_sendable(prompt, media, field, profile, settings.api, settings.input_tokens)


async def check_room_to_wait(tx: Transaction, agents: Agents) -> None:
    """For callers, who can be told to come back. A task's event that was held instead would block other tenants'."""
    limit = agents.limits(tx.tenant).pending_executions
    if await quotas.pending(tx, up_to=limit) >= limit:
        raise Overloaded(f"The tenant may have {limit:,} pending executions.", retry_after=5)


async def resume(tx: Transaction, agents: Agents, request: ResumeRequest) -> Run:
    execution = await steered(tx, request.execution_id)
    if execution.erased:
        raise ExecutionEnded("The execution's session is deleted.")
    if earlier := await runs.find(tx, execution_id=execution.execution_id, input_id=request.input_id):
        if earlier.input_digest != lifecycle.input_digest(request.prompt, request.attachments):
            raise InputExists
        return earlier
    profile = agents.for_tenant(tx.tenant).get(execution.profile)
    check_attachments(agents, profile, execution.settings.model, request.prompt, request.attachments, "attachments")
    if not execution.takes_commands:
        raise ExecutionEnded
    if execution.turns >= MAX_TURNS:
        raise TooManyTurns(f"An execution has at most {MAX_TURNS} turns. To go on, launch another on its session.")
    if len(await turns.unfinished(tx, execution)) > MAX_WAITING_TURNS:
        raise Overloaded(f"At most {MAX_WAITING_TURNS} inputs may wait in an execution.", retry_after=5)
    if execution.status == READY:
        await check_room_to_wait(tx, agents)
    return await lifecycle.add_turn(tx, execution, request.input_id, request.prompt, request.attachments)


async def set_mode(tx: Transaction, agents: Agents, execution_id: str, mode: str) -> Execution:
    execution = await steered(tx, execution_id)
    profile = agents.for_tenant(tx.tenant).get(execution.profile)
    if profile is None:
        raise ProfileNotFound(execution.profile)
    if one_of("mcp_mode", mode, list(profile.modes)) == execution.mcp_mode:
        return execution
    if not execution.takes_commands:
        raise ExecutionEnded
    changed = ExecutionEvent(mcp_mode_changed=McpModeChanged(mcp_mode=mode))
    return await events.add(tx, execution, [changed], mcp_mode=mode, commands=execution.commands + 1)


async def stop(
    tx: Transaction, execution: Execution, why: ExecutionError, grace: timedelta = DEFAULT_GRACE
) -> Execution:
    if not execution.takes_commands:
        return execution
    if execution.status not in UNDER_WAY:
        return await force_stop(tx, execution, why)
    deadline = tx.now + grace
    tx.schedule(work_kinds.FORCED_STOP, execution.execution_id, deadline + WINDING_UP)
    return await executions.update(tx, execution, stop=why, stop_deadline=deadline, commands=execution.commands + 1)


async def force_stop(tx: Transaction, execution: Execution, why: ExecutionError) -> Execution:
    """A replica that still holds it loses its lease, so it writes nothing more and ends its processes."""
    execution = await lifecycle.end(tx, execution, STOPPED, why)
    await tx.unschedule(work_kinds.EXECUTION, execution.execution_id)
    return execution


async def enforce_stop(lease: Lease) -> None:
    async with lease.transaction() as tx:
        execution = await executions.find(tx, execution_id=lease.subject, lock=True)
        if execution and execution.stop and not execution.end_time:
            await force_stop(tx, execution, execution.stop)
