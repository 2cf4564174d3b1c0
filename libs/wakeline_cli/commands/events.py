from collections.abc import Sequence
from itertools import islice
from typing import TYPE_CHECKING, Annotated, Any

import typer

import wakeline
from wakeline_cli import id_prefixes, terminal
from wakeline_cli.command_hints import invocation
from wakeline_cli.command_tree import App
from wakeline_cli.commands import options
from wakeline_cli.commands.options import JsonOption, ServiceFilter, TenantOption
from wakeline_cli.errors import BadInput, CliError, ExitCode
from wakeline_cli.platform_client import platform_client, service_names
from wakeline_cli.views import listing, output

if TYPE_CHECKING:
    from wakeline_cli.parked_events import Parked

app = App("List and replay the events that a service could not act on, and parked.")


@app.command("list")
def list_events(
    service: ServiceFilter = None,
    tenant: TenantOption = None,
    limit: options.LimitOption = options.DEFAULT_LIMIT,
    as_json: JsonOption = False,
) -> None:
    """List the tenant's parked events in every service, oldest first.

    Events that name no tenant are under `_unattributed`.

    Examples: `wakeline events list`, `wakeline events list --tenant _unattributed`
    """
    from wakeline_wording import figures

    def print_all(shown: Sequence["Parked"]) -> None:
        if as_json:
            output.print_json({"events": [_document(each) for each in shown]})
        elif shown:
            listing.rows(shown, columns)
        elif not unreachable:
            terminal.progress("No event is parked.")

    columns: listing.Columns = {
        "EVENT": lambda each: each.event.event_id,
        "PARKED": lambda each: figures.timestamp(each.event.park_time),
        "SERVICE": lambda each: each.service,
        "TYPE": lambda each: each.event.type.rpartition(".")[2],
        "REASON": lambda each: each.event.reason,
    }
    names = service_names(service)
    with platform_client(tenant=tenant) as client:
        found, unreachable = _gather(client, names, limit=limit)
    listing.show_limited(limit, found, print_all)
    _require_all_answered(unreachable)


@app.command()
def replay(
    event_ids: Annotated[list[str] | None, options.id_argument("event")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Every parked event, oldest first.")] = False,
    service: ServiceFilter = None,
    tenant: TenantOption = None,
    as_json: JsonOption = False,
) -> None:
    """Have services act on parked events now. One that fails again stays parked, and the others go on.

    Examples: `wakeline events replay c81d`, `wakeline events replay --all --service trajectory`
    """
    from wakeline.events.v1.service_pb2 import ReplayParkedEventRequest

    if everything == bool(event_ids):
        raise BadInput("Either name the events, or give --all.")
    names, results = service_names(service), []
    with platform_client(leave_running=True, tenant=tenant) as client:
        chosen, unreachable = _gather(client, names) if everything else (_named(client, names, event_ids or ()), [])
        for number, each in enumerate(chosen, 1):
            failure = ""
            try:
                with terminal.spinner(f"Replaying {number:,} of {len(chosen):,}"):
                    request = ReplayParkedEventRequest(event_id=each.event.event_id)
                    client.parked_events(each.service).ReplayParkedEvent(request)
            except wakeline.WakelineError as error:
                failure = error.message
            results.append({**_document(each), "replayed": not failure, "error": failure})
            if not as_json:
                outcome = (
                    f"stays parked in {each.service}: {failure}" if failure else f"was replayed in {each.service}."
                )
                output.line(f"{each.event.event_id} {outcome}", indent=0)
    if as_json:
        output.print_json({"events": results})
    elif not (chosen or unreachable):
        terminal.progress("No event is parked.")
    _require_all_answered(unreachable)
    if failed := sum(not each["replayed"] for each in results):
        raise CliError(f"{failed:,} of {len(results):,} could not be replayed.")


def _gather(
    client: "wakeline.Client", names: Sequence[str], *, prefix: str = "", limit: int | None = None
) -> tuple[list["Parked"], list[str]]:
    """Returns the services' parked events, and the names of the services that did not answer."""
    from wakeline.events.v1.service_pb2 import ListParkedEventsRequest
    from wakeline_cli import parked_events

    found: list[Parked] = []
    unreachable = []
    for name in names:
        try:
            with terminal.spinner(f"Asking {name}"):
                listed = parked_events.events(client, name, ListParkedEventsRequest(id_prefix=prefix), limit)
                found += islice(listed, limit and limit + 1)
        except (wakeline.Unavailable, wakeline.DeadlineExceeded):
            unreachable.append(name)
    return sorted(found, key=lambda each: each.event.park_time.ToNanoseconds()), unreachable


def _named(client: "wakeline.Client", names: Sequence[str], given: Sequence[str]) -> list["Parked"]:
    """Resolves every id prefix before any event is replayed. One event may be parked in several services."""
    chosen: dict[tuple[str, str], Parked] = {}
    for prefix in given:
        found, unreachable = _gather(client, names, prefix=prefix, limit=id_prefixes.MAX_CANDIDATES)
        _require_all_answered(unreachable)
        full_id = id_prefixes.match_prefix("event", prefix, sorted({each.event.event_id for each in found}))
        if full_id is None:
            raise CliError(f"No parked event has the id {prefix}. See: {invocation()} events list", ExitCode.NOT_FOUND)
        chosen |= {(each.service, full_id): each for each in found if each.event.event_id == full_id}
    return list(chosen.values())


def _require_all_answered(unreachable: Sequence[str]) -> None:
    if unreachable:
        message = f"No answer came from {' or '.join(unreachable)}. Try again, or choose others with --service."
        raise CliError(message, ExitCode.UNAVAILABLE)


def _document(parked: "Parked") -> dict[str, Any]:
    return {"service": parked.service, **output.to_dict(parked.event)}
