from pathlib import Path
from typing import Annotated

import typer

from wakeline_cli.commands.github import options
from wakeline_cli.commands.github.options import ConnectionOption, OutsideAgentOption, ProfileOption
from wakeline_cli.commands.options import JsonOption
from wakeline_cli.errors import CliError, ExitCode

app = typer.Typer(help="A reviewer is an agent with a policy and a check of its own.")

NameArgument = Annotated[str, typer.Argument(parser=options.name, metavar="NAME", help="It also names the check.")]


@app.command("list")
def list_reviewers(connection: ConnectionOption = None, as_json: JsonOption = False) -> None:
    """List a connection's reviewers."""
    from wakeline_cli.connecting import platform_client
    from wakeline_cli.github import connections
    from wakeline_cli.views import github, listing

    with platform_client() as client:
        reviewers = connections.choose(client, connection).settings.reviewers
    listing.show("reviewers", reviewers, github.REVIEWERS, empty="The connection has no reviewer.", as_json=as_json)


@app.command()
def add(
    name: NameArgument,
    profile: ProfileOption = None,
    outside_agent: OutsideAgentOption = False,
    policy: Annotated[Path | None, typer.Option(metavar="FILE", help="As `policy set` takes it.")] = None,
    connection: ConnectionOption = None,
    as_json: JsonOption = False,
) -> None:
    """Add a reviewer.

    Example: `wakeline github reviewers add security --profile strict --policy security.toml`
    """
    from contextlib import nullcontext

    from wakeline.publisher.v1.connection_pb2 import ConnectionSettings, Reviewer
    from wakeline_cli.connecting import platform_client
    from wakeline_cli.github import connections, repositories
    from wakeline_cli.github.policy_file import PolicyFile
    from wakeline_cli.views import github, page

    reviewer = Reviewer(name=name, agent_profile=options.agent_profile(profile, outside_agent))
    file = PolicyFile.read(policy) if policy else None

    def append(settings: ConnectionSettings) -> None:
        if any(each.name == name for each in settings.reviewers):
            raise CliError(f"There is already a reviewer named {name}. Change it with `assign` or `policy set`.")
        settings.reviewers.append(reviewer)

    with platform_client() as client, file.naming_keys() if file else nullcontext():
        found = connections.choose(client, connection)
        if file:
            file.apply(reviewer, repositories.covered(client, found) if file.needs_names else [])
        changed = connections.change(client, found, append)
        added = connections.reviewer_of(changed.settings, name)
        if as_json:
            page.print_json(page.as_json(added))
        else:
            page.line(f"Added {name} ({github.agent(added)}).", indent=0)
            github.audience(client, changed, [added])


@app.command()
def assign(
    name: NameArgument,
    profile: Annotated[
        str | None, typer.Option("--profile", parser=options.name, metavar="NAME", help="The runtime's agent profile.")
    ] = None,
    outside_agent: OutsideAgentOption = False,
    connection: ConnectionOption = None,
    as_json: JsonOption = False,
) -> None:
    """Give a reviewer's work to another agent. What the former one has under way is not published."""
    from wakeline.publisher.v1.connection_pb2 import ConnectionSettings
    from wakeline_cli.connecting import platform_client
    from wakeline_cli.github import connections
    from wakeline_cli.views import github, page

    if not (profile or outside_agent):
        raise CliError("Say who reviews, with --profile or --outside-agent.", ExitCode.BAD_INPUT)
    agent_profile = options.agent_profile(profile, outside_agent)

    def reassign(settings: ConnectionSettings) -> None:
        connections.reviewer_of(settings, name).agent_profile = agent_profile

    with platform_client() as client:
        changed = connections.change(client, connections.choose(client, connection), reassign)
        assigned = connections.reviewer_of(changed.settings, name)
        if as_json:
            page.print_json(page.as_json(assigned))
        else:
            page.line(f"Assigned {name} ({github.agent(assigned)}).", indent=0)
            github.audience(client, changed, [assigned])


@app.command()
def remove(name: NameArgument, connection: ConnectionOption = None, as_json: JsonOption = False) -> None:
    """Remove a reviewer. If a branch requires its check, lift that on GitHub too."""
    from wakeline.publisher.v1.connection_pb2 import ConnectionSettings
    from wakeline_cli.connecting import platform_client
    from wakeline_cli.github import connections
    from wakeline_cli.views import page

    def drop(settings: ConnectionSettings) -> None:
        settings.reviewers.remove(connections.reviewer_of(settings, name))
        if not settings.reviewers:
            raise CliError("A connection needs a reviewer. Add another first, or disconnect.")

    with platform_client() as client:
        changed = connections.change(client, connections.choose(client, connection), drop)
    if as_json:
        page.print_json(page.as_json(changed))
    else:
        page.line(f"Removed {name}.", indent=0)
