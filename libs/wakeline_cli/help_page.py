"""Renders the `--help` page of a command or a group.

A docstring's last paragraph gives its examples, as in: Examples: `wakeline up`, `wakeline up --sandbox`
"""

import inspect
import re
import textwrap
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import typer
from typer.core import TyperArgument, TyperCommand, TyperGroup, TyperOption

from wakeline_cli import terminal
from wakeline_cli.errors import ExitCode

_EXAMPLES = re.compile(r"^Examples?:", re.MULTILINE)
_MAX_PAGE_WIDTH = 110
_MAX_TERM_WIDTH = 30
_MAX_GROUP_EXAMPLES = 4


def help_page(context: typer.Context) -> str:
    command: Any = context.command
    width = max(50, min(terminal.width(), _MAX_PAGE_WIDTH))
    parameters = command.get_params(context)
    arguments = [each for each in parameters if isinstance(each, TyperArgument)]
    options = [each for each in parameters if isinstance(each, TyperOption) and not each.hidden]

    lists = {"Arguments": [(_name(each), each.help or "") for each in arguments]}
    lists |= _subcommands(command, context)
    lists["Options"] = [_option(each) for each in options]

    blocks = [_filled(paragraph, width) for paragraph in _paragraphs(command)]
    blocks.append(f"{_heading('Usage')} {' '.join([context.command_path, *_usage(command, arguments, options)])}")
    blocks += ["\n".join([_heading(title), *_rows(rows, width)]) for title, rows in lists.items() if rows]
    blocks.append("\n  ".join([_heading("Examples"), *examples_of(command)]))
    if context.parent is None:
        codes = ", ".join(f"{code.value}\N{NO-BREAK SPACE}{code.name.lower().replace('_', ' ')}" for code in ExitCode)
        blocks.append(f"{_heading('Exit codes')}\n{_filled(codes, width, '  ')}".replace("\N{NO-BREAK SPACE}", " "))
    return "\n\n".join(blocks)


def examples_of(command: TyperCommand | TyperGroup) -> list[str]:
    """Returns a command's examples. A group without its own uses the first example of each subcommand."""
    own = re.findall(r"`([^`]+)`", "".join(_EXAMPLES.split(command.help or "")[1:]))
    if own or not isinstance(command, TyperGroup):
        return [" ".join(each.split()) for each in own]
    children: list[Any] = list(command.commands.values())
    return [first for each in children for first in examples_of(each)[:1]][:_MAX_GROUP_EXAMPLES]


def _paragraphs(command: TyperCommand | TyperGroup) -> list[str]:
    return _EXAMPLES.split(inspect.cleandoc(command.help or ""))[0].strip().split("\n\n")


def _usage(
    command: TyperCommand | TyperGroup, arguments: Sequence[TyperArgument], options: Sequence[TyperOption]
) -> Iterator[str]:
    if isinstance(command, TyperGroup):
        yield command.subcommand_metavar
    yield from (_name(each) if each.required else f"[{_name(each)}]" for each in arguments)
    yield from (f"{each.opts[0]} {_value(each)}" for each in options if each.required)
    yield "[OPTIONS]"


def _subcommands(command: TyperCommand | TyperGroup, context: typer.Context) -> dict[str, list[tuple[str, str]]]:
    headed = defaultdict(list)
    if isinstance(command, TyperGroup):
        for name in command.list_commands(context):
            each: Any = command.get_command(context, name)
            heading = getattr(each, "rich_help_panel", None)
            first_sentence = re.split(r"(?<=\.)\s", _paragraphs(each)[0])[0]
            headed[heading if isinstance(heading, str) else "Commands"].append((name, first_sentence))
    return headed


def _name(argument: TyperArgument) -> str:
    return (argument.metavar or argument.name.upper()) + ("" if argument.nargs == 1 else "...")


def _option(option: TyperOption) -> tuple[str, str]:
    term, notes = ", ".join(sorted(option.opts, key=lambda name: name.startswith("--"))), [option.help or ""]
    if option.is_flag:
        return term, notes[0]
    if choices := option.type_descriptor.choices:
        notes.append(f"One of {', '.join(map(str, choices))}.")
    if option.multiple:
        notes.append("It may be repeated.")
    if option.default and option.show_default:
        notes.append(f"Defaults to {option.default}.")
    return f"{term} {_value(option)}", " ".join(notes)


def _value(option: TyperOption) -> str:
    return option.metavar or option.opts[0].rpartition("-")[2].upper()


def _rows(rows: Sequence[tuple[str, str]], width: int) -> Iterator[str]:
    column = 4 + max([10, *(len(term) for term, _ in rows if len(term) <= _MAX_TERM_WIDTH)])
    for term, meaning in rows:
        filled = _filled(meaning, width, " " * column)
        yield f"  {term}\n{filled}" if len(term) > _MAX_TERM_WIDTH else f"  {term}".ljust(column) + filled[column:]


def _filled(text: str, width: int, indent: str = "") -> str:
    one_line = re.sub(r"\s*\n\s*", " ", text)
    return textwrap.fill(
        one_line, width, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False, break_long_words=False
    )


def _heading(text: str) -> str:
    return typer.style(f"{text}:", bold=True) if terminal.stdout.has_colour else f"{text}:"
