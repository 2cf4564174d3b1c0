"""The `wakeline executions` commands watch, show, list and profiles."""

import contextlib
from typing import Annotated, Literal

import typer

import wakeline
from wakeline_cli import id_prefixes
from wakeline_cli.command_hints import invocation
from wakeline_cli.commands import options
from wakeline_cli.commands.options import ExecutionArgument, JsonOption
from wakeline_cli.paging import iter_items
from wakeline_cli.platform_client import platform_client
from wakeline_cli.views import listing, output


def watch(
    execution_id: ExecutionArgument,
    after: Annotated[int, typer.Option(min=0, max=2**62, metavar="N", help="Begin after this event.")] = 0,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Wait for later turns too, until it ends.")] = False,
    as_json: options.JsonLinesOption = False,
) -> None:
    """Print what an agent has said and done, and go on live until it is idle.

    A lost connection is picked up where it broke. Ctrl-C ends the watching, and not the execution.

    Example: `wakeline executions watch d04e --follow`
    """
    from wakeline.runtime.v1.execution_pb2 import EXECUTION_STATUS_READY
    from wakeline.runtime.v1.service_pb2 import GetExecutionRequest
    from wakeline_cli.executions import watching

    with platform_client() as client:
        full_id = id_prefixes.EXECUTION.resolve(client, execution_id)
        found = client.runtime.GetExecution(GetExecutionRequest(execution_id=full_id)).execution
        if found.HasField("end_time") or (found.status == EXECUTION_STATUS_READY and not follow):
            watching.watch(client, full_id, after=after, until_idle=True, as_json=as_json)
            return
    # A platform that was started only to be read runs no turn, so the wait would never end there.
    with platform_client(runs_work=True) as client:
        watching.watch(client, full_id, after=after, until_idle=not follow, as_json=as_json)


def show(execution_id: ExecutionArgument, as_json: JsonOption = False) -> None:
    """Show an execution, its runs, its last answer, and the prompts that wait or were never sent.

    Example: `wakeline executions show d04e`
    """
    from wakeline.runtime.v1.service_pb2 import GetExecutionRequest
    from wakeline_cli.views import execution

    with platform_client() as client:
        request = GetExecutionRequest(execution_id=id_prefixes.EXECUTION.resolve(client, execution_id))
        found = client.runtime.GetExecution(request).execution
        # If the session has just been deleted, the texts go on saying that they are cut.
        with contextlib.suppress(wakeline.NotFound):
            if found.last_answer_truncated:
                found.last_answer, found.last_answer_truncated = client.answer(found.execution_id), False
            for waiting in found.undelivered_inputs:
                if waiting.prompt_truncated:
                    waiting.prompt, waiting.prompt_truncated = client.prompt(found.execution_id, waiting.run_id), False
    output.show(found, execution.overview, as_json=as_json)


def list_executions(
    status: Annotated[
        Literal["pending", "starting", "running", "ready", "completed", "failed", "stopped"] | None,
        options.status_option(),
    ] = None,
    profile: Annotated[str | None, options.option("NAME", "Filter by agent profile.")] = None,
    owner: options.OwnerFilter = None,
    session: options.SessionFilter = None,
    task: options.TaskFilter = None,
    limit: options.LimitOption = options.DEFAULT_LIMIT,
    as_json: JsonOption = False,
) -> None:
    """List the latest executions.

    Example: `wakeline executions list --status running`
    """
    from wakeline.runtime.v1.service_pb2 import ListExecutionsRequest
    from wakeline_cli.views import execution

    request = ListExecutionsRequest(
        status=options.status_enum_name("EXECUTION", status), profile=profile or "", owner=owner or ""
    )
    with platform_client() as client:
        method = client.runtime.ListExecutions
        id_prefixes.SESSION.set_filter(client, session, method, request, "session_id")
        id_prefixes.TASK.set_filter(client, task, method, request, "task_id")
        none_yet = f"No executions yet. See: {invocation()} executions launch --help"
        empty = "No execution matches." if request.ListFields() else none_yet
        found = iter_items(method, request, "executions", limit)
        listing.show("executions", found, execution.EXECUTIONS, empty=empty, as_json=as_json, limit=limit)


def profiles(as_json: JsonOption = False) -> None:
    """List the agents that you may launch, with their modes.

    Example: `wakeline executions profiles`
    """
    from wakeline.runtime.v1.service_pb2 import ListProfilesRequest
    from wakeline_cli.views import execution

    with platform_client(create=True) as client:
        found = client.runtime.ListProfiles(ListProfilesRequest()).profiles
    listing.show("profiles", found, execution.PROFILES, empty=execution.NO_PROFILE, as_json=as_json)
