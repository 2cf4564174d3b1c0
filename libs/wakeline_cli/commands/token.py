import re
from typing import Annotated

import typer

from wakeline.local import LOCAL_TENANT, LOCAL_USER
from wakeline_cli import terminal
from wakeline_cli.errors import CliError, ExitCode

_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


def token(
    tenant: Annotated[str, typer.Option(help="The tenant to act in.")] = LOCAL_TENANT,
    user: Annotated[str, typer.Option(help="The user to act as.")] = LOCAL_USER,
    role: Annotated[str, typer.Option(help="`member`, `operator` or `platform`.")] = "operator",
    expires: Annotated[str, typer.Option(metavar="DURATION", help="Such as 90s, 15m, 12h or 30d.")] = "12h",
) -> None:
    """Print a token that the platform on this machine trusts.

    Any claims are signed as given, so you can also see what an unknown role or an empty tenant gets.
    """
    from wakeline_cli.local.credentials import Credentials
    from wakeline_cli.local.home import Home

    duration = re.fullmatch(r"(-?[0-9]{1,9})([smhd]?)", expires)
    if duration is None:
        raise CliError("--expires takes a duration such as 90s, 15m, 12h or 30d.", ExitCode.BAD_INPUT)
    seconds = int(duration[1]) * _SECONDS[duration[2]]
    credentials = Credentials(Home.current().create())
    terminal.stdout.print(credentials.token({"tenant": tenant, "sub": user, "role": role}, seconds))
