"""Launches and stops executions when the publisher requests or cancels a task."""

import uuid
from typing import Any

from wakeline.history.v1.session_pb2 import SessionSettings
from wakeline.publisher.v1.events_pb2 import TaskCancelled, TaskRequested
from wakeline.runtime.v1.execution_pb2 import ExecutionError
from wakeline.runtime.v1.service_pb2 import LaunchSettings
from wakeline_chassis.database.transaction import Transaction
from wakeline_runtime.config.agents_schema import Agents
from wakeline_runtime.executions import launch_settings, lifecycle, resume_and_stop
from wakeline_runtime.executions.launch import insert_execution
from wakeline_runtime.store import queries
from wakeline_runtime.store.queries import executions, runs
from wakeline_runtime.store.records import Execution


async def launch(tx: Transaction, agents: Agents, task: TaskRequested) -> None:
    """Launches a task's execution, even for an unknown profile, so that it fails visibly and the task is closed."""
    if not task.agent_profile:
        return
    settings = LaunchSettings(profile=task.agent_profile, task_id=task.task_id, prompt=task.prompt, end_when_idle=True)
    if profile := agents.for_tenant(tx.tenant).get(task.agent_profile):
        needs_workspace = agents.needs_workspace(profile)
        settings = launch_settings.with_defaults(settings, profile, SessionSettings(), needs_workspace=needs_workspace)
    execution = Execution(
        execution_id=uuid.uuid4().hex,
        owner=task.owner,
        session_id=uuid.uuid4().hex,
        request_id=task.request_id,
        pull_request=task.pull_request,
        create_time=tx.now,
        **launch_settings.columns(settings),
        **await _fork_source(tx, task),
    )
    if not await insert_execution(tx, agents, execution, settings, task.request_id or task.task_id):
        await _repeat_run_ended(tx, task)


async def cancel(tx: Transaction, task: TaskCancelled) -> None:
    """Stops a cancelled task's executions. One that is launched after this stops when `AttachRun` refuses it."""
    why = ExecutionError(reason="TASK_CANCELLED", message=f"The task was cancelled: {task.reason.replace('_', ' ')}.")
    for execution in await queries.lock_of_request(tx, task.task_id, task.request_id):
        if not (await runs.get(tx, execution_id=execution.execution_id, number=1)).termination:
            await resume_and_stop.stop(tx, execution, why)


async def _repeat_run_ended(tx: Transaction, task: TaskRequested) -> None:
    """Emits RunEnded again for a repeated request, since the publisher may have lost it in a database restore."""
    execution = await executions.get(tx, task_id=task.task_id, request_id=task.request_id)
    run = await runs.get(tx, execution_id=execution.execution_id, number=1)
    if run.termination:
        lifecycle.emit_run_ended(tx, execution, run)


async def _fork_source(tx: Transaction, task: TaskRequested) -> dict[str, Any]:
    """Returns the checkpoint of the task's previous run to fork from, so that the agent remembers its findings.

    The session's head is not used, because the session's owner may have written to it since.
    """
    if execution := await queries.last_completed(tx, task.task_id, task.owner, task.agent_profile):
        run = await runs.get(tx, execution_id=execution.execution_id, number=1)
        return {"source_session_id": execution.session_id, "source_checkpoint_id": run.head_checkpoint_id}
    return {}
