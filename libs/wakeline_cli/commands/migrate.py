import os
from typing import Annotated

import typer

from wakeline_chassis.services import SERVICES, Service
from wakeline_cli import terminal
from wakeline_cli.command_hints import invocation
from wakeline_cli.commands.options import JsonOption
from wakeline_cli.commands.serve import service_named
from wakeline_cli.errors import BadInput


def migrate(
    services: Annotated[
        list[str] | None, typer.Argument(help="By default, each service whose variable is set.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Bring services' schemas up to date. Safe to repeat, and to run twice at once.

    Each service's owner role is in a variable such as `WAKELINE_SESSION_HISTORY_OWNER_DATABASE_URL`. With none of
    them set, it migrates the platform that is running on this machine.

    Examples: `wakeline migrate`, `wakeline migrate trajectory`
    """
    import asyncio

    migrated = asyncio.run(_migrate([service_named(name) for name in services or ()]))
    if as_json:
        terminal.print_json({"services": [service.name for service in migrated]})


async def _migrate(named: list[Service]) -> list[Service]:
    from wakeline_chassis.database.migrate import migrate as migrate_schema

    configured = [service for service in SERVICES.values() if os.environ.get(_variable(service))]
    if configured:
        urls = {service: _configured_owner(service) for service in named or configured}
    else:
        urls = {service: await _local_owner(service) for service in named or SERVICES.values()}
    for service, url in urls.items():
        await migrate_schema(url, service)
        terminal.stderr.print(f"The schema of {service.name} is up to date.")
    return list(urls)


def _variable(service: Service) -> str:
    return f"WAKELINE_{service.schema.upper()}_OWNER_DATABASE_URL"


def _configured_owner(service: Service) -> str:
    if url := os.environ.get(_variable(service)):
        return url
    raise BadInput(f"Set {_variable(service)} to migrate {service.name}.")


async def _local_owner(service: Service) -> str:
    from wakeline_cli.local.credentials import Credentials
    from wakeline_cli.local.home import Home
    from wakeline_cli.local.status import read_status

    home = Home.current()
    postgres = read_status(home).postgres
    if postgres is None:
        raise BadInput(f"No database to migrate. Set {_variable(service)}, or start a platform with: {invocation()} up")
    return (await Credentials(home).database_roles(postgres.url, service)).owner
