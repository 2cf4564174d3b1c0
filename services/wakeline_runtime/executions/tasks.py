"""Launches and stops executions as the publisher requests and withdraws its tasks."""

import uuid
from typing import Any

from wakeline.history.v1.session_pb2 import SessionSettings
from wakeline.publisher.v1.events_pb2 import TaskCancelled, TaskRequested
from wakeline.runtime.v1.execution_pb2 import ExecutionError
from wakeline.runtime.v1.service_pb2 import LaunchSettings
from wakeline_chassis.database.transaction import Transaction
from wakeline_runtime.config.profiles import Agents
from wakeline_runtime.executions import commands, launch_settings, lifecycle
from wakeline_runtime.executions.launch import insert_execution
from wakeline_runtime.store import queries
from wakeline_runtime.store.queries import executions, runs
from wakeline_runtime.store.records import Execution


async def launch(tx: Transaction, agents: Agents, task: TaskRequested) -> None:
    """An unknown profile is launched too, so that it fails where people look, and its task is closed."""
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
    """If this overtakes the request, the execution is launched later and stops when `AttachRun` refuses it."""
    why = ExecutionError(reason="TASK_CANCELLED", message=f"The task was cancelled: {task.reason.replace('_', ' ')}.")
    for execution in await queries.lock_of_request(tx, task.task_id, task.request_id):
        if not (await runs.get(tx, execution_id=execution.execution_id, number=1)).termination:
            await commands.stop(tx, execution, why)


async def _repeat_run_ended(tx: Transaction, task: TaskRequested) -> None:
    """A publisher that asks again may have been restored to before it heard how the run ended."""
    execution = await executions.get(tx, task_id=task.task_id, request_id=task.request_id)
    run = await runs.get(tx, execution_id=execution.execution_id, number=1)
    if run.termination:
        lifecycle.emit_run_ended(tx, execution, run)


async def _fork_source(tx: Transaction, task: TaskRequested) -> dict[str, Any]:
    """An agent that is asked about its finding should remember it.

    It gets a fork at the checkpoint that its last run left, because the session's owner may have written there since.
    """
    if execution := await queries.last_completed(tx, task.task_id, task.owner, task.agent_profile):
        run = await runs.get(tx, execution_id=execution.execution_id, number=1)
        return {"source_session_id": execution.session_id, "source_checkpoint_id": run.head_checkpoint_id}
    return {}
