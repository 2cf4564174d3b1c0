"""The `wakeline github` commands that create, show, rotate and delete connections."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from wakeline_cli import terminal
from wakeline_cli.command_hints import invocation
from wakeline_cli.commands.github import options
from wakeline_cli.commands.github.options import ConnectionOption, OutsideAgentOption, ProfileOption
from wakeline_cli.commands.options import JsonOption, YesOption, argument, option
from wakeline_cli.errors import BadInput
from wakeline_cli.github.manifest import manifest_for, registration_link
from wakeline_cli.platform_client import platform_client
from wakeline_cli.terminal import confirm
from wakeline_cli.views import listing, output

KeyFileOption = Annotated[Path, typer.Option(metavar="FILE", help="The App's private key, in PEM.")]
SecretFileOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Defaults to `GITHUB_WEBHOOK_SECRET`, and then to a hidden prompt.")
]
InstallationOption = Annotated[
    int | None, typer.Option(parser=options.github_id, metavar="ID", help="The installation's id.")
]


def manifest(
    public_url: Annotated[str | None, option("URL", "Where GitHub reaches the publisher's HTTP port.")] = None,
    organization: Annotated[str | None, option("NAME", "Who owns the App. Defaults to you.")] = None,
    name: Annotated[str, option("TEXT", "The App's name.")] = "Wakeline",
    github_url: Annotated[str, option("URL", "GitHub's address, or an Enterprise Server's.")] = "https://github.com",
    resolve_threads: Annotated[
        bool, typer.Option("--resolve-threads", help="Ask for `contents: write`, to resolve a fixed finding's thread.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the manifest instead of the link.")] = False,
) -> None:
    """Print a link to GitHub's form for a new App, filled in with all that Wakeline needs.

    Example: `wakeline github manifest --organization acme --public-url https://wakeline.example.com`
    """
    document = manifest_for(name, public_url, resolve_threads=resolve_threads)
    if as_json:
        output.print_json(document)
        return
    output.line(registration_link(document, github_url, organization), indent=0)
    if public_url:
        terminal.progress("Open the link, enter a webhook secret, create the App, generate a key, and install the App.")
    else:
        terminal.progress("Without --public-url the App sends no webhooks, and reviews only when you ask.")


def connect(
    app_id: Annotated[int, typer.Option(parser=options.github_id, metavar="ID", help="From the App's settings page.")],
    key_file: KeyFileOption,
    webhook_secret_file: SecretFileOption = None,
    repository: Annotated[str | None, option("OWNER/NAME", "Finds the installation that covers it.")] = None,
    installation: InstallationOption = None,
    api_url: Annotated[
        str, option("URL", "GitHub's API. An Enterprise Server has it at `https://HOST/api/v3`.")
    ] = "https://api.github.com",
    connection: Annotated[str | None, option("NAME", "The new connection's name. Defaults to github.")] = None,
    owner: Annotated[str | None, option("USER", "Who owns the tasks of authors with no link. Defaults to you.")] = None,
    reviewer: Annotated[str, option("NAME", "The first reviewer, which names its check.")] = "review",
    profile: ProfileOption = None,
    outside_agent: OutsideAgentOption = False,
    as_json: JsonOption = False,
) -> None:
    """Bind an installation of your GitHub App to this tenant.

    Example: `wakeline github connect --app-id 12345 --key-file app.pem --repository acme/billing`
    """
    from wakeline.publisher.v1.admin_pb2 import CreateConnectionRequest
    from wakeline.publisher.v1.connection_pb2 import ConnectionSettings, Reviewer
    from wakeline_cli.github import connections
    from wakeline_cli.github.read_app_credentials import read_credentials
    from wakeline_cli.views import github

    if (repository is None) == (installation is None):
        raise BadInput("Name the installation with either --repository or --installation.")
    connections.check_not_reserved(connection)
    first = Reviewer(name=reviewer, agent_profile=options.agent_profile(profile, outside_agent))
    request = CreateConnectionRequest(
        connection_id=connection or "",
        owner=owner or "",
        repository=repository or "",
        settings=ConnectionSettings(
            api_url=api_url, app_id=app_id, installation_id=installation or 0, reviewers=[first]
        ),
        credentials=read_credentials(key_file, webhook_secret_file),
    )
    with platform_client(create=True) as client:
        with terminal.spinner("Checking the App with GitHub"):
            created = connections.create(client, request)
        output.show(created, partial(github.overview, client), as_json=as_json)


def list_connections(as_json: JsonOption = False) -> None:
    """List the tenant's connections.

    Example: `wakeline github list`
    """
    from wakeline_cli.github import connections
    from wakeline_cli.views import github

    empty = f"GitHub is not connected. See: {invocation()} github connect --help"
    with platform_client() as client:
        listing.show("connections", connections.list_all(client), github.CONNECTIONS, empty=empty, as_json=as_json)


def show(
    name: Annotated[str | None, argument("CONNECTION", "Its name, if there are several.")] = None,
    connection: ConnectionOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show a connection, and whose pull requests it reviews.

    Example: `wakeline github show`
    """
    from wakeline_cli.github import connections
    from wakeline_cli.views import github

    with platform_client() as client:
        found = connections.choose(client, name or connection)
        output.show(found, partial(github.overview, client), as_json=as_json)


def rotate(
    key_file: KeyFileOption,
    webhook_secret_file: SecretFileOption = None,
    app_id: Annotated[
        int | None, typer.Option(parser=options.github_id, metavar="ID", help="Move to another App.")
    ] = None,
    installation: InstallationOption = None,
    api_url: Annotated[str | None, option("URL", "Move to another address.")] = None,
    connection: ConnectionOption = None,
    as_json: JsonOption = False,
) -> None:
    """Replace the App's key and webhook secret. Give both, even if only one is new.

    A review that is under way is not published. After installing the App again, add `--installation`.

    Example: `wakeline github rotate --key-file app.pem --webhook-secret-file secret.txt`
    """
    from wakeline.publisher.v1.connection_pb2 import ConnectionSettings
    from wakeline_cli.github import connections
    from wakeline_cli.github.read_app_credentials import read_credentials

    credentials = read_credentials(key_file, webhook_secret_file)
    moved = ConnectionSettings(api_url=api_url or "", app_id=app_id or 0, installation_id=installation or 0)
    with platform_client() as client:
        before = connections.choose(client, connection)
        after = connections.update(client, before, lambda settings: settings.MergeFrom(moved), credentials)
    if as_json:
        output.print_json(after)
    elif after.generation == before.generation:
        output.line(f"{after.connection_id} already has these credentials.", indent=0)
    else:
        output.line(f"GitHub accepts the key, and {after.connection_id} now uses these credentials.", indent=0)


def reseal(as_json: JsonOption = False) -> None:
    """Encrypt this tenant's credentials again, under the first key of `WAKELINE_ENCRYPTION_KEYS_FILE`.

    Example: `wakeline github reseal`
    """
    from wakeline.publisher.v1.admin_pb2 import ResealCredentialsRequest
    from wakeline_wording import figures

    with platform_client() as client:
        resealed = client.github_admin.ResealCredentials(ResealCredentialsRequest())
    output.result(
        f"Resealed the credentials of {figures.plural(resealed.connections, 'connection')}.", resealed, as_json=as_json
    )


def disconnect(
    name: Annotated[str, argument("CONNECTION", "The connection's name.")],
    yes: YesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Erase a connection's credentials, and write nothing more for it. Its name cannot be used again.

    Example: `wakeline github disconnect github --yes`
    """
    from wakeline.publisher.v1.admin_pb2 import DeleteConnectionRequest
    from wakeline_cli.github import connections

    connections.check_not_reserved(name)
    confirm(f"This disconnects {name} for good.", yes=yes)
    with platform_client() as client:
        connections.choose(client, name)
        deleted = client.github_admin.DeleteConnection(DeleteConnectionRequest(connection_id=name))
    output.result(
        f"Disconnected {name}. The App stays installed until you remove it on GitHub.", deleted, as_json=as_json
    )
