"""Walks the command tree, and parses example commands without running them."""

import re
import shlex

from wakeline_cli.command_tree import Group
from wakeline_cli.main import root


def _walk(command, path):
    yield path, command
    if isinstance(command, Group):
        for name in command.list_commands(None):
            yield from _walk(command.get_command(None, name), f"{path} {name}".strip())


NODES = dict(_walk(root(), ""))
COMMANDS = {path: command for path, command in NODES.items() if not isinstance(command, Group)}


def arguments_of(example):
    """Returns the arguments that a shell would pass to `wakeline` for an example."""
    return shlex.split(re.search(r"wakeline (.*?)(?:\)\"| [<>|] |$)", example)[1])


def parsed(arguments):
    """Parses arguments without running anything, and returns the command's path and its parameters."""
    command, context, name = NODES[""], None, "wakeline"
    while True:
        context = command.make_context(name, list(arguments), parent=context)
        if not isinstance(command, Group):
            return context.command_path.removeprefix("wakeline "), context.params
        name, command, arguments = command.resolve_command(context, [*context._protected_args, *context.args])
