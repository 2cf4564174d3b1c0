"""Generates the reference page of settings."""

import importlib
import json
import typing
from collections.abc import Mapping
from typing import Literal

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from tools.references.markdown import Blocks, code, number, size, table
from wakeline_chassis.identity.issuer_settings import Issuer
from wakeline_chassis.services import EVERY_SERVICE
from wakeline_chassis.settings import HttpSettings, ServiceSettings

_INTRODUCTION = """\
`wakeline serve SERVICE` reads these variables, and an empty one counts as unset. A list is given as JSON.
[Configuration](../configuration.md) explains the issuers, and has the variables of clients."""


def page() -> Blocks:
    yield from ("# Settings", _INTRODUCTION)
    yield from ("## Every service", _variables(HttpSettings))
    yield from ("## Every service but the console", _variables(ServiceSettings))
    for service in EVERY_SERVICE.values():
        module = importlib.import_module(f"{service.package}.settings")
        (own,) = (each for each in vars(module).values() if _is_settings(each) and each.__module__ == module.__name__)
        yield from (f"## {service.name}", _variables(own))
    yield from ("## An issuer", "The keys of each item of `WAKELINE_ISSUERS`.", _table("Key", Issuer.model_fields))


def _is_settings(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, HttpSettings)


def _variables(settings: type[BaseModel]) -> str:
    own = {name: field for name, field in settings.model_fields.items() if name in vars(settings)["__annotations__"]}
    return _table("Variable", {f"WAKELINE_{name.upper()}": field for name, field in own.items()})


def _table(heading: str, fields: Mapping[str, FieldInfo]) -> str:
    rows = [(f"`{name}`", _default(name, field), _meaning(name, field)) for name, field in fields.items()]
    return table((heading, "Default", "Meaning"), rows)


def _default(name: str, field: FieldInfo) -> str:
    if field.is_required():
        return "Required"
    if field.default_factory:
        # It may differ from machine to machine, and the description says how.
        return "Derived"
    match default := field.default:
        case bool() | list() | tuple() | dict() if default or default is False:
            return f"`{json.dumps(default)}`"
        case int() if "BYTES" in name:
            return size(default)
        case int() | float():
            return number(default)
    return f"`{default}`" if default else "None"


def _meaning(name: str, field: FieldInfo) -> str:
    if not field.description:
        raise SystemExit(f"The setting {name} needs a description.")
    kinds = (field.annotation, *typing.get_args(field.annotation)[:1])
    choices = [each for kind in kinds if typing.get_origin(kind) is Literal for each in typing.get_args(kind)]
    return f"{field.description} Of {code(choices)}." if choices else field.description
