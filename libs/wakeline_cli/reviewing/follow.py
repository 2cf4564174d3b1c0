"""Follows a webhook until its review is published and its run is whole."""

import time
from collections.abc import Callable
from typing import TypeVar

import wakeline
from wakeline.publisher.v1 import admin_pb2, connection_pb2, task_pb2
from wakeline.publisher.v1.service_pb2 import GetTaskRequest
from wakeline.runtime.v1.service_pb2 import GetExecutionRequest
from wakeline.trajectory.v1.run_pb2 import Run
from wakeline.trajectory.v1.service_pb2 import GetRunRequest
from wakeline.type.v1 import receipt_pb2
from wakeline_cli import terminal
from wakeline_cli.errors import CliError, ExitCode
from wakeline_cli.invocation import invocation

T = TypeVar("T")

_POLL_SECONDS = 0.1
_HOP_SECONDS = 180
# Past the longest that a profile lets a run take.
_REVIEW_SECONDS = 3600
_STILL_WORKING_SECONDS = 10
_EXIT_CODES = {
    "MODEL_UNREACHABLE": ExitCode.UNAVAILABLE,
    "MODEL_TIMEOUT": ExitCode.UNAVAILABLE,
    "MODEL_RATE_LIMITED": ExitCode.UNAVAILABLE,
    "MODEL_PROVIDER_ERROR": ExitCode.UNAVAILABLE,
    "MODEL_UNAUTHORIZED": ExitCode.DENIED,
}


def follow(client: wakeline.Client, delivery_id: str) -> Run:
    """Raises unless the review was published."""
    request = GetTaskRequest(task_id=_wait("the webhook to open a task", lambda: _task_id(client, delivery_id)))
    run_id = _wait("an agent to take the task", lambda: client.publisher.GetTask(request).task.run_id)
    terminal.progress(f"The agent is reviewing, as run {run_id}")
    _wait("the agent", lambda: (run := _run(client, run_id)) and run.termination, _REVIEW_SECONDS)
    run = _wait("the review to be published", lambda: _whole(_run(client, run_id)))

    task = client.publisher.GetTask(request).task
    if task.status != task_pb2.TASK_STATUS_COMPLETED:
        error = client.runtime.GetExecution(GetExecutionRequest(execution_id=run.execution_id)).execution.error
        cause = error.message or f"No review was published: {task.reason.replace('_', ' ')}."
        raise CliError(f"{cause} See: {invocation()} why {run_id}", _EXIT_CODES.get(error.reason, ExitCode.FAILED))
    return run


def _task_id(client: wakeline.Client, delivery_id: str) -> str | None:
    delivery = client.github_admin.GetDelivery(admin_pb2.GetDeliveryRequest(delivery_id=delivery_id)).delivery
    if delivery.status == connection_pb2.DELIVERY_STATUS_IGNORED:
        raise CliError(f"The publisher ignored the pull request: {delivery.reason.replace('_', ' ')}.")
    return next(iter(delivery.task_ids), None)


def _run(client: wakeline.Client, run_id: str) -> Run | None:
    try:
        return client.trajectory.GetRun(GetRunRequest(run_id=run_id)).run
    except wakeline.NotFound:
        return None


def _whole(run: Run | None) -> Run | None:
    """Every task ends with one of these receipts, which says that nothing more will be published."""
    if run is None or run.missing_steps or not run.HasField("start_time"):
        return None
    is_over = any(
        receipt.kind == receipt_pb2.PUBLICATION_KIND_CLEANUP
        or (receipt.kind, receipt.status)
        == (receipt_pb2.PUBLICATION_KIND_ASSESSMENT, receipt_pb2.PUBLICATION_STATUS_PUBLISHED)
        for receipt in run.receipts
    )
    return run if is_over else None


def _wait(what: str, look: Callable[[], T | None], seconds: float = _HOP_SECONDS) -> T:
    began = said = time.monotonic()
    while (now := time.monotonic()) < began + seconds:
        try:
            if found := look():
                return found
        except wakeline.Unavailable:
            pass  # A service that died is being restarted, and the review goes on when it is back.
        if now > said + _STILL_WORKING_SECONDS:
            terminal.progress(f"Waiting for {what} ({now - began:.0f} s)")
            said = now
        time.sleep(_POLL_SECONDS)
    raise CliError(f"Gave up waiting for {what} after {seconds:g} s. See: {invocation()} status", ExitCode.UNAVAILABLE)
