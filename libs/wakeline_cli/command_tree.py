"""The tree of commands. A branch is imported only when it is asked for."""

import importlib
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import typer
from typer._click import Command as AnyCommand
from typer._click import Context
from typer.core import TyperArgument, TyperCommand, TyperGroup, TyperOption

from wakeline_cli import terminal
from wakeline_cli.parameters import spare_validation
from wakeline_cli.plurals import lists_by_default

PROGRAM = "wakeline"
COMPLETION_VARIABLE = "_WAKELINE_COMPLETE"

_HELP_OPTIONS = ["-h", "--help"]


class _Helpful(AnyCommand):
    def get_help(self, ctx: Context) -> str:
        from wakeline_cli.help_page import help_page

        return help_page(self, ctx)

    def get_help_option(self, ctx: Context) -> TyperOption | None:
        if option := super().get_help_option(ctx):
            option.default = False  # Typer would load pydantic to look at None.
        return option


class Command(_Helpful, TyperCommand):
    def __init__(self, *arguments: Any, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        for parameter in self.params:
            if isinstance(parameter, TyperArgument | TyperOption):
                spare_validation(parameter)


class Group(_Helpful, TyperGroup):
    def parse_args(self, ctx: Context, args: list[str]) -> list[str]:
        has_options_only = bool(args) and args[0].startswith("-") and args[0] not in _HELP_OPTIONS
        if lists_by_default(self) and (has_options_only or not (args or ctx.resilient_parsing)):
            args = ["list", *args]
        return super().parse_args(ctx, args if args or ctx.resilient_parsing else ["--help"])


class Root(Group):
    def __init__(self, headings: Mapping[str, Sequence[str]], about: str) -> None:
        own = typer.Typer(add_completion=False)
        own.callback()(_own_options)
        super().__init__(
            name=PROGRAM,
            help=about,
            params=typer.main.get_group(own).params,
            context_settings={"help_option_names": _HELP_OPTIONS},
        )
        self._headings = {name: heading for heading, names in headings.items() for name in names}

    def list_commands(self, ctx: Context) -> list[str]:
        return list(self._headings)

    def get_command(self, ctx: Context, cmd_name: str) -> AnyCommand | None:
        # A name that is not known loads them all, so that the nearest can be suggested.
        for name in [cmd_name] if cmd_name in self._headings else self._headings:
            if name not in self.commands:
                self.commands[name] = _load(name, self._headings[name])
        return self.commands.get(cmd_name)

    def complete(self, instruction: str) -> int:
        """Answers a shell that asks what may be typed next."""
        completion: Any = typer.completion
        completion.completion_init()
        return int(completion.shell_complete(self, {}, PROGRAM, COMPLETION_VARIABLE, instruction))


def _load(name: str, heading: str) -> AnyCommand:
    module = importlib.import_module(f"wakeline_cli.commands.{name}")
    holder = typer.Typer(add_completion=False)
    if hasattr(module, "app"):
        holder.add_typer(module.app, name=name, rich_help_panel=heading)
    else:
        holder.command(name, rich_help_panel=heading)(getattr(module, name))
    _use_external(holder)
    return typer.main.get_group(holder).commands[name]


def _use_external(app: typer.Typer) -> None:
    for command in app.registered_commands:
        command.cls = Command
    for group in app.registered_groups:
        group.cls = Group
        if group.typer_instance:
            _use_external(group.typer_instance)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        terminal.stdout.print(f"{PROGRAM} {version('wakeline')}")
        raise typer.Exit


def _own_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None: ...
