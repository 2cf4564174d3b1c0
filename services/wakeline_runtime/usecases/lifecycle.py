"""An execution from its launch to its end."""

import uuid
from datetime import UTC, datetime
from typing import Any

from wakeline.publisher.v1.events_pb2 import TaskRequested
from wakeline.runtime.v1.events_pb2 import RunEnded, RunRecorded
from wakeline.runtime.v1.execution_pb2 import EXECUTION_STATUS_RUNNING
from wakeline.trajectory.v1.run_pb2 import RunRecord
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.text import cut
from wakeline_runtime.domain import review_prompt, steps, transcript
from wakeline_runtime.domain.execution import WORK, Ending, Execution, Run
from wakeline_runtime.domain.profiles import Agents, Profile
from wakeline_runtime.store.records import executions, runs


async def launch(tx: Transaction, agents: Agents, task: TaskRequested) -> None:
    """An unknown profile is launched too, so that it fails where people look, and its task is closed."""
    execution = Execution(
        execution_id=uuid.uuid4().hex,
        owner=task.owner,
        session_id=uuid.uuid4().hex,
        task_id=task.task_id,
        request_id=task.request_id,
        pull_request=task.pull_request,
        profile=task.agent_profile,
        create_time=tx.now,
    )
    if not await executions.insert_new(tx, execution):
        return
    profile = agents.for_tenant(tx.tenant).get(task.agent_profile)
    run = Run(
        run_id=uuid.uuid4().hex,
        execution_id=execution.execution_id,
        number=1,
        input_id=task.request_id or task.task_id,
        prompt=task.prompt,
        provider=profile.provider if profile else "",
        model=profile.model if profile else "",
        endpoint=agents.providers[profile.provider].endpoint if profile else "",
    )
    await runs.insert_new(tx, run)
    tx.schedule(WORK, execution.execution_id)


async def start(tx: Transaction, execution: Execution, run: Run, profile: Profile | None) -> Run:
    # This replica's clock, because the steps that follow are timed by it.
    now = datetime.now(UTC)
    await executions.update(tx, execution, status=EXECUTION_STATUS_RUNNING, start_time=execution.start_time or now)
    instructions, prompt = transcript.opening(run, review_prompt.TEXT)
    return await record(
        tx,
        execution,
        await runs.update(tx, run, start_time=now),
        execution_id=execution.execution_id,
        task_id=execution.task_id,
        pull_request=execution.pull_request,
        agent_id=execution.profile,
        agent_version=profile.version if profile else "",
        tier=profile.tier if profile else "",
        model=run.model,
        start_time=now,
        steps=steps.opening(instructions, prompt, now),
    )


async def finish(tx: Transaction, execution: Execution, run: Run, ending: Ending) -> None:
    now = datetime.now(UTC)
    run = await runs.update(tx, run, termination=ending.termination)
    await executions.update(
        tx,
        execution,
        status=ending.status,
        end_time=now,
        error_reason=ending.reason,
        error_message=ending.message,
        last_answer=cut(ending.answer, steps.MAX_TEXT_BYTES),
    )
    await record(tx, execution, run, end_time=now, termination=ending.termination, step_total=run.step_total)
    tx.emit(
        RunEnded(
            run_id=run.run_id,
            execution_id=execution.execution_id,
            task_id=execution.task_id,
            termination=ending.termination,
        )
    )


async def record(tx: Transaction, execution: Execution, run: Run, **part: Any) -> Run:
    """Every part names its owner and its session, because any may be the first to arrive, even after an erasure."""
    tx.emit(
        RunRecorded(run=RunRecord(run_id=run.run_id, owner=execution.owner, session_id=execution.session_id, **part))
    )
    if "steps" not in part:
        return run
    # Set, not incremented, so that repeating a commit whose answer was lost does not count a step twice.
    return await runs.update(tx, run, step_total=run.step_total + len(part["steps"]))
