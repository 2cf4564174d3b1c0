import importlib
from typing import Annotated

import typer

from wakeline.services import SERVICES, Service
from wakeline_cli.errors import CliError, ExitCode


def serve(service: Annotated[str, typer.Argument(help=f"One of {', '.join(SERVICES)}.")]) -> None:
    """Run one service, with its settings from `WAKELINE_*` variables."""
    importlib.import_module(f"{service_named(service).package}.app").main()


def service_named(name: str) -> Service:
    if name not in SERVICES:
        raise CliError(f"There is no service '{name}'. Choose from {', '.join(SERVICES)}.", ExitCode.BAD_INPUT)
    return SERVICES[name]
