from pathlib import Path
from typing import Annotated

import typer

from wakeline_chassis.services import SERVICES
from wakeline_cli import terminal
from wakeline_cli.commands.options import option, text
from wakeline_cli.commands.serve import service_named


def provision(
    seed: Annotated[
        Path, typer.Option(metavar="FILE", help="The seed of all passwords. The first run creates it. Keep it safe.")
    ],
    services: Annotated[list[str] | None, typer.Argument(help="By default, every service.")] = None,
    separate_databases: Annotated[
        bool, typer.Option("--separate-databases", help="Create a database for each service, beside the URL's.")
    ] = False,
    change_passwords: Annotated[
        bool, typer.Option("--change-passwords", help="Accept a new seed for roles that exist.")
    ] = False,
    postgres_address: Annotated[
        str | None, option("HOST:PORT", "Where the services reach PostgreSQL, if not as the URL does.")
    ] = None,
    prefix: Annotated[str, typer.Option(parser=text, help="The Secrets' name prefix: the Helm release.")] = "wakeline",
    as_json: Annotated[bool, typer.Option("--json", help="Print each service's URLs as JSON instead.")] = False,
) -> None:
    """Create the services' schemas, database roles and broker users, and print them as Kubernetes Secrets.

    `WAKELINE_POSTGRES_URL` and `WAKELINE_RABBITMQ_MANAGEMENT_URL` each name an administrator. `WAKELINE_RABBITMQ_URL`
    says where the services reach the broker, and in which virtual host.

    With the same seed it is safe to repeat. Any other is refused, unless you ask to change every password.

    Examples: `wakeline provision --seed wakeline.seed`,
    `wakeline provision trajectory --seed wakeline.seed --postgres-address pooler.db.svc:5432`
    """
    import asyncio

    from wakeline_cli.provisioning import kubernetes_secrets
    from wakeline_cli.provisioning.service_access import Plan

    chosen = [service_named(name) for name in dict.fromkeys(services or SERVICES)]
    kubernetes_secrets.check_prefix(prefix)
    plan = Plan.from_environment(seed, postgres_address, separate_databases=separate_databases)
    if not change_passwords:
        asyncio.run(plan.check_passwords_unchanged(chosen))
    plan.save_seed()
    granted = {}
    for service in chosen:
        granted[service] = asyncio.run(plan.grant(service))
        terminal.progress(f"{service.name} has its schema, its roles and its broker user.")
    if as_json:
        terminal.print_json({service.name: access._asdict() for service, access in granted.items()})
    else:
        terminal.print_json(kubernetes_secrets.manifest(prefix, granted))
