"""Stops a review's agents on Ctrl-C, so that an unwanted review stops costing money."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

import wakeline
from wakeline.publisher.v1.service_pb2 import GetTaskRequest
from wakeline.runtime.v1.service_pb2 import ListExecutionsRequest, StopRequest
from wakeline_cli import terminal
from wakeline_cli.command_hints import invocation
from wakeline_cli.errors import CliError, ExitCode
from wakeline_cli.review.task_polling import ENDED, is_settled

_POLL_SECONDS = 0.1
_TIMEOUT_SECONDS = 30


@contextmanager
def cancel_on_interrupt(client: wakeline.Client, task_ids: Callable[[], Sequence[str]]) -> Iterator[None]:
    """Stops the tasks' executions on Ctrl-C. It polls, because tasks and executions may not exist yet."""
    try:
        yield
    except KeyboardInterrupt:
        terminal.progress("Stopping the review. Press Ctrl-C again to leave without waiting.")
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        with suppress(KeyboardInterrupt, wakeline.WakelineError):
            while time.monotonic() < deadline:
                # A list, so that every agent is stopped before any is waited for.
                if (finished := [_stop_task(client, each) for each in task_ids()]) and all(finished):
                    raise CliError("Interrupted. The review was stopped.", ExitCode.INTERRUPTED) from None
                time.sleep(_POLL_SECONDS)
        message = f"Interrupted. The review may still be going on. See: {invocation()} executions list"
        raise CliError(message, ExitCode.INTERRUPTED) from None


def _stop_task(client: wakeline.Client, task_id: str) -> bool:
    """Stops a task's executions, and returns whether the task has ended and its writes to GitHub are done.

    Stopping the platform any earlier would leave the check in progress on GitHub.
    """
    for execution in client.runtime.ListExecutions(ListExecutionsRequest(task_id=task_id)).executions:
        if not execution.HasField("end_time"):
            request = StopRequest(execution_id=execution.execution_id, reason="The review was interrupted.")
            request.grace_period.FromSeconds(1)
            client.runtime.Stop(request)
    if client.publisher.GetTask(GetTaskRequest(task_id=task_id)).task.status not in ENDED:
        return False
    with suppress(wakeline.PermissionDenied):
        return is_settled(client, task_id)
    return True
