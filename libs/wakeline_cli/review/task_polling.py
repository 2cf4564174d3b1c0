"""Polls a review task until its review is published and its run is fully recorded."""

import contextlib
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

import wakeline
from wakeline.publisher.v1 import admin_pb2, audit_pb2, task_pb2
from wakeline.publisher.v1.service_pb2 import GetPublicationRequest, GetTaskRequest
from wakeline.publisher.v1.task_pb2 import Task
from wakeline.runtime.v1.service_pb2 import GetExecutionRequest
from wakeline.trajectory.v1.run_pb2 import Run
from wakeline.trajectory.v1.service_pb2 import GetRunRequest
from wakeline.type.v1 import receipt_pb2
from wakeline_cli import terminal
from wakeline_cli.command_hints import invocation
from wakeline_cli.errors import CliError, ExitCode, exit_code_of
from wakeline_cli.github.tasks import publications
from wakeline_wording import reasons

T = TypeVar("T")

# A wait is polled at a fifth of its age, so a quick step is noticed soon and a long one costs few calls.
_SHORTEST_POLL_SECONDS, _LONGEST_POLL_SECONDS = 0.02, 0.25
_STEP_SECONDS = 180
# Longer than any profile lets a run take.
_REVIEW_SECONDS = 3600
ENDED = (task_pb2.TASK_STATUS_COMPLETED, task_pb2.TASK_STATUS_FAILED, task_pb2.TASK_STATUS_CANCELLED)


def follow_delivery(client: wakeline.Client, delivery_id: str) -> Run:
    task_id = _poll_until("the webhook to open a task", lambda: _task_id(client, delivery_id), "status")
    return follow_task(client, task_id)


def follow_task(client: wakeline.Client, task_id: str) -> Run:
    """Returns a task's run, with its children's usage, once it ends. Raises `CliError` if no review was published."""
    hint = f"reviews show {task_id}"
    task = _poll_until("an agent to take the task", lambda: _claimed_task(client, task_id), hint)
    if not task.run_id:
        raise CliError(f"No review was published. {reasons.explain_task(task)} See: {invocation()} {hint}")
    terminal.progress(f"The agent is reviewing, as run {task.run_id}")
    run = _poll_until("the agent", lambda: _complete_run(client, task.run_id), hint, _REVIEW_SECONDS)
    for notice in client.explain.steps(run.run_id).notices:
        terminal.progress(f"Wakeline, {notice.name}: {notice.output.text}")
    task = _poll_until("the review to be published", lambda: _ended_task(client, task_id), hint)
    # A platform that this command started stops with it, and would leave a check in progress on GitHub.
    with contextlib.suppress(wakeline.PermissionDenied):
        _poll_until("the last writes to GitHub", lambda: is_settled(client, task_id), hint)
    if task.status == task_pb2.TASK_STATUS_COMPLETED:
        _poll_until("the run's receipt", lambda: _complete_run(client, run.run_id, task.publication_id), hint)
        return _poll_until("the child runs' records", lambda: _run_with_children(client, run.run_id), hint)
    error = client.runtime.GetExecution(GetExecutionRequest(execution_id=run.execution_id)).execution.error
    cause = error.message or f"No review was published. {reasons.explain_task(task)}"
    raise CliError(f"{cause} See: {invocation()} why {run.run_id}", exit_code_of(error.reason))


def follow_publication(client: wakeline.Client, task_id: str) -> None:
    """Waits for a task that publishes an existing review, and so has no run. Raises `CliError` if it does not."""
    task = _poll_until("the review to be published", lambda: _ended_task(client, task_id), f"reviews show {task_id}")
    if task.status != task_pb2.TASK_STATUS_COMPLETED:
        raise CliError(f"No review was published. {reasons.explain_task(task)}")


def delivery_task_ids(client: wakeline.Client, delivery_id: str) -> Sequence[str]:
    return client.github_admin.GetDelivery(admin_pb2.GetDeliveryRequest(delivery_id=delivery_id)).delivery.task_ids


def _task_id(client: wakeline.Client, delivery_id: str) -> str | None:
    delivery = client.github_admin.GetDelivery(admin_pb2.GetDeliveryRequest(delivery_id=delivery_id)).delivery
    if delivery.status == audit_pb2.DELIVERY_STATUS_IGNORED:
        raise CliError(f"The publisher ignored the pull request. {reasons.explain_delivery(delivery)}")
    return next(iter(delivery.task_ids), None)


def _claimed_task(client: wakeline.Client, task_id: str) -> Task | None:
    task = client.publisher.GetTask(GetTaskRequest(task_id=task_id)).task
    return task if task.run_id or task.status in ENDED else None


def _ended_task(client: wakeline.Client, task_id: str) -> Task | None:
    task = client.publisher.GetTask(GetTaskRequest(task_id=task_id)).task
    if task.status in ENDED:
        return task
    if task.publication_id:
        receipt = client.publisher.GetPublication(
            GetPublicationRequest(publication_id=task.publication_id)
        ).publication.receipt
        if receipt.code == "awaiting_approval":
            raise CliError(f"The review waits for an operator's approval. See: {invocation()} reviews show {task_id}")
    return None


def is_settled(client: wakeline.Client, task_id: str) -> bool:
    """Returns whether a task's writes to GitHub are done, ignoring delayed sweeps and those awaiting approval."""
    receipts = (each.receipt for each in publications(client, task_id, receipt_pb2.PUBLICATION_STATUS_PENDING))
    return all(each.kind == receipt_pb2.PUBLICATION_KIND_SWEEP or each.code == "awaiting_approval" for each in receipts)


def _complete_run(client: wakeline.Client, run_id: str, publication_id: str = "") -> Run | None:
    """Returns the run if it has ended with all its steps and the given publication's receipt, otherwise None."""
    try:
        run = client.trajectory.GetRun(GetRunRequest(run_id=run_id)).run
    except wakeline.NotFound:
        return None
    published = {
        each.publication_id for each in run.receipts if each.status == receipt_pb2.PUBLICATION_STATUS_PUBLISHED
    }
    has_ended = run.termination and run.HasField("start_time") and not run.missing_steps
    return run if has_ended and publication_id in published | {""} else None


def _run_with_children(client: wakeline.Client, run_id: str) -> Run | None:
    explanation = client.explain.costs(run_id)
    is_recorded = all(child.termination and not child.missing_steps for child in explanation.children)
    return explanation.run_with_children if is_recorded else None


def _poll_until(what: str, poll: Callable[[], T | None], hint: str, seconds: float = _STEP_SECONDS) -> T:
    began = time.monotonic()
    with terminal.spinner(f"Waiting for {what}"):
        while (waited := time.monotonic() - began) < seconds:
            # A service that died is being restarted, and the review goes on when it is back.
            with contextlib.suppress(wakeline.Unavailable):
                if found := poll():
                    return found
            time.sleep(min(max(waited / 5, _SHORTEST_POLL_SECONDS), _LONGEST_POLL_SECONDS))
    raise CliError(f"Gave up waiting for {what} after {seconds:g} s. See: {invocation()} {hint}", ExitCode.UNAVAILABLE)
