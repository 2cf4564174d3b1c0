import sys
from pathlib import Path
from typing import Annotated

import typer

from wakeline_cli import terminal
from wakeline_cli.errors import CliError, ExitCode


def down(
    purge: Annotated[bool, typer.Option("--purge", help="Also delete its data, keys and logs.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask before deleting.")] = False,
) -> None:
    """Stop the platform. Its data stays, unless you add `--purge`."""
    from wakeline_cli.local.home import Home
    from wakeline_cli.local.lifecycle import shut_down

    home = Home.current()
    if not home.exists():
        terminal.stderr.print(f"Wakeline is not running, and has no data in {home.root}.")
        return
    if purge and not yes:
        _confirm_purge(home.root)
    was_running = shut_down(home, purge=purge)
    terminal.stderr.print("Wakeline has stopped." if was_running else "Wakeline is not running.")
    if purge:
        terminal.stderr.print(f"Deleted its data in {home.root}.")


def _confirm_purge(home: Path) -> None:
    if not sys.stdin.isatty():
        raise CliError(f"--purge deletes Wakeline's data in {home}. Add --yes to confirm.", ExitCode.BAD_INPUT)
    if not typer.confirm(f"Delete every session, run, review and key in {home}?", err=True):
        raise CliError("Nothing was stopped or deleted.")
