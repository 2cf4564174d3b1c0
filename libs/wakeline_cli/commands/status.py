from typing import Annotated

import typer

from wakeline_cli import terminal
from wakeline_cli.command_hints import invocation
from wakeline_cli.errors import CliError, ExitCode

StatusJsonOption = Annotated[bool, typer.Option("--json", help="Print JSON. Its URLs hold passwords.")]


def status(as_json: StatusJsonOption = False) -> None:
    """Show what is running, and where.

    Exits with 4 if the platform is not running.

    Example: `wakeline status`
    """
    from wakeline_cli.local.home import Home
    from wakeline_cli.local.status import read_status
    from wakeline_cli.views.platform_status import show

    home = Home.current()
    platform = read_status(home)
    if as_json:
        terminal.print_json(platform.model_dump(mode="json"))
    elif platform.running:
        show(platform)
    if platform.running:
        return
    if orphans := home.records.live_processes():
        raise CliError(
            f"Wakeline's supervisor has died, and left {', '.join(sorted(orphans))} running. "
            f"Recover with: {invocation()} up",
            ExitCode.UNAVAILABLE,
        )
    raise CliError(f"Wakeline is not running. Start it with: {invocation()} up", ExitCode.UNAVAILABLE)
