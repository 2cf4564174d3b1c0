"""The entry point of the `wakeline` command. Commands import their dependencies lazily, so that it starts quickly."""

import os
import signal
import sys
from collections.abc import Callable
from typing import NoReturn

import typer

from wakeline_chassis import gc_tuning
from wakeline_cli import terminal
from wakeline_cli.command_tree import COMPLETION_VARIABLE, PROGRAM, Root
from wakeline_cli.errors import ExitCode

# Command names by help heading. Each is a module of `commands` with a function of that name, or an `app` group.
COMMANDS = {
    "Reviews and runs": ["demo", "review", "why", "search", "runs", "feedback", "usage", "console"],
    "Trying another model or prompt": ["replay", "replays", "sets"],
    "Agents and their sessions": ["executions", "sessions"],
    "GitHub": ["reviews", "github", "ci"],
    "The platform on this machine": ["up", "down", "status", "logs", "token", "sandbox"],
    "Any platform": ["doctor", "events", "tenants", "erase", "subscribers"],
    "One service, as a cluster runs it": ["serve", "provision", "migrate"],
    "This command": ["completion"],
}
_ABOUT = """Runs AI agents, records exactly what they did, and publishes to GitHub once.

Any unique prefix of an id can be used in place of the id.

Examples: `wakeline demo`, `wakeline review . --working-tree`, `wakeline why 3f2a`, `wakeline runs list --help`
"""


def root() -> Root:
    return Root(COMMANDS, _ABOUT)


def main() -> NoReturn:
    run_program(lambda: _run(sys.argv[1:]))


def run_program(program: Callable[[], int]) -> NoReturn:
    """Exits with a program's code, or with the message and code of the error or interruption that ended it."""
    # SIGTERM unwinds like Ctrl-C, so that a command stops whatever it has started.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    gc_tuning.before_imports()
    terminal.prepare()
    try:
        exit_code = program()
        sys.stdout.flush()
    except BrokenPipeError:  # The reader, such as `head`, has all that it wants.
        terminal.abandon(terminal.stdout)
        exit_code = ExitCode.OUTPUT_CLOSED
    except (Exception, KeyboardInterrupt) as error:
        from wakeline_cli.error_translation import to_cli_error

        failure = to_cli_error(error)
        if failure is None:
            raise
        terminal.error(failure.message)
        exit_code = failure.exit_code
    sys.exit(exit_code)


def _run(arguments: list[str]) -> int:
    command = root()
    if instruction := os.environ.get(COMPLETION_VARIABLE):
        return command.complete(instruction)
    try:
        with command.make_context(PROGRAM, arguments) as context:
            command.invoke(context)
    except typer.Exit as ended:
        return ended.exit_code
    return ExitCode.OK
