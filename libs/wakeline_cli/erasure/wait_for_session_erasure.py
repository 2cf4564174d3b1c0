"""Waits for the runtime to erase a deleted session's text, before a temporary local platform stops."""

import time

import wakeline
from wakeline.runtime.v1.service_pb2 import ListExecutionsRequest
from wakeline_cli import terminal
from wakeline_cli.command_hints import invocation
from wakeline_cli.paging import iter_items
from wakeline_cli.platform_client import is_kept_running, remote_services

_POLL_SECONDS = 0.1
_WAIT_SECONDS = 60


def wait_until_erased(client: wakeline.Client, session_id: str) -> None:
    """Polls until the session's executions are erased, so that `executions show` cannot print their text."""
    if remote_services() or is_kept_running():
        return
    deadline = time.monotonic() + _WAIT_SECONDS
    for execution in iter_items(
        client.runtime.ListExecutions, ListExecutionsRequest(session_id=session_id), "executions"
    ):
        while not next(client.events(execution.execution_id)).erased:
            if time.monotonic() > deadline:
                terminal.warning(f"The session's executions keep their text until you run: {invocation()} up")
                return
            time.sleep(_POLL_SECONDS)
