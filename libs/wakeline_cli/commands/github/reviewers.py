from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from wakeline_cli.command_tree import App
from wakeline_cli.commands.github import options
from wakeline_cli.commands.github.options import ConnectionOption, OutsideAgentOption, ProfileOption
from wakeline_cli.commands.options import JsonOption, argument, option
from wakeline_cli.errors import BadInput, CliError
from wakeline_cli.platform_client import platform_client
from wakeline_cli.views import listing, output

app = App("Choose the agents that review. Each has a policy and a check of its own.")

NameArgument = Annotated[str, argument("NAME", "The reviewer's name, which also names its check.")]


@app.command("list")
def list_reviewers(connection: ConnectionOption = None, as_json: JsonOption = False) -> None:
    """List a connection's reviewers.

    Example: `wakeline github reviewers list`
    """
    from wakeline_cli.github import connections
    from wakeline_cli.views import github

    with platform_client() as client:
        reviewers = connections.choose(client, connection).settings.reviewers
    listing.show("reviewers", reviewers, github.REVIEWERS, empty="The connection has no reviewer.", as_json=as_json)


@app.command()
def add(
    name: NameArgument,
    profile: ProfileOption = None,
    outside_agent: OutsideAgentOption = False,
    policy: Annotated[Path | None, typer.Option(metavar="FILE", help="A policy file, as for `policy set`.")] = None,
    connection: ConnectionOption = None,
    as_json: JsonOption = False,
) -> None:
    """Add a reviewer.

    Example: `wakeline github reviewers add security --profile strict --policy security.toml`
    """
    from wakeline.publisher.v1.connection_pb2 import ConnectionSettings, Reviewer
    from wakeline_cli.github import connections, repositories
    from wakeline_cli.github.policy_file import PolicyFile
    from wakeline_cli.views import github

    reviewer = Reviewer(name=name, agent_profile=options.agent_profile(profile, outside_agent))
    file = PolicyFile.read(policy) if policy else None

    def append(settings: ConnectionSettings) -> None:
        if any(each.name == name for each in settings.reviewers):
            raise CliError(f"There is already a reviewer named {name}. Change it with `assign` or `policy set`.")
        settings.reviewers.append(reviewer)

    with platform_client() as client, file.translate_errors() if file else nullcontext():
        found = connections.choose(client, connection)
        if file:
            file.apply(reviewer, repositories.list_installed(client, found) if file.needs_names else [])
        changed = connections.update(client, found, append)
        added = connections.find_reviewer(changed.settings, name)
        github.changed_reviewer(client, changed, added, f"Added {name} ({github.agent(added)}).", as_json=as_json)


@app.command()
def assign(
    name: NameArgument,
    profile: Annotated[str | None, option("NAME", "The runtime's agent profile.", "--profile")] = None,
    outside_agent: OutsideAgentOption = False,
    connection: ConnectionOption = None,
    as_json: JsonOption = False,
) -> None:
    """Give a reviewer's work to another agent. What the former one has under way is not published.

    Example: `wakeline github reviewers assign security --profile strict`
    """
    from wakeline.publisher.v1.connection_pb2 import ConnectionSettings
    from wakeline_cli.github import connections
    from wakeline_cli.views import github

    if not (profile or outside_agent):
        raise BadInput("Say who reviews, with --profile or --outside-agent.")
    agent_profile = options.agent_profile(profile, outside_agent)

    def reassign(settings: ConnectionSettings) -> None:
        connections.find_reviewer(settings, name).agent_profile = agent_profile

    with platform_client() as client:
        changed = connections.update(client, connections.choose(client, connection), reassign)
        assigned = connections.find_reviewer(changed.settings, name)
        sentence = f"Assigned {name} ({github.agent(assigned)})."
        github.changed_reviewer(client, changed, assigned, sentence, as_json=as_json)


@app.command()
def remove(name: NameArgument, connection: ConnectionOption = None, as_json: JsonOption = False) -> None:
    """Remove a reviewer. If a branch requires its check, lift that on GitHub too.

    Example: `wakeline github reviewers remove security`
    """
    from wakeline.publisher.v1.connection_pb2 import ConnectionSettings
    from wakeline_cli.github import connections

    def drop(settings: ConnectionSettings) -> None:
        settings.reviewers.remove(connections.find_reviewer(settings, name))
        if not settings.reviewers:
            raise CliError("A connection needs a reviewer. Add another first, or disconnect.")

    with platform_client() as client:
        changed = connections.update(client, connections.choose(client, connection), drop)
    output.result(f"Removed {name}.", changed, as_json=as_json)
