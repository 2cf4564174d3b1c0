from pathlib import Path
from typing import Annotated

import typer

from wakeline_cli.command_hints import invocation
from wakeline_cli.command_tree import App
from wakeline_cli.commands.github.options import ConnectionOption
from wakeline_cli.commands.options import JsonOption, argument
from wakeline_cli.errors import BadInput, CliError, ExitCode
from wakeline_cli.platform_client import platform_client
from wakeline_cli.views import listing, output

app = App("Link GitHub accounts to Wakeline users.")

AccountArgument = Annotated[str, argument("LOGIN", "A GitHub account.")]
ByIdOption = Annotated[bool, typer.Option("--by-id", help="LOGIN is the account's numeric id instead.")]


@app.command("list")
def list_links(connection: ConnectionOption = None, as_json: JsonOption = False) -> None:
    """List the linked accounts.

    Example: `wakeline github links list`
    """
    from wakeline_cli.github import account_links, connections
    from wakeline_cli.views import github

    empty = f"No account is linked. Try: {invocation()} github links add LOGIN USER"
    with platform_client() as client:
        linked = account_links.list_links(client, connections.choose(client, connection).connection_id)
        listing.show("links", linked, github.LINKS, empty=empty, as_json=as_json)


@app.command()
def add(
    account: AccountArgument,
    user: Annotated[str, argument("USER", "The user's name, as in their token.")],
    by_id: ByIdOption = False,
    connection: ConnectionOption = None,
    as_json: JsonOption = False,
) -> None:
    """Say which user a GitHub account is. Its pull requests are then reviewed, and the user sees their runs.

    Example: `wakeline github links add octocat octocat@example.com`
    """
    from wakeline_cli.github import account_links, connections
    from wakeline_cli.github.links_file import parse_link

    try:
        wanted = parse_link(account_id=account, user=user) if by_id else parse_link(login=account, user=user)
    except ValueError as error:
        raise BadInput(str(error)) from None
    with platform_client() as client:
        stored = account_links.link(client, connections.choose(client, connection).connection_id, wanted)
    output.result(
        f"Linked {stored.login or 'the account'} (id {stored.github_account_id}) to {user}.", stored, as_json=as_json
    )


@app.command()
def remove(
    account: AccountArgument,
    by_id: ByIdOption = False,
    connection: ConnectionOption = None,
    as_json: JsonOption = False,
) -> None:
    """Remove a link.

    Example: `wakeline github links remove octocat`
    """
    from wakeline.publisher.v1.admin_pb2 import UnlinkAccountRequest
    from wakeline_cli.github import account_links, connections

    wanted = account.removeprefix("@").lower()
    with platform_client() as client:
        name = connections.choose(client, connection).connection_id
        linked = account_links.list_links(client, name)
        matches = [each for each in linked if wanted == (str(each.github_account_id) if by_id else each.login.lower())]
        if not matches:
            hint = "" if by_id else " A link that was made by id, or under another login, needs --by-id."
            raise CliError(f"{account} is not linked.{hint} See: {invocation()} github links list", ExitCode.NOT_FOUND)
        if len(matches) > 1:
            ids = " and ".join(str(each.github_account_id) for each in matches)
            raise BadInput(f"The accounts {ids} have both had that login. Name one with --by-id.")
        (found,) = matches
        client.github_admin.UnlinkAccount(
            UnlinkAccountRequest(connection_id=name, github_account_id=found.github_account_id)
        )
    output.result(f"Unlinked {account} from {found.user}.", found, as_json=as_json)


@app.command("import")
def import_links(
    path: Annotated[Path, typer.Argument(metavar="FILE", help="CSV, with the header `login,user` or `id,user`.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check every line, and store nothing.")] = False,
    connection: ConnectionOption = None,
    as_json: JsonOption = False,
) -> None:
    """Link many accounts, all or none. Links that the file does not name stay.

    Example: `wakeline github links import links.csv --dry-run`
    """
    from wakeline_cli.github import account_links, connections
    from wakeline_cli.github.links_file import read_links
    from wakeline_wording import figures

    rows = read_links(path)
    with platform_client() as client:
        name = connections.choose(client, connection).connection_id
        resolved = account_links.resolve(client, name, path, rows)
        if not dry_run:
            account_links.store(client, name, resolved)
    if as_json:
        output.print_json({"links": [output.to_dict(each) for each in resolved]})
    else:
        output.line(f"{'Would link' if dry_run else 'Linked'} {figures.plural(len(resolved), 'account')}.", indent=0)
