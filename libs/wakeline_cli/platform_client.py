"""Opens a client for the remote or the local platform, and starts the local platform if necessary."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import wakeline
from wakeline_chassis.services import CONSOLE, SERVICES
from wakeline_cli import terminal
from wakeline_cli.command_hints import invocation
from wakeline_cli.errors import BadInput, CliError, ExitCode


def remote_services() -> list[str]:
    """Returns the services that have an address in the environment. If none has, the platform is local."""
    return [name for name, service in SERVICES.items() if os.environ.get(service.address_variable)]


def service_names(chosen: Sequence[str] | None) -> list[str]:
    """Validates the chosen service names. If none were chosen, returns every reachable service."""
    if unknown := set(chosen or ()) - set(SERVICES):
        raise BadInput(f"No service is named {min(unknown)}. Choose from {', '.join(SERVICES)}.")
    return list(dict.fromkeys(chosen or remote_services() or SERVICES))


@contextmanager
def platform_client(
    *, create: bool = False, runs_work: bool = False, leave_running: bool = False, tenant: str | None = None
) -> Iterator["wakeline.Client"]:
    """Yields a client for the configured remote platform, or for the local one, which it starts if necessary.

    `create` allows a new local platform where none exists. A platform started here is paused (it runs no turns or
    publications) unless `runs_work` or `leave_running` is set. `leave_running` keeps it up after the command.
    """
    paused = not (runs_work or leave_running)
    if remote_services() or is_kept_running() or can_use_orphans(for_work=not paused):
        with wakeline.Client() as client:
            yield _in_tenant(client, tenant)
        return

    from wakeline_cli.local.home import Home
    from wakeline_cli.local.lifecycle import lease
    from wakeline_cli.local.status import live_supervisor

    home = Home.current()
    if not (create or home.exists()):
        raise CliError(f"Nothing has run in {home.root} yet. Try: {invocation()} demo", ExitCode.NOT_FOUND)
    # A review that a crash interrupted goes on when the platform starts, and would fail without its sandbox.
    with_sandbox = home.sandbox.exists() and not live_supervisor(home)
    with lease(home, sandbox=with_sandbox, model=None, paused=paused) as platform:
        platform.wait_until_healthy()
        with wakeline.Client(home=home.root) as client:
            yield _in_tenant(client, tenant)
        if leave_running and platform.started_here:
            platform.keep_running()
            terminal.progress(f"Wakeline keeps running, so that the work goes on. Stop it with: {invocation()} down")


def console_url() -> str:
    """Returns the address that links to the console begin with, or "" if it is unknown. Call it with a client open."""
    if (url := os.environ.get("WAKELINE_PUBLIC_URL", "")) or remote_services():
        return url.rstrip("/")
    from wakeline_cli.local.home import Home

    services = json.loads(Home.current().report.read_bytes())["status"]["services"]
    return str(services.get(CONSOLE.name, {}).get("http", ""))


def _in_tenant(client: "wakeline.Client", chosen: str | None) -> "wakeline.Client":
    """Returns a client for the chosen tenant, after checking that the token may act in it.

    Services ignore the requested tenant unless the token has the platform role, and would answer for the token's own.
    """
    tenant = chosen or os.environ.get("WAKELINE_TENANT")
    if not tenant:
        return client
    from wakeline.tenants.v1.service_pb2 import GetTenantSettingsRequest

    client = client.acting_for(tenant)
    for service in service_names(None):
        try:
            effective_tenant = client.tenant_settings(service).GetTenantSettings(GetTenantSettingsRequest()).tenant
        except wakeline.Unavailable:
            continue
        except wakeline.PermissionDenied:
            raise CliError(f"Your token cannot choose the tenant {tenant}.", ExitCode.DENIED) from None
        if effective_tenant != tenant:
            raise CliError(f"Your token is for the tenant {effective_tenant}, not {tenant}.", ExitCode.DENIED)
        return client
    raise CliError("No service answers.", ExitCode.UNAVAILABLE)


def can_use_orphans(*, for_work: bool) -> bool:
    """Returns whether services that outlived their supervisor can be used. A restart would interrupt them."""
    from wakeline_cli.host.processes import Process
    from wakeline_cli.local.home import Home

    home = Home.current()
    if not home.addresses.exists() or ((supervisor := Process.load(home.supervisor)) and supervisor.alive):
        return False
    alive = SERVICES.keys() & home.records.live_processes().keys()
    if not alive:
        return False

    from wakeline_cli.local.credentials import Credentials, operator_token
    from wakeline_cli.local.status import Report

    report = Report.load(home)
    if for_work and (alive != SERVICES.keys() or report is None or report.paused):
        return False
    operator_token(home, Credentials(home)).refresh()
    terminal.warning(f"Wakeline's supervisor has died, and left services running. Recover with: {invocation()} up")
    return True


def is_kept_running() -> bool:
    """Returns whether the local platform is healthy and detached, so that a command needs no lease.

    It reads the supervisor's report as plain JSON, because the code that starts a platform doubles a command's time.
    """
    from wakeline_cli.host.processes import Process
    from wakeline_cli.local.home import Home

    home = Home.current()
    supervisor = Process.load(home.supervisor) if home.exists() and home.keep_running.exists() else None
    if not (supervisor and supervisor.alive):
        return False
    try:
        report = json.loads(home.report.read_bytes())
    except (FileNotFoundError, ValueError):
        return False
    alive = {process.pid for process in home.records.live_processes().values()}
    services = report["status"]["services"].values()
    return report["started"] and not report["stopping"] and all(s["healthy"] and s["pid"] in alive for s in services)
