"""The `wakeline` command. Commands import what they need when they run, so that `--help` stays quick."""

import signal
import sys
from collections.abc import Callable
from typing import Annotated, NoReturn

import typer

from wakeline_cli import terminal
from wakeline_cli.commands import (
    demo,
    down,
    migrate,
    review,
    runs,
    serve,
    sessions,
    status,
    tenants,
    token,
    up,
    usage,
    why,
)
from wakeline_cli.errors import ExitCode
from wakeline_cli.failures import explain

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode="markdown")

_COMMANDS: dict[str, list[Callable[..., None]]] = {
    "Reviews and runs": [demo.demo, review.review, why.why, usage.usage],
    "The platform on this machine": [up.up, down.down, status.status, token.token],
    "One service, as a cluster runs it": [serve.serve, migrate.migrate],
}
for heading, commands in _COMMANDS.items():
    for command in commands:
        app.command(rich_help_panel=heading)(command)
app.add_typer(runs.app, name="runs", rich_help_panel="Reviews and runs")
app.add_typer(sessions.app, name="sessions", rich_help_panel="Sessions and tenants")
app.add_typer(tenants.app, name="tenants", rich_help_panel="Sessions and tenants")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        terminal.stdout.print(f"wakeline {version('wakeline')}")
        raise typer.Exit


@app.callback()
def wakeline(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Runs AI agents, records exactly what they did, and publishes to GitHub once."""


def main() -> NoReturn:
    # SIGTERM unwinds like Ctrl-C, so that a command stops whatever it has started.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    terminal.tolerate_any_encoding()
    try:
        exit_code = app(sys.argv[1:] or ["--help"], prog_name="wakeline", standalone_mode=False)
        if exit_code == ExitCode.INTERRUPTED:  # Typer turns Ctrl-C into this code, and says nothing.
            raise KeyboardInterrupt
    except (Exception, KeyboardInterrupt) as error:
        failure = explain(error)
        if failure is None:
            raise
        terminal.error(failure.message)
        exit_code = failure.exit_code
    sys.exit(exit_code)
