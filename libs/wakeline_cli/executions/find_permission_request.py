"""Finds an outside agent's permission request by reading the execution's events."""

import wakeline
from wakeline.runtime.v1.execution_pb2 import PermissionRequested
from wakeline.runtime.v1.service_pb2 import GetExecutionRequest
from wakeline_cli import id_prefixes, terminal
from wakeline_cli.command_hints import command
from wakeline_cli.errors import BadInput, CliError, ExitCode


def find_request(client: wakeline.Client, execution_id: str, given: str | None) -> PermissionRequested:
    """Returns the permission request with that id prefix or, without one, the only pending request."""
    asked, answered = _read_requests(client, execution_id)
    see = f"See: {command('executions', 'watch', execution_id)}"
    if given:
        if full_id := id_prefixes.match_prefix(
            "permission", given, sorted(each for each in asked if each.startswith(given))
        ):
            return asked[full_id]
        raise CliError(f"No request for permission has the id {given}. {see}", ExitCode.NOT_FOUND)
    waiting = [each for each in asked if each not in answered]
    if not waiting:
        raise CliError(f"No request for permission waits. {see}", ExitCode.NOT_FOUND)
    if len(waiting) > 1:
        raise BadInput(f"Name one of the requests that wait: {', '.join(waiting)}. {see}")
    return asked[waiting[0]]


@terminal.spinner("Reading the execution's events")
def _read_requests(client: wakeline.Client, execution_id: str) -> tuple[dict[str, PermissionRequested], set[str]]:
    last = client.runtime.GetExecution(GetExecutionRequest(execution_id=execution_id)).execution.last_sequence
    asked, answered = {}, set()
    for event in client.events(execution_id) if last else ():
        if event.permission_requested.waits:
            asked[event.permission_requested.permission_id] = event.permission_requested
        answered.add(event.permission_answered.permission_id)
        if event.sequence >= last:
            break
    return asked, answered
