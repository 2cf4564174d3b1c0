from typing import TYPE_CHECKING, Annotated

import typer

from wakeline_cli.command_tree import App
from wakeline_cli.commands.github.options import ConnectionOption
from wakeline_cli.commands.options import JsonOption, argument
from wakeline_cli.errors import BadInput
from wakeline_cli.platform_client import platform_client
from wakeline_cli.views import listing, output

if TYPE_CHECKING:
    from wakeline.publisher.v1.connection_pb2 import Connection

app = App("List, enable and disable an installation's repositories.")

_REPOSITORIES = argument("REPOSITORY", "As `owner/name`, or by id.")


@app.command("list")
def list_repositories(connection: ConnectionOption = None, as_json: JsonOption = False) -> None:
    """List the installation's repositories, as GitHub has them now.

    Example: `wakeline github repositories list`
    """
    from wakeline_cli.github import connections, repositories
    from wakeline_cli.views import github

    with platform_client() as client:
        covered = repositories.list_installed(client, connections.choose(client, connection))
    empty = "The installation covers no repository. Add some on GitHub."
    listing.show("repositories", covered, github.REPOSITORIES, empty=empty, as_json=as_json)


@app.command()
def enable(
    names: Annotated[list[str] | None, _REPOSITORIES] = None,
    only: Annotated[bool, typer.Option("--only", help="Also disable all other repositories.")] = False,
    everything: Annotated[bool, typer.Option("--all", help="All of them, and any that is added later.")] = False,
    connection: ConnectionOption = None,
    as_json: JsonOption = False,
) -> None:
    """Enable repositories. A new connection has them all enabled.

    Example: `wakeline github repositories enable --only acme/billing acme/shop`
    """
    from wakeline_cli.github import connections, repositories

    if everything == bool(names) or (everything and only):
        raise BadInput("Either name the repositories, or give --all.")
    with platform_client() as client:
        found = connections.choose(client, connection)
        covered = repositories.list_installed(client, found) if names else []
        ids = {repositories.resolve_id(name, covered) for name in names or ()}
        changed = connections.update(
            client, found, lambda settings: repositories.enable(settings, ids, only=only or everything)
        )
    _report(changed, as_json=as_json)


@app.command()
def disable(
    names: Annotated[list[str], _REPOSITORIES], connection: ConnectionOption = None, as_json: JsonOption = False
) -> None:
    """Disable repositories. From then on, one that is added to the installation starts disabled.

    Example: `wakeline github repositories disable acme/shop`
    """
    from wakeline_cli.github import connections, repositories

    with platform_client() as client:
        found = connections.choose(client, connection)
        covered = repositories.list_installed(client, found)
        ids = {repositories.resolve_id(name, covered) for name in names}
        changed = connections.update(client, found, lambda settings: repositories.disable(settings, ids, covered))
    _report(changed, as_json=as_json)


def _report(connection: "Connection", *, as_json: bool) -> None:
    from wakeline_cli.views import github

    output.result(f"{connection.connection_id} is enabled in {github.scope(connection)}.", connection, as_json=as_json)
