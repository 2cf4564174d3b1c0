import importlib
from collections.abc import Mapping
from typing import Annotated, TypeVar

import typer

from wakeline_chassis.services import EVERY_SERVICE, SERVICES, Service
from wakeline_cli.errors import BadInput

T = TypeVar("T")


def serve(service: Annotated[str, typer.Argument(help=f"One of {', '.join(EVERY_SERVICE)}.")]) -> None:
    """Run one service, with its settings from `WAKELINE_*` variables.

    Example: `wakeline serve trajectory`
    """
    importlib.import_module(f"{_named(service, EVERY_SERVICE).package}.app").main()


def service_named(name: str) -> Service:
    return _named(name, SERVICES)


def _named(name: str, services: Mapping[str, T]) -> T:
    if name not in services:
        raise BadInput(f"There is no service '{name}'. Choose from {', '.join(services)}.")
    return services[name]
