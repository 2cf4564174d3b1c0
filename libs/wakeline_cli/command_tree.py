"""Typer command and group classes that load commands lazily and print Wakeline's help page."""

import importlib
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, TypeVar

import typer
from typer.core import TyperCommand, TyperGroup

from wakeline_cli import terminal
from wakeline_cli.fast_parameters import with_fast_validation

PROGRAM = "wakeline"
COMPLETION_VARIABLE = "_WAKELINE_COMPLETE"

F = TypeVar("F", bound=Callable[..., Any])


def _print_help(context: typer.Context, asked: bool) -> None:
    if asked and not context.resilient_parsing:
        from wakeline_cli.help_page import help_page

        terminal.stdout.write(help_page(context) + "\n")
        raise typer.Exit


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        terminal.stdout.print(f"{PROGRAM} {version('wakeline')}")
        raise typer.Exit


def _eager_flag(*names: str, callback: Callable[..., None], meaning: str) -> Any:
    """Builds a flag that runs `callback` before any other parameter is checked."""
    flag = typer.Option(*names, callback=callback, is_eager=True, expose_value=False, help=meaning)

    def declaration(_flag: Annotated[bool, flag] = False) -> None: ...

    app = typer.Typer(add_completion=False)
    app.command()(declaration)
    (parameter,) = typer.main.get_command(app).params
    return parameter


# Typer's own help flag defaults to None, and validating that would import pydantic.
_HELP = _eager_flag("-h", "--help", callback=_print_help, meaning="Show this message and exit.")
_VERSION = _eager_flag("--version", callback=_print_version, meaning="Print the version.")


class Command(TyperCommand):
    def __init__(self, name: str | None, *, params: Sequence[Any], **settings: Any) -> None:
        super().__init__(name, params=[with_fast_validation(each) for each in params], **settings)

    def get_help_option(self, ctx: Any) -> Any:
        return _HELP


class Group(TyperGroup):
    """A command group. Without a subcommand, a plural such as `runs` runs `list`, and any other prints its help."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self._lists_by_default = "list" in self.commands and (self.name or "").endswith("s")
        self.subcommand_metavar = "[COMMAND]" if self._lists_by_default else "COMMAND"

    def get_help_option(self, ctx: Any) -> Any:
        return _HELP

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        has_options_only = bool(args) and args[0].startswith("-") and args[0] not in _HELP.opts
        if self._lists_by_default and (has_options_only or not (args or ctx.resilient_parsing)):
            args = ["list", *args]
        return super().parse_args(ctx, args if args or ctx.resilient_parsing else ["--help"])


class App(typer.Typer):
    """A Typer app that is built from `Group` and `Command`."""

    def __init__(self, about: str = "") -> None:
        super().__init__(cls=Group, help=about, add_completion=False)

    def command(self, name: str | None = None, **settings: Any) -> Callable[[F], F]:
        return super().command(name, cls=Command, **settings)


class Root(Group):
    """The top-level group. It imports a command's module only when that command is needed."""

    def __init__(self, headings: Mapping[str, Sequence[str]], about: str) -> None:
        super().__init__(name=PROGRAM, help=about, params=[_VERSION])
        self._headings = {name: heading for heading, names in headings.items() for name in names}

    def list_commands(self, ctx: Any) -> list[str]:
        return list(self._headings)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        # An unknown name loads every command, so that Typer can suggest the closest one.
        for name in [cmd_name] if cmd_name in self._headings else self._headings:
            if name not in self.commands:
                self.commands[name] = _load(name, self._headings[name])
        return self.commands.get(cmd_name)

    def complete(self, instruction: str) -> int:
        """Handles a shell's tab-completion request, and returns the exit code."""
        completion: Any = typer.completion
        completion.completion_init()
        return int(completion.shell_complete(self, {}, PROGRAM, COMPLETION_VARIABLE, instruction))


def _load(name: str, heading: str) -> Any:
    module = importlib.import_module(f"wakeline_cli.commands.{name}")
    holder = App()
    if hasattr(module, "app"):
        holder.add_typer(module.app, name=name, rich_help_panel=heading)
    else:
        holder.command(name, rich_help_panel=heading)(getattr(module, name))
    return typer.main.get_group(holder).commands[name]
