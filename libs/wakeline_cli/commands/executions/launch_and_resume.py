"""The `wakeline executions` commands launch and resume."""

import uuid
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import wakeline
from wakeline_cli import id_prefixes, terminal
from wakeline_cli.command_hints import command
from wakeline_cli.commands import options
from wakeline_cli.commands.options import ExecutionArgument, option
from wakeline_cli.errors import BadInput, CliError, ExitCode
from wakeline_cli.platform_client import platform_client
from wakeline_cli.views import output

PromptArgument = Annotated[str | None, options.argument("PROMPT", "What to tell the agent, or - for standard input.")]
PromptFileOption = Annotated[Path | None, typer.Option(metavar="FILE", help="Read the prompt from this file.")]
AttachOption = Annotated[list[Path] | None, typer.Option(metavar="FILE", help="Attach this file to the prompt.")]
ResultSchemaOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The turn's answer must match the JSON Schema in this file.")
]
ProfileOption = Annotated[str | None, option("NAME", "Which agent, if there are several.", "--profile")]
SessionOption = Annotated[str | None, option("SESSION", "Continue this session, or this fork.", "--session")]
MetadataOption = Annotated[
    list[str] | None, option("KEY=VALUE", "Stored on the execution. A short value is also a label on its runs.")
]
OwnerOption = Annotated[str | None, option("USER", "Who owns it, if not you.")]
WatchOption = Annotated[
    bool, typer.Option("--watch", "-w", help="Print the turn as it goes, and exit with 0 only if it completes.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON. With --watch, one object to a line.")]


def launch(
    prompt: PromptArgument = None,
    profile: ProfileOption = None,
    prompt_file: PromptFileOption = None,
    attach: AttachOption = None,
    result_schema: ResultSchemaOption = None,
    watch: WatchOption = False,
    workspace: Annotated[str | None, option("PATH", "Work in this folder, under yours on the platform.")] = None,
    repository: Annotated[str | None, option("NAME", "Work in a checkout of this listed repository.")] = None,
    ephemeral: Annotated[bool, typer.Option("--ephemeral", help="Work in an empty folder.")] = False,
    executor: Annotated[
        Literal["bubblewrap", "local"] | None,
        typer.Option(metavar="NAME", help="How the agent's processes are isolated."),
    ] = None,
    mode: Annotated[str | None, option("NAME", "The tool set to use, from the profile's modes.")] = None,
    model: Annotated[str | None, option("PROVIDER:NAME", "Another of the profile's models.")] = None,
    effort: Annotated[str | None, option("NAME", "One of the profile's efforts.")] = None,
    session: SessionOption = None,
    acp_session: Annotated[str | None, option("ID", "Continue this conversation of an outside agent's.")] = None,
    task: Annotated[str | None, option("TASK", "Take this task of the publisher's.", "--task")] = None,
    parent: Annotated[str | None, option("RUN", "The parent of its runs.")] = None,
    metadata: MetadataOption = None,
    owner: OwnerOption = None,
    end_when_idle: Annotated[bool, typer.Option("--end-when-idle", help="End it when no turn is left.")] = False,
    new_id: Annotated[str | None, option("ID", "The execution's id, which makes a retry idempotent.", "--id")] = None,
    as_json: JsonOption = False,
) -> None:
    """Start an agent on a prompt. A session or a task needs none.

    Examples: `wakeline executions launch "Why does the build fail?" --profile coder --repository billing --watch`,
    `wakeline executions launch --prompt-file brief.md --attach screen.png --json`,
    `wakeline executions launch --session 7b1c`
    """
    from wakeline.runtime.v1.execution_pb2 import Workspace
    from wakeline.runtime.v1.service_pb2 import LaunchRequest, LaunchSettings
    from wakeline_cli.executions import prompt_input, watching

    offered = {"path": workspace, "repository_id": repository, "ephemeral": ephemeral}
    places: dict[str, Any] = {field: value for field, value in offered.items() if value}
    if len(places) > 1:
        raise BadInput("Give one of --workspace, --repository and --ephemeral.")
    if not (prompt or prompt_file or attach or session or acp_session or task):
        raise BadInput("Give a prompt, or --prompt-file, --session or --task.")
    request = LaunchRequest(
        execution_id=new_id or uuid.uuid4().hex,
        executor=executor or "",
        workspace=Workspace(**places),
        prompt=prompt_input.read_prompt(prompt, prompt_file),
        mcp_mode=mode or "",
        metadata=options.pairs("--metadata", metadata, empty=True),
        result_schema=prompt_input.read_result_schema(result_schema),
        acp_session_id=acp_session or "",
        base=LaunchSettings(
            attachments=prompt_input.read_attachments(attach),
            model=model or "",
            effort=effort or "",
            owner=owner or "",
            end_when_idle=end_when_idle,
        ),
    )
    with platform_client(create=True, runs_work=True, leave_running=not watch) as client:
        request.profile = profile or only_profile(client)
        request.session_id = id_prefixes.SESSION.resolve(client, session) if session else ""
        request.task_id = id_prefixes.TASK.resolve(client, task) if task else ""
        # The parent may be under way, and not yet recorded.
        request.parent_run_id = id_prefixes.RUN.resolve_or_keep(client, parent) if parent else ""
        launched = client.runtime.Launch(request)
        if as_json:
            terminal.print_json(output.to_dict(launched), indent=None if watch else 2)
        elif watch:
            terminal.progress(f"Launched the execution {launched.execution_id}")
        else:
            facts = {"Session": launched.session_id, "Run": launched.run_id, "Page": launched.url}
            output.fields(f"Execution {launched.execution_id}", facts)
            terminal.progress(f"To follow it: {command('executions', 'watch', launched.execution_id)}")
        if watch:
            watching.watch_turn(client, launched.execution_id, launched.run_id, after=0, as_json=as_json)


def resume(
    execution_id: ExecutionArgument,
    prompt: PromptArgument = None,
    prompt_file: PromptFileOption = None,
    attach: AttachOption = None,
    result_schema: ResultSchemaOption = None,
    watch: WatchOption = False,
    new_id: Annotated[str | None, option("ID", "The input's id. It makes a retry idempotent.", "--id")] = None,
    as_json: JsonOption = False,
) -> None:
    """Send an execution its next prompt, or with none tell it to continue. It waits for the turns before it.

    Examples: `wakeline executions resume d04e "Now fix it." --watch`, `wakeline executions resume d04e - < notes.md`
    """
    from wakeline.runtime.v1.service_pb2 import GetExecutionRequest, ResumeRequest
    from wakeline_cli.executions import prompt_input, watching

    request = ResumeRequest(
        input_id=new_id or uuid.uuid4().hex,
        prompt=prompt_input.read_prompt(prompt, prompt_file),
        attachments=prompt_input.read_attachments(attach),
        result_schema=prompt_input.read_result_schema(result_schema),
    )
    with platform_client(runs_work=True, leave_running=not watch) as client:
        request.execution_id = full_id = id_prefixes.EXECUTION.resolve(client, execution_id)
        before = client.runtime.GetExecution(GetExecutionRequest(execution_id=full_id)).execution
        resumed = client.runtime.Resume(request)
        if not watch:
            output.result(f"The turn is the run {resumed.run_id}.", resumed, as_json=as_json)
            return
        if as_json:
            terminal.print_json(output.to_dict(resumed), indent=None)
        # A repeated input names a turn that began earlier.
        after = 0 if resumed.run_id in before.run_ids else before.last_sequence
        watching.watch_turn(client, full_id, resumed.run_id, after=after, as_json=as_json)


def only_profile(client: "wakeline.Client") -> str:
    from wakeline.runtime.v1.service_pb2 import ListProfilesRequest
    from wakeline_cli.views.execution import NO_PROFILE

    names = [each.name for each in client.runtime.ListProfiles(ListProfilesRequest()).profiles]
    if not names:
        raise CliError(NO_PROFILE, ExitCode.NOT_FOUND)
    if len(names) > 1:
        raise BadInput(f"Choose an agent with --profile: {', '.join(names)}.")
    return names[0]
