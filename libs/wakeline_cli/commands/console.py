import os
import sys
import webbrowser
from typing import Annotated, Literal
from urllib.parse import quote, urlencode, urlsplit

import typer

from wakeline_chassis.identity.local_operator import LOCAL_TENANT, LOCAL_USER, SIGNED_IN_SECONDS
from wakeline_chassis.services import CONSOLE
from wakeline_cli import terminal
from wakeline_cli.command_hints import invocation
from wakeline_cli.commands.options import JsonOption, text
from wakeline_cli.commands.up import ModelOption
from wakeline_cli.errors import BadInput, CliError, ExitCode
from wakeline_cli.platform_client import can_use_orphans, remote_services


def console(
    page: Annotated[str, typer.Argument(help="A path such as `/runs/RUN`, or a link from a review.")] = "/",
    tenant: Annotated[str | None, typer.Option(parser=text, metavar="NAME", help="The tenant to sign in to.")] = None,
    user: Annotated[str | None, typer.Option(parser=text, metavar="NAME", help="The user to sign in as.")] = None,
    role: Annotated[Literal["member", "operator"] | None, typer.Option(help="Defaults to `operator`.")] = None,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the link.")] = False,
    model: ModelOption = None,
    as_json: JsonOption = False,
) -> None:
    """Open the console with a link that signs you in once. It starts the platform if need be.

    You are the holder of `WAKELINE_TOKEN`, or else the local tenant's operator.

    Examples: `wakeline console`, `wakeline console /usage`, `wakeline console --user author --role member`
    """
    path = _path_of(page)
    chosen = {name: value for name, value in (("tenant", tenant), ("sub", user), ("role", role)) if value}
    if remote_services():
        url, seconds = _remote_url(is_chosen=bool(chosen)) + path, None
    else:
        url, seconds = _sign_in_link(path, chosen, model)
    if as_json:
        terminal.print_json({"url": url, "expires_in": seconds})
    else:
        terminal.stdout.print(url)
    if seconds:
        terminal.progress(f"The link works once, within {seconds} seconds. Stop Wakeline with: {invocation()} down")
    # Whatever reads the link from a pipe must be the one to use it.
    if terminal.stdout.is_terminal and not (no_browser or as_json) and _has_a_screen():
        webbrowser.open(url)


def _path_of(page: str) -> str:
    try:
        parts = urlsplit(page)
        return quote("/" + parts.path.lstrip("/") + (f"?{parts.query}" if parts.query else ""), safe="/?&=%+")
    except ValueError:
        raise BadInput("PAGE takes a path such as /runs/RUN.") from None


def _remote_url(*, is_chosen: bool) -> str:
    if is_chosen:
        raise BadInput("A remote console signs you in through its proxy, so you cannot choose as whom.")
    if url := os.environ.get("WAKELINE_PUBLIC_URL"):
        return url.rstrip("/")
    raise BadInput("The settings name a remote platform. Set WAKELINE_PUBLIC_URL to its console.")


def _sign_in_link(path: str, chosen: dict[str, str], model: str | None) -> tuple[str, int]:
    import httpx

    from wakeline_cli.local.credentials import Credentials
    from wakeline_cli.local.home import Home

    home, own_token = Home.current(), "" if chosen else os.environ.get("WAKELINE_TOKEN", "").strip()
    if not (own_token.isascii() and own_token.isprintable()):
        raise BadInput("Expected one line of printable ASCII in WAKELINE_TOKEN.")
    address = _local_address(model)
    claims = {"tenant": LOCAL_TENANT, "sub": LOCAL_USER, "role": "operator"} | chosen
    token = own_token or Credentials(home).token(claims, SIGNED_IN_SECONDS)
    try:
        answer = httpx.post(
            f"{address}/sign-in", headers={"authorization": f"Bearer {token}"}, trust_env=False, timeout=30
        )
        link = answer.raise_for_status().json()
    except httpx.HTTPError:
        raise CliError(
            f"The console gave no sign-in link. See: {invocation()} logs console", ExitCode.UNAVAILABLE
        ) from None
    query = f"?{urlencode({'next': path}, safe='/')}" if path != "/" else ""
    return f"{address}{link['path']}{query}", link["seconds"]


def _local_address(model: str | None) -> str:
    """Returns the local console's URL, starting the platform if necessary. Orphaned services are reused."""
    from wakeline_cli.local.home import Home
    from wakeline_cli.local.lifecycle import lease
    from wakeline_cli.local.status import Report, live_supervisor

    home = Home.current()
    has_console = model is None and home.exists() and CONSOLE.name in home.records.live_processes()
    if has_console and can_use_orphans(for_work=True) and (report := Report.load(home)):
        return report.status.services[CONSOLE.name].http
    # The demo's links lead to the sandbox, and a new home is likely to run the demo next.
    sandbox = not live_supervisor(home) and (home.sandbox.exists() or not home.ports.exists())
    with lease(home, sandbox=sandbox, model=model) as platform:
        address = platform.wait_until_healthy().services[CONSOLE.name].http
        platform.keep_running()
    return address


def _has_a_screen() -> bool:
    """Returns whether a graphical browser can open. A text browser would use up the one-time sign-in link."""
    return sys.platform != "linux" or any(os.environ.get(name) for name in ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER"))
