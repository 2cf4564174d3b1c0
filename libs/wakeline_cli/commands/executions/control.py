"""The `wakeline executions` commands stop, mode, allow and reject."""

from datetime import timedelta
from typing import Annotated

from wakeline_cli import id_prefixes, terminal
from wakeline_cli.command_hints import command
from wakeline_cli.commands import options
from wakeline_cli.commands.options import ExecutionArgument, JsonOption, option
from wakeline_cli.commands.time_options import parse_duration
from wakeline_cli.errors import BadInput, CliError
from wakeline_cli.platform_client import platform_client
from wakeline_cli.views import listing, output

PermissionArgument = Annotated[
    str | None, options.argument("PERMISSION", "The request's id or its beginning, if several wait.")
]

_LONGEST_GRACE = timedelta(seconds=20)


def stop(
    execution_id: ExecutionArgument,
    reason: Annotated[str | None, option("TEXT", "The reason, which is stored with the execution.")] = None,
    grace: Annotated[str, option("DURATION", "How long it may take to stop by itself, up to 20s.")] = "5s",
    as_json: JsonOption = False,
) -> None:
    """End an execution, and the turns that wait in it. Its session stays, and another can continue it.

    Example: `wakeline executions stop d04e --reason "Wrong branch."`
    """
    from wakeline.runtime.v1.service_pb2 import StopRequest
    from wakeline_cli.views import execution
    from wakeline_wording.figures import plural

    period = parse_duration(grace)
    if period is None or period > _LONGEST_GRACE:
        raise BadInput("--grace takes from 0s to 20s.")
    with platform_client(runs_work=True) as client, terminal.spinner("Stopping the agent"):
        request = StopRequest(execution_id=id_prefixes.EXECUTION.resolve(client, execution_id), reason=reason or "")
        request.grace_period.FromTimedelta(period)
        ended = client.runtime.Stop(request).execution
    output.result(f"Execution {ended.execution_id}: {execution.status(ended)}", ended, as_json=as_json)
    if unsent := len(ended.undelivered_inputs):
        show = command("executions", "show", ended.execution_id)
        terminal.progress(f"{plural(unsent, 'prompt')} never reached the agent. To read the text: {show}")


def mode(
    execution_id: ExecutionArgument,
    name: Annotated[str | None, options.argument("MODE", "The mode to switch to.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Switch an execution to another of its profile's sets of tools, or list them.

    It applies to the built-in agent's next call, and to an outside agent's next turn.

    Examples: `wakeline executions mode d04e`, `wakeline executions mode d04e read-only`
    """
    from wakeline.runtime.v1.service_pb2 import GetExecutionRequest, ListProfilesRequest, SetMcpModeRequest

    with platform_client() as client:
        full_id = id_prefixes.EXECUTION.resolve(client, execution_id)
        if name:
            changed = client.runtime.SetMcpMode(SetMcpModeRequest(execution_id=full_id, mcp_mode=name)).execution
            output.result(f"The mode of {full_id} is {changed.mcp_mode}.", changed, as_json=as_json)
            return
        found = client.runtime.GetExecution(GetExecutionRequest(execution_id=full_id)).execution
        profiles = client.runtime.ListProfiles(ListProfilesRequest()).profiles
    modes = [each for profile in profiles if profile.name == found.profile for each in profile.mcp_modes]
    if as_json:
        output.print_json({"mcp_mode": found.mcp_mode, "mcp_modes": [output.to_dict(each) for each in modes]})
        return
    columns: listing.Columns = {
        "MODE": lambda each: each.name,
        "CURRENT": lambda each: "yes" if each.name == found.mcp_mode else "no",
        "TOOLS": lambda each: ", ".join(each.tools),
    }
    listing.show("mcp_modes", modes, columns, empty=f"The profile {found.profile} is gone.", as_json=False)


def allow(
    execution_id: ExecutionArgument, permission_id: PermissionArgument = None, as_json: JsonOption = False
) -> None:
    """Let an outside agent do what it asks permission for.

    Example: `wakeline executions allow d04e`
    """
    _answer(execution_id, permission_id, allow=True, as_json=as_json)


def reject(
    execution_id: ExecutionArgument, permission_id: PermissionArgument = None, as_json: JsonOption = False
) -> None:
    """Refuse an outside agent what it asks permission for. Its turn goes on.

    Example: `wakeline executions reject d04e 6a90`
    """
    _answer(execution_id, permission_id, allow=False, as_json=as_json)


def _answer(execution_id: str, permission_id: str | None, *, allow: bool, as_json: bool) -> None:
    from wakeline.runtime.v1 import execution_pb2 as pb
    from wakeline.runtime.v1.service_pb2 import AnswerPermissionRequest
    from wakeline_cli.executions.find_permission_request import find_request
    from wakeline_wording.figures import enum_label

    with platform_client() as client:
        full_id = id_prefixes.EXECUTION.resolve(client, execution_id)
        asked = find_request(client, full_id, permission_id)
        request = AnswerPermissionRequest(execution_id=full_id, permission_id=asked.permission_id, allow=allow)
        answered = client.runtime.AnswerPermission(request)
    answer = enum_label(pb.PermissionAnswer, answered.answer)
    if answered.answer != (pb.PERMISSION_ANSWER_ALLOWED if allow else pb.PERMISSION_ANSWER_REJECTED):
        raise CliError(f"Permission {asked.permission_id} was already {answer}, and that stands.")
    output.result(f"Permission to {asked.kind} is {answer}: {' '.join(asked.title.split())}", answered, as_json=as_json)
