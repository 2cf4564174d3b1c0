"""Typer option and argument classes that accept obviously valid values without importing pydantic.

Typer validates every value with pydantic, whose import takes a third of a command's time. Any value that is not
obviously valid still goes to Typer, which decides whether to reject it and words the error.
"""

import re
from contextlib import suppress
from typing import Any

import typer
from typer.core import TyperArgument, TyperOption

Parameter = TyperArgument | TyperOption

_COPIED = ("type_descriptor", "required", "default", "callback", "metavar", "envvar", "help", "hidden", "min", "max")


class _NeedsTyper(Exception):
    pass


class _Argument(TyperArgument):
    def process_value(self, ctx: Any, value: Any) -> Any:
        with suppress(_NeedsTyper, typer.BadParameter):
            return _convert(self, value)
        return super().process_value(ctx, value)


class _Option(TyperOption):
    def process_value(self, ctx: Any, value: Any) -> Any:
        with suppress(_NeedsTyper, typer.BadParameter):
            return _convert(self, value)
        return super().process_value(ctx, value)


def with_fast_validation(parameter: Parameter) -> Parameter:
    """Returns a copy of a parameter that has the fast path. Typer never needs pydantic for a flag."""
    settings: dict[str, Any] = {name: getattr(parameter, name) for name in (*_COPIED, "nargs", "show_default")}
    settings["autocompletion"] = lambda ctx, _, start: [each.value for each in parameter.shell_complete(ctx, start)]
    if isinstance(parameter, TyperArgument):
        return _Argument(param_decls=[parameter.name], **settings)
    if parameter.is_flag:
        return parameter
    return _Option(param_decls=[parameter.name, *parameter.opts], multiple=parameter.multiple, **settings)


def _convert(parameter: Parameter, value: Any) -> Any:
    if parameter.callback or (parameter.required and not value):
        raise _NeedsTyper
    if parameter.multiple or parameter.nargs == -1:
        return [_convert_item(parameter, each) for each in value] if value else ()
    return None if value is None else _convert_item(parameter, value)


def _convert_item(parameter: Parameter, value: Any) -> Any:
    kind = parameter.type_descriptor
    if kind.parameter_info.parser:
        return kind.parameter_info.parser(value)
    if value in (kind.choices or ()) or (kind.annotation in (str, list[str]) and str(value).isprintable()):
        return value
    if kind.annotation is int and re.fullmatch("[0-9]{1,9}", str(value)):
        number = int(value)
        if (parameter.min or 0) <= number and (parameter.max is None or number <= parameter.max):
            return number
    raise _NeedsTyper
