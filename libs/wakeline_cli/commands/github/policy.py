import sys
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

import wakeline
from wakeline_cli import terminal
from wakeline_cli.command_tree import App
from wakeline_cli.commands.github.options import ConnectionOption, ReviewerOption
from wakeline_cli.commands.options import DEFAULT_LIMIT, JsonOption, LimitOption
from wakeline_cli.errors import CliError, ExitCode
from wakeline_cli.platform_client import platform_client
from wakeline_cli.views import listing, output

app = App("Choose when a reviewer acts, and what it may do.")


@app.command()
def show(
    revision: Annotated[int | None, typer.Option(min=1, metavar="N", help="Print this earlier revision.")] = None,
    reviewer: ReviewerOption = None,
    connection: ConnectionOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, which `set` also reads.")] = False,
) -> None:
    """Print a reviewer's policy and its overrides, as a TOML file to edit.

    Example: `wakeline github policy show > policy.toml`
    """
    from wakeline_cli.github import connections, repositories
    from wakeline_cli.github.policy_file import document_of, toml_of

    with platform_client() as client:
        found = connections.choose(client, connection)
        shown = connections.find_reviewer(found.settings, reviewer)
        if revision is not None:
            earlier = (each.reviewer for each in connections.revisions(client, found, shown))
            if (wanted := next((each for each in earlier if each.revision == revision), None)) is None:
                raise CliError(f"{shown.name} has no revision {revision}.", ExitCode.NOT_FOUND)
            shown = wanted
        try:
            covered = repositories.list_installed(client, found) if shown.overrides else []
        except (wakeline.Unavailable, wakeline.FailedPrecondition, wakeline.ResourceExhausted):
            terminal.warning("GitHub did not list the repositories, so they are shown by id.")
            covered = []
    document = document_of(shown, covered)
    if as_json:
        output.print_json(document)
    else:
        title = f"# The policy of {shown.name}, revision {shown.revision}. A commented key shows its default.\n"
        # TOML is UTF-8, whatever the locale.
        sys.stdout.buffer.write((title + toml_of(document)).encode())


@app.command("set")
def set_policy(
    path: Annotated[Path, typer.Argument(metavar="FILE", help="TOML or JSON, as `show` prints it.")],
    reviewer: ReviewerOption = None,
    connection: ConnectionOption = None,
    as_json: JsonOption = False,
) -> None:
    """Replace a reviewer's policy and its overrides. A key that the file leaves out goes back to its default.

    Example: `wakeline github policy set policy.toml`
    """
    from wakeline_cli.github import connections, repositories
    from wakeline_cli.github.policy_file import PolicyFile
    from wakeline_cli.views import github

    file = PolicyFile.read(path)
    with platform_client() as client, file.translate_errors():
        found = connections.choose(client, connection)
        before = connections.find_reviewer(found.settings, reviewer)
        covered = repositories.list_installed(client, found) if file.needs_names else []
        changed = connections.update(
            client, found, lambda settings: file.apply(connections.find_reviewer(settings, before.name), covered)
        )
        after = connections.find_reviewer(changed.settings, before.name)
        outcome = "is unchanged" if after.revision == before.revision else "is now"
        sentence = f"The policy of {after.name} {outcome} at revision {after.revision}."
        github.changed_reviewer(client, changed, after, sentence, as_json=as_json)


@app.command()
def history(
    reviewer: ReviewerOption = None,
    connection: ConnectionOption = None,
    limit: LimitOption = DEFAULT_LIMIT,
    as_json: JsonOption = False,
) -> None:
    """List a reviewer's revisions: who changed which keys, and when.

    Example: `wakeline github policy history`
    """
    from wakeline_cli.github import connections
    from wakeline_cli.views import github

    with platform_client() as client:
        found = connections.choose(client, connection)
        listed = connections.revisions(client, found, connections.find_reviewer(found.settings, reviewer))
        revisions = list(islice(listed, limit + 1))
    columns = github.revision_columns(revisions)
    listing.show("revisions", revisions, columns, empty="No revisions.", as_json=as_json, limit=limit)
