from typing import Annotated

import typer

from wakeline_chassis.identity.local_operator import LOCAL_TENANT, LOCAL_USER
from wakeline_cli import terminal
from wakeline_cli.commands.options import JsonOption
from wakeline_cli.commands.time_options import parse_duration
from wakeline_cli.errors import BadInput


def token(
    tenant: Annotated[str, typer.Option(help="The tenant to act in.")] = LOCAL_TENANT,
    user: Annotated[str, typer.Option(help="The user to act as.")] = LOCAL_USER,
    role: Annotated[str, typer.Option(help="`member`, `operator` or `platform`.")] = "operator",
    expires: Annotated[str, typer.Option(metavar="DURATION", help="Such as 90s, 15m, 12h or 30d.")] = "12h",
    as_json: JsonOption = False,
) -> None:
    """Print a token that the platform on this machine trusts.

    Any claims are signed as given, so you can also see what an unknown role or an empty tenant gets.

    Example: `wakeline token --user author --role member --expires 1h`
    """
    from wakeline_cli.local.credentials import Credentials
    from wakeline_cli.local.home import Home

    # A token that has already expired is also worth trying.
    lifetime = parse_duration(expires.removeprefix("-") + ("s" if expires[-1:].isdigit() else ""))
    if lifetime is None:
        raise BadInput("--expires takes a duration such as 90s, 15m, 12h or 30d.")
    seconds = int(lifetime.total_seconds()) * (-1 if expires.startswith("-") else 1)
    signed = Credentials(Home.current().create()).token({"tenant": tenant, "sub": user, "role": role}, seconds)
    if as_json:
        terminal.print_json({"token": signed, "tenant": tenant, "user": user, "role": role, "expires_in": seconds})
    else:
        terminal.stdout.print(signed)
