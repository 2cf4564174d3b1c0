import re
from collections.abc import Mapping
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated, Literal

import typer

import wakeline
from wakeline_chassis.services import TRAJECTORY
from wakeline_cli import terminal
from wakeline_cli.command_hints import command
from wakeline_cli.command_tree import App
from wakeline_cli.commands.options import JsonOption, ServiceFilter, TenantOption, option
from wakeline_cli.commands.time_options import parse_duration
from wakeline_cli.errors import BadInput
from wakeline_cli.platform_client import platform_client, service_names
from wakeline_cli.views import output
from wakeline_cli.views.table import table

if TYPE_CHECKING:
    from wakeline.tenants.v1.service_pb2 import TenantSettings

app = App("Show and change a tenant's retention, limits, search and spend threshold.")

_UNITS = {"d": timedelta(days=1), "h": timedelta(hours=1), "min": timedelta(minutes=1), "s": timedelta(seconds=1)}


@app.command()
def show(service: ServiceFilter = None, tenant: TenantOption = None, as_json: JsonOption = False) -> None:
    """Show the settings in each service.

    Example: `wakeline tenants show`
    """
    names = service_names(service)
    with platform_client(tenant=tenant) as client:
        _print(client, _read(client, names), as_json=as_json)


@app.command("set")
def set_settings(
    retention: Annotated[
        str | None, option("AGE", "Delete what has not changed for so long, such as `90d`, or `off`.")
    ] = None,
    calls_per_second: Annotated[
        int | None,
        typer.Option(min=0, max=1_000_000, metavar="N", help="On each replica. 0 goes back to the deployment's limit."),
    ] = None,
    search: Annotated[
        Literal["on", "off"] | None, typer.Option(help="Turning search off removes its index. On rebuilds it.")
    ] = None,
    daily_spend_threshold: Annotated[
        str | None, option("DOLLARS", "Send an event when a UTC day's runs have cost this much, or `off`.")
    ] = None,
    service: ServiceFilter = None,
    tenant: TenantOption = None,
    as_json: JsonOption = False,
) -> None:
    """Change the settings in every service, or in those named. A new retention also deletes what is already older.

    Examples: `wakeline tenants set --retention 90d`, `wakeline tenants set --calls-per-second 500 --service trajectory`
    """
    from wakeline.tenants.v1.service_pb2 import UpdateTenantSettingsRequest
    from wakeline_chassis.protobuf_conversion import duration

    if {retention, calls_per_second, search, daily_spend_threshold} == {None}:
        raise BadInput("Give --retention, --calls-per-second, --search or --daily-spend-threshold.")
    dollars = _dollars(daily_spend_threshold) if daily_spend_threshold else ""
    names, age = service_names(service), None if retention is None else _age(retention)
    with platform_client(tenant=tenant) as client:
        # Reading them all first finds a service that is down before any is changed.
        settings = _read(client, names)
        if age and not any(each.retention_supported for each in settings.values()):
            raise BadInput(f"Nothing is deleted by age in {' or '.join(names)}.")
        if search and not any(each.search_supported for each in settings.values()):
            raise BadInput(f"Nothing is searched in {' or '.join(names)}.")
        if dollars and not any(each.daily_spend_threshold_supported for each in settings.values()):
            raise BadInput(f"No spend is added up in {' or '.join(names)}.")
        for index, name in enumerate(names):
            request = UpdateTenantSettingsRequest(
                retention=duration(age) if settings[name].retention_supported else None,
                calls_per_second=calls_per_second,
                search_disabled=search == "off" if search and settings[name].search_supported else None,
                daily_spend_threshold=dollars if settings[name].daily_spend_threshold_supported else "",
                etag=settings[name].etag,
            )
            try:
                settings[name] = client.tenant_settings(name).UpdateTenantSettings(request).settings
            except wakeline.WakelineError as error:
                if index:
                    error.message += f" Only these were changed: {', '.join(names[:index])}."
                raise
        _print(client, settings, as_json=as_json)


def _age(given: str) -> timedelta:
    if given == "off":
        return timedelta()
    # Someone who meant six months by 6m would lose nearly everything.
    age = None if given.endswith("m") else parse_duration(given)
    if not age or age > timedelta(days=36_525):
        raise BadInput("--retention takes off, or up to 100 years as in 90d, 12h, 30min or 45s.")
    return age


def _dollars(given: str) -> str:
    if not re.fullmatch(r"off|[0-9]{1,12}(\.[0-9]{1,12})?", given):
        raise BadInput("--daily-spend-threshold takes off, or US dollars as in 250 or 0.50.")
    return "0" if given == "off" else given


def _read(client: "wakeline.Client", names: list[str]) -> dict[str, "TenantSettings"]:
    from wakeline.tenants.v1.service_pb2 import GetTenantSettingsRequest

    return {name: client.tenant_settings(name).GetTenantSettings(GetTenantSettingsRequest()).settings for name in names}


def _print(client: "wakeline.Client", settings: Mapping[str, "TenantSettings"], *, as_json: bool) -> None:
    if as_json:
        output.print_json({name: output.to_dict(each) for name, each in settings.items()})
        return
    rows = (
        (
            name,
            _retention(each),
            str(each.calls_per_second or f"{each.deployment_calls_per_second} (default)"),
            ("off" if each.search_disabled else "on") if each.search_supported else "not supported",
            _threshold(each),
        )
        for name, each in settings.items()
    )
    table(("SERVICE", "RETENTION", "CALLS A SECOND", "SEARCH", "SPEND THRESHOLD"), rows)
    if TRAJECTORY.name in settings and any(each.HasField("retention") for each in settings.values()):
        _note_exemptions(client)


def _threshold(settings: "TenantSettings") -> str:
    if not settings.daily_spend_threshold:
        return "off" if settings.daily_spend_threshold_supported else "not supported"
    return f"${settings.daily_spend_threshold} a day"


def _note_exemptions(client: "wakeline.Client") -> None:
    from wakeline_wording.figures import plural

    if count := sum(each.exempt_from_retention for each in client.list_regression_sets()):
        terminal.progress(f"Exempt from retention: {plural(count, 'regression set')}. See: {command('sets', 'list')}")


def _retention(settings: "TenantSettings") -> str:
    if not settings.HasField("retention"):
        return "off" if settings.retention_supported else "not supported"
    age = settings.retention.ToTimedelta()
    return next((f"{age // unit}{name}" for name, unit in _UNITS.items() if not age % unit), str(age))
