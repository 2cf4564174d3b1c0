"""Finds an outside agent's request for permission, which only the execution's events tell of."""

import wakeline
from wakeline.runtime.v1.execution_pb2 import PermissionRequested
from wakeline.runtime.v1.service_pb2 import GetExecutionRequest
from wakeline_cli import ids, terminal
from wakeline_cli.command_hints import command
from wakeline_cli.errors import CliError, ExitCode


def request_named(client: wakeline.Client, execution_id: str, given: str | None) -> PermissionRequested:
    """With no id, the only one that waits."""
    asked, answered = _so_far(client, execution_id)
    see = f"See: {command('executions', 'watch', execution_id)}"
    if given:
        if whole := ids.the_one("permission", given, sorted(each for each in asked if each.startswith(given))):
            return asked[whole]
        raise CliError(f"No request for permission has the id {given}. {see}", ExitCode.NOT_FOUND)
    waiting = [each for each in asked if each not in answered]
    if not waiting:
        raise CliError(f"No request for permission waits. {see}", ExitCode.NOT_FOUND)
    if len(waiting) > 1:
        raise CliError(f"Name one of the requests that wait: {', '.join(waiting)}. {see}", ExitCode.BAD_INPUT)
    return asked[waiting[0]]


@terminal.working("Reading the execution's events")
def _so_far(client: wakeline.Client, execution_id: str) -> tuple[dict[str, PermissionRequested], set[str]]:
    last = client.runtime.GetExecution(GetExecutionRequest(execution_id=execution_id)).execution.last_sequence
    asked, answered = {}, set()
    for event in client.events(execution_id) if last else ():
        if event.permission_requested.waits:
            asked[event.permission_requested.permission_id] = event.permission_requested
        answered.add(event.permission_answered.permission_id)
        if event.sequence >= last:
            break
    return asked, answered
