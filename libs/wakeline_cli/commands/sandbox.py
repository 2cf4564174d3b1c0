"""`wakeline sandbox`: acts as a person on the simulated GitHub."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from wakeline_cli import id_prefixes
from wakeline_cli.command_tree import App
from wakeline_cli.commands import options
from wakeline_cli.commands.options import JsonOption, argument, option
from wakeline_cli.errors import BadInput, CliError, ExitCode
from wakeline_cli.platform_client import platform_client, remote_services
from wakeline_cli.views import output

if TYPE_CHECKING:
    from wakeline_sandbox.client import SandboxClient

app = App("Act as a person on the sandbox's GitHub.")


@app.command()
def respond(
    run_id: Annotated[str, options.id_argument("run")],
    key: Annotated[str, argument("FINDING", "The finding's key, as `wakeline why RUN` shows it.")],
    response: Annotated[
        Literal["thumbs-up", "thumbs-down", "resolve"], argument("RESPONSE", "thumbs-up, thumbs-down or resolve.")
    ],
    undo: Annotated[bool, typer.Option("--undo", help="Remove the thumb, or reopen the thread.")] = False,
    login: Annotated[
        str, option("LOGIN", "Who responds. `maintainer` and `developer`, the author, can write. Others only read.")
    ] = "maintainer",
    as_json: JsonOption = False,
) -> None:
    """Give a finding of a local review a thumb, or resolve its thread, and show what becomes of the finding.

    Example: `wakeline sandbox respond 3f2a sql-injection thumbs-down`
    """
    from wakeline.publisher.v1.outcome_pb2 import RefreshOutcomesRequest
    from wakeline.publisher.v1.service_pb2 import GetTaskRequest
    from wakeline_cli.explanations import submitted_review
    from wakeline_sandbox.client import SandboxError
    from wakeline_wording import outcomes

    with _sandbox() as sandbox, platform_client() as client:
        run_id = id_prefixes.RUN.resolve(client, run_id)
        publication = submitted_review(client, run_id).publication
        threads = {each.finding_key: each.github_id for each in publication.receipt.objects if each.finding_key}
        if not threads.get(key):
            raise CliError(
                f"No finding {key} has a thread. These do: {', '.join(threads) or 'none'}.", ExitCode.NOT_FOUND
            )
        task = client.publisher.GetTask(GetTaskRequest(task_id=publication.task_id)).task
        try:
            if response == "resolve":
                sandbox.resolve_thread(task, threads[key], login, reopen=undo)
            else:
                sandbox.react(task, threads[key], "+1" if response == "thumbs-up" else "-1", login, remove=undo)
        except SandboxError as error:
            raise BadInput(str(error)) from None
        client.publisher.RefreshOutcomes(RefreshOutcomesRequest(task_id=task.task_id))
        review = submitted_review(client, run_id)
    decided = outcomes.of_finding(key, review)
    sentence = outcomes.explain(decided) if decided else "The finding is open."
    output.show(review.outcomes[key], lambda _: output.line(sentence, indent=0), as_json=as_json)


def _sandbox() -> "SandboxClient":
    from wakeline_cli.command_hints import invocation
    from wakeline_cli.local.home import Home
    from wakeline_cli.local.status import live_supervisor, read_status
    from wakeline_sandbox.client import SandboxClient

    home = Home.current()
    running = read_status(home).sandbox if live_supervisor(home) and not remote_services() else None
    if running is None:
        raise CliError(f"No sandbox is running. Start one: {invocation()} up --detach --sandbox", ExitCode.UNAVAILABLE)
    return SandboxClient(running.url)
