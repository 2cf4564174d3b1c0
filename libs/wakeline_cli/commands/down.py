from typing import Annotated

import typer

from wakeline_cli import terminal
from wakeline_cli.commands.options import JsonOption, YesOption
from wakeline_cli.terminal import confirm


def down(
    purge: Annotated[bool, typer.Option("--purge", help="Also delete its data, keys and logs.")] = False,
    yes: YesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Stop the platform. Its data stays, unless you add `--purge`.

    Examples: `wakeline down`, `wakeline down --purge --yes`
    """
    from wakeline_cli.local.home import Home
    from wakeline_cli.local.lifecycle import shut_down

    home = Home.current()
    has_data = home.exists()
    if has_data and purge:
        confirm(f"This deletes every session, run, review and key in {home.root}.", yes=yes)
    was_running = has_data and shut_down(home, purge=purge)
    if as_json:
        terminal.print_json({"home": str(home.root), "was_running": was_running, "purged": has_data and purge})
    elif not has_data:
        terminal.stderr.print(f"Wakeline is not running, and has no data in {home.root}.")
    else:
        terminal.stderr.print("Wakeline has stopped." if was_running else "Wakeline is not running.")
        if purge:
            terminal.stderr.print(f"Deleted its data in {home.root}.")
