"""Takes an option's value as it is, where it is plainly valid.

Typer checks every value with pydantic, whose import is a third of a command's time. It still gets each value that is
in any doubt, so what is refused, and in which words, stays its own.
"""

import re
from contextlib import suppress
from typing import Any

import typer
from typer.core import TyperArgument, TyperOption

Parameter = TyperArgument | TyperOption


class _InDoubt(Exception):
    pass


def spare_validation(parameter: Parameter) -> None:
    validated = parameter.process_value

    def process_value(ctx: Any, value: Any) -> Any:
        with suppress(_InDoubt, typer.BadParameter):
            return _plain(parameter, value)
        return validated(ctx, value)

    parameter.process_value = process_value  # type: ignore[method-assign]


def _plain(parameter: Parameter, value: Any) -> Any:
    if parameter.callback or (parameter.required and not value):
        raise _InDoubt
    if parameter.multiple or parameter.nargs == -1:
        return [_one(parameter, each) for each in value] if value else ()
    return None if value is None else _one(parameter, value)


def _one(parameter: Parameter, value: Any) -> Any:
    kind = parameter.type_descriptor
    if kind.parameter_info.parser:
        return kind.parameter_info.parser(value)
    if value in (kind.choices or ()) or (kind.annotation in (str, list[str]) and str(value).isprintable()):
        return value
    if kind.annotation is int and re.fullmatch("[0-9]{1,9}", str(value)):
        number = int(value)
        if (parameter.min or 0) <= number and (parameter.max is None or number <= parameter.max):
            return number
    raise _InDoubt
