"""Asks before what cannot be undone."""

import sys

from wakeline_cli import terminal
from wakeline_cli.errors import CliError, ExitCode


def confirm(consequence: str, *, yes: bool) -> None:
    """A script is never left waiting for an answer."""
    if yes:
        return
    if not sys.stdin.isatty():
        raise CliError(f"{consequence} Add --yes to go on.", ExitCode.BAD_INPUT)
    terminal.stderr.print(f"{consequence} Go on? [y/N] ", end="")
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise CliError("Nothing was changed.")


def confirm_deletion(noun: str, given: str, full_id: str, *, yes: bool) -> None:
    """Deleting `trip` twice must not take `trip-2` with it."""
    confirm(f"This deletes the {noun} {full_id} for good.", yes=yes or given == full_id)
