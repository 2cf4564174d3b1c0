"""The command `wakeline executions run`, which prints only an agent's answer or result, for use in scripts."""

from typing import Annotated

import wakeline
from wakeline_cli import id_prefixes, terminal
from wakeline_cli.command_hints import command
from wakeline_cli.commands import options
from wakeline_cli.commands.executions import launch_and_resume as launching
from wakeline_cli.commands.options import JsonOption, option
from wakeline_cli.errors import BadInput, CliError, exit_code_of
from wakeline_cli.platform_client import platform_client
from wakeline_cli.views import output


def run(
    prompt: launching.PromptArgument = None,
    profile: launching.ProfileOption = None,
    prompt_file: launching.PromptFileOption = None,
    attach: launching.AttachOption = None,
    result_schema: launching.ResultSchemaOption = None,
    session: launching.SessionOption = None,
    metadata: launching.MetadataOption = None,
    owner: launching.OwnerOption = None,
    new_id: Annotated[str | None, option("ID", "The execution's id. A repeat waits for the same turn.", "--id")] = None,
    as_json: JsonOption = False,
) -> None:
    """Run an agent for one turn, and print only its answer, or with --result-schema its validated JSON.

    Examples: `wakeline executions run "What can you do?"`,
    `wakeline executions run --prompt-file ticket.txt --result-schema triage.json --id ticket-42`
    """
    from wakeline.runtime.v1.service_pb2 import LaunchSettings
    from wakeline_cli.executions import prompt_input

    if not (prompt or prompt_file):
        raise BadInput("Give a prompt, or --prompt-file.")
    text, schema = prompt_input.read_prompt(prompt, prompt_file), prompt_input.read_result_schema(result_schema)
    settings = LaunchSettings(
        attachments=prompt_input.read_attachments(attach), metadata=options.pairs("--metadata", metadata, empty=True)
    )
    with platform_client(create=True, runs_work=True) as client, terminal.spinner("Waiting for the agent"):
        try:
            done = client.run(
                profile or launching.only_profile(client),
                text,
                result_schema=schema or None,
                execution_id=new_id or "",
                user=owner or "",
                session_id=id_prefixes.SESSION.resolve(client, session) if session else "",
                settings=settings,
            )
        except wakeline.TurnFailed as failure:
            see = command("why", failure.run.run_id)
            raise CliError(f"{failure.message.rstrip('.')}. See: {see}", exit_code_of(failure.reason)) from None
        except wakeline.PermissionNeeded as waiting:
            see = command("executions", "watch", waiting.execution_id)
            raise CliError(f"{waiting.message.rstrip('.')}. To answer it, see: {see}") from None
    if as_json:
        terminal.print_json({**vars(done), "usage": output.to_dict(done.usage)})
    elif schema:
        terminal.print_json(done.result)
    else:
        output.line(done.answer, indent=0)
