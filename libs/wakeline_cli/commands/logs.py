import time
from collections.abc import Iterable
from typing import Annotated

import typer

from wakeline_chassis.services import EVERY_SERVICE
from wakeline_cli import terminal
from wakeline_cli.command_hints import invocation
from wakeline_cli.commands import options
from wakeline_cli.errors import BadInput, CliError, ExitCode
from wakeline_cli.views import log as view

_NAMES = (*EVERY_SERVICE, "postgres", "rabbitmq", "epmd", "sandbox", "supervisor")
_POLL_SECONDS = 0.2


def logs(
    names: Annotated[
        list[str] | None,
        options.argument(
            "NAME", f"One of {', '.join(_NAMES)}. Defaults to the services.", autocompletion=lambda: list(_NAMES)
        ),
    ] = None,
    last: Annotated[int, typer.Option("--last", "-n", min=0, metavar="N", help="How many lines of each.")] = 50,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on printing, until you press Ctrl-C.")] = False,
    as_json: options.JsonLinesOption = False,
) -> None:
    """Show the logs of the platform on this machine, also after it has stopped.

    Examples: `wakeline logs runtime --follow`, `wakeline logs postgres --last 200`
    """
    from wakeline_cli.host.log_file import LogReader
    from wakeline_cli.local.home import Home

    def print_all(name: str, lines: Iterable[str]) -> None:
        for line in lines:
            if as_json:
                terminal.print_json(view.document(name, line), indent=None)
            else:
                view.show(line, label=name.ljust(max(map(len, readers)) + 2) if len(readers) > 1 else "")

    if unknown := set(names or ()) - set(_NAMES):
        raise BadInput(f"No log is named {min(unknown)}. Choose from {', '.join(_NAMES)}.")
    home = Home.current()
    files = {name: home.records.log(name) for name in names or EVERY_SERVICE}
    if not (follow or any(log.path.exists() for log in files.values())):
        message = f"{home.root} has no log of {' or '.join(names or ['any service'])}. See: {invocation()} status"
        raise CliError(message, ExitCode.NOT_FOUND)
    readers = {name: LogReader(log) for name, log in files.items()}
    for name, reader in readers.items():
        print_all(name, reader.last(last, to_the_end=not follow))
    while follow:
        time.sleep(_POLL_SECONDS)
        for name, reader in readers.items():
            print_all(name, reader.new())
