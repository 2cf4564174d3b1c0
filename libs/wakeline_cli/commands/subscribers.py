import re
import secrets
from typing import Annotated

import typer

from wakeline_cli import terminal
from wakeline_cli.command_tree import App
from wakeline_cli.commands.options import JsonOption, option
from wakeline_cli.errors import BadInput, CliError, ExitCode
from wakeline_cli.views import output
from wakeline_cli.views.table import table

app = App(
    """Give a program of your own, such as billing, a queue of events.

    For a cluster, `WAKELINE_RABBITMQ_MANAGEMENT_URL` names an administrator, and `WAKELINE_RABBITMQ_URL` the broker
    and its virtual host. Without them, it is the platform on this machine.
    """
)


def _name(value: str) -> str:
    if not re.fullmatch(r"[a-z0-9][a-z0-9-]{0,62}", value):
        raise typer.BadParameter("expected 1 to 63 lower-case letters, digits or hyphens")
    return value


Name = Annotated[str, typer.Argument(parser=_name, metavar="NAME", help="The subscriber's name, such as billing.")]


@app.command()
def add(
    name: Name,
    event: Annotated[list[str] | None, option("TYPE", "An event to receive. By default, RunCompleted.")] = None,
    new_password: Annotated[bool, typer.Option("--new-password", help="Replace a subscriber's password.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Create a queue, and a broker user who can only read it. It gets every tenant's events from now on.

    The URL holds the password, and is shown once. Adding a subscriber again changes its events.

    Examples: `wakeline subscribers add billing`,
    `wakeline subscribers add audit --event SessionForked --event SessionDeleted`
    """
    from wakeline_cli.provisioning.broker import Broker

    events, broker = _events(event or ["RunCompleted"]), Broker.find()
    with broker.administering() as vhost:
        password = secrets.token_hex(20) if new_password or not vhost.has_subscriber(name) else None
        subscriber = vhost.add_subscriber(name, events, password)
    url = broker.url_for(subscriber.user, password) if password else None
    if as_json:
        terminal.print_json({**subscriber._asdict(), "url": url})
        return
    secret = url or "As before. Get another with --new-password."
    output.fields(
        f"Subscriber {name}", {"Queue": subscriber.queue, "Events": ", ".join(subscriber.events), "URL": secret}
    )


@app.command("list")
def list_subscribers(as_json: JsonOption = False) -> None:
    """List the subscribers and their events.

    Example: `wakeline subscribers list`
    """
    from wakeline_cli.provisioning.broker import Broker

    with Broker.find().administering() as vhost:
        subscribers = vhost.subscribers()
    if as_json:
        terminal.print_json({"subscribers": [each._asdict() for each in subscribers]})
    elif subscribers:
        table(
            ("SUBSCRIBER", "QUEUE", "EVENTS"), ((each.name, each.queue, ", ".join(each.events)) for each in subscribers)
        )
    else:
        terminal.progress("There are no subscribers.")


@app.command()
def remove(name: Name, as_json: JsonOption = False) -> None:
    """Delete a subscriber's user, and its queue with the events that wait there.

    Example: `wakeline subscribers remove billing`
    """
    from wakeline_cli.provisioning.broker import Broker

    with Broker.find().administering() as vhost:
        if not vhost.remove_subscriber(name):
            raise CliError(f"No subscriber is named {name}.", ExitCode.NOT_FOUND)
    if as_json:
        terminal.print_json({"name": name})
    else:
        terminal.stdout.print(f"Removed {name}.")


def _events(names: list[str]) -> list[str]:
    from wakeline_chassis.events.catalog import event_types

    known = {event.name: event.full_name for event in event_types()}
    if unknown := set(names) - {*known, *known.values()}:
        raise BadInput(f"No event is named {min(unknown)}. Choose from {', '.join(sorted(known))}.")
    return sorted({known.get(name, name) for name in names})
